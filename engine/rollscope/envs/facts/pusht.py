"""Push-T. Places are in pixels, with y pointing down."""

from __future__ import annotations

import math
from typing import Any

from rollscope.envs.facts.measures import between, never_succeeded, place
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary

_AGENT, _BLOCK = place("agent")[:2], (*place("block")[:2], "block angle")


_REPEATED = frozenset({"pos_agent", "block_pose", "goal_pose"})


def _poses(env: Any) -> dict[str, float]:
    values = (*env.agent.position, *env.block.position, env.block.angle % math.tau)
    return dict(zip((*_AGENT, *_BLOCK), values, strict=True))


def _names(env: Any) -> Names:
    actions = ("agent x target", "agent y target")
    if env.obs_type == "state":
        return Names((*_AGENT, *_BLOCK), actions=actions, ignored=_REPEATED)
    return Names(at_start=_poses, at_end=_poses, actions=actions, ignored=_REPEATED)


VOCABULARIES = {
    r"gym_pusht/PushT-v0": Vocabulary(
        _names,
        (
            Kind("hardly got the block onto the goal", lambda f: f["max.coverage"] < 0.1),
            Kind("nearly lined the block up", lambda f: never_succeeded(f) & (f["max.coverage"] >= 0.8)),
            Kind("had the block only partly on the goal", lambda f: between(f["max.coverage"], 0.1, 0.8)),
        ),
        ("max.coverage", "end.coverage"),
    )
}
