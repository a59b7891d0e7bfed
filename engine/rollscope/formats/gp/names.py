"""What the names of N-PPAC's files tell: `gp_door_matern12_rank1.pt`, `gp_door_multitask_1000.pt`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from rollscope.checkpoints.card import EnvHint
from rollscope.checkpoints.env_names import guess_env, guess_env_by_sizes
from rollscope.checkpoints.numbered import Series
from rollscope.envs.spaces import Layout

# Training writes it beside the checkpoints when it keeps only some of the trajectories.
SUBSET = "data.npy"
EPOCHS = Series(r"multitask|batch_ind|varimulti|matern\d\d|rbf|rank\d+|epoch|iter")

_KERNELS = {
    "matern12": r"mat[eé]rn[ _-]?(1[_-]?2|0[._]?5)(?!\d)",
    "matern32": r"mat[eé]rn[ _-]?(3[_-]?2|1[._]?5)(?!\d)",
    "matern52": r"mat[eé]rn[ _-]?(5[_-]?2|2[._]?5)(?!\d)",
    "rbf": r"(?<![a-z])rbf(?![a-z])",
}
_HANDS = {name: f"{name}-binary-v0" for name in ("door", "pen", "hammer", "relocate")}
# N-PPAC builds the classes behind gym's v2 ids.
_ENVIRONMENTS = _HANDS | {
    "halfcheetah": "HalfCheetah-v2",
    "cheetah": "HalfCheetah-v2",
    "hopper": "Hopper-v2",
    "walker": "Walker2d-v2",
    "ant": "Ant-v2",
}


def kernel_in(name: PurePosixPath) -> str | None:
    named = [kernel for kernel, pattern in _KERNELS.items() if re.search(pattern, name.name.lower())]
    return named[0] if len(named) == 1 else None


def env_hint(paths: Sequence[PurePosixPath], observations: Layout | None, actions: Layout) -> EnvHint | None:
    # A whole id such as Hopper-v5 says more than the word in it, but door-v0 means the binary task here.
    for words in (_HANDS, _ENVIRONMENTS):
        if hint := guess_env(paths, observations, actions, words):
            return hint
    return guess_env_by_sizes(_HANDS.values(), observations, actions)
