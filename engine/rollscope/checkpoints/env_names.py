"""Guesses the environment from a path, for formats whose files do not record it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from rollscope.checkpoints.card import EnvHint
from rollscope.checkpoints.fitting import any_may_fit
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.envs.task import Task
from rollscope.errors import BadInput


def guess_env(
    paths: Iterable[PurePosixPath],
    observations: Layout | None,
    actions: Layout | None,
    words: Mapping[str, str] | None = None,
    steps: Sequence[Step] = (),
) -> EnvHint | None:
    """The first environment that a path names and that has these spaces behind the preprocessing `steps`."""
    paths = list(paths)
    for part, env_id, task in named_tasks(paths, words):
        # A plugin's spaces are unknown until it is built.
        if not task.variants or any_may_fit([task], observations, actions, steps):
            rivals = [
                one.id for one in _also_named(paths, task) if any_may_fit([one], observations, actions, steps)
            ]
            return EnvHint(env_id, f"the name {part}", guessed=True, rivals=tuple(dict.fromkeys(rivals)))
    return None


def _also_named(paths: Sequence[PurePosixPath], chosen: Task) -> Iterator[Task]:
    """The other tasks that the paths name: by their ids, or without a version as in `walker2d.zip`."""

    def base(name: str) -> str:
        return re.sub(r"[-_]v\d+|[^a-z0-9/]", "", name.lower())

    own, text = base(chosen.id), " ".join(base(str(path)) for path in paths)
    if chosen.family != "Adroit":  # whose variants differ only in their rewards
        yield from (
            task for _, _, task in named_tasks(paths) if task.id != chosen.id and base(task.id) == own
        )
    for task in catalogue.tasks():
        if (
            base(task.id) in text
            and base(task.id) not in own
            and not task.family == chosen.family == "Adroit"
        ):
            yield task


def guess_env_by_sizes(
    env_ids: Iterable[str], observations: Layout | None, actions: Layout
) -> EnvHint | None:
    """Among a framework's usual environments, the only one with these spaces."""
    fitting = [env_id for env_id, task in _known(env_ids) if any_may_fit([task], observations, actions)]
    origin = "the sizes of its observations and actions"
    return EnvHint(fitting[0], origin, guessed=True) if len(fitting) == 1 else None


def named_tasks(
    paths: Iterable[PurePosixPath], words: Mapping[str, str] | None = None
) -> Iterator[tuple[str, str, Task]]:
    """Each part of a path that names a task, from the file outwards, with the id as written and the task.

    `words` maps a framework's own short names, in lower case, to ids. They are tried before whole ids.
    """
    for part in (part for path in paths for part in reversed(path.parts)):
        short = [
            env_id
            for word, env_id in (words or {}).items()
            if re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", part.lower())
        ]
        yield from ((part, env_id, task) for env_id, task in _known([*short, *_ids(part)]))


def _known(env_ids: Iterable[str]) -> Iterator[tuple[str, Task]]:
    for env_id in env_ids:
        try:
            yield env_id, catalogue.match(env_id).task
        except BadInput:
            continue


def _ids(name: str) -> Iterator[str]:
    """`ppo-hopper_v4.pt` may mean ppo-hopper-v4 or Hopper-v4."""
    for version in re.finditer(r"[-_]v(\d+)", name, re.IGNORECASE):
        bases = (task.id.rpartition("-v")[0] for task in catalogue.tasks())
        spelling = {base.lower(): base for base in bases}
        before = name[: version.start()]
        for word in re.finditer(r"(?<![A-Za-z\d])[A-Za-z]", before):
            # RL Zoo writes the slash of `ALE/Pong-v5` as a hyphen.
            base = re.sub(r"^ALE-", "ALE/", before[word.start() :])
            yield f"{spelling.get(base.lower(), base)}-v{version[1]}"
