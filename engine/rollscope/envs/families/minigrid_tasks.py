"""The MiniGrid and BabyAI grid worlds, from minigrid."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import gymnasium as gym

from rollscope.envs.families.packages import MINIGRID
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.flagged import Flagged
from rollscope.envs.preprocessing.minigrid_views import STEPS
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput

_ID = re.compile(r"(MiniGrid|BabyAI)-[\w-]{1,60}-v\d", re.ASCII)
_VIEW = Layout.box(7, 7, 3)
# Few networks read a mission, so training used wrappers, which most files do not record. The argument
# `obs` names the usual ones: what the policy sees, and the steps that give it.
_OBS = {
    "dict": (Layout.named(image=_VIEW, direction=Layout.discrete(4), mission=Layout("text")), ()),
    "image": (_VIEW, ("minigrid_image",)),
    "rgb": (Layout.box(56, 56, 3), ("minigrid_rgb_view", "minigrid_image")),
    "flat": (Layout.box(2835), ("minigrid_flat",)),
    "old-flat": (Layout.box(2739), ("minigrid_old_flat",)),
}
# Those of the RL Zoo and of MiniGrid's own examples. The other ids are played too, but not offered.
_OFFERED = (
    *("Empty-5x5", "Empty-8x8", "Empty-Random-5x5", "DoorKey-5x5", "DoorKey-8x8", "FourRooms", "Unlock"),
    *("Fetch-5x5-N2", "GoToDoor-5x5", "KeyCorridorS3R1", "LavaCrossingS9N1", "LockedRoom", "MemoryS7"),
    *("MultiRoom-N4-S5", "ObstructedMaze-2Dlh", "PutNear-6x6-N2", "RedBlueDoors-6x6"),
)


class _Quiet(gym.Wrapper[Any, Any, Any, Any]):
    """BabyAI prints a line for each level that it draws and rejects."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        with contextlib.redirect_stdout(None):
            return self.env.reset(seed=seed, options=options)


def _accomplished(seen: Any, reward: float, terminated: bool, info: dict[str, Any]) -> bool:
    return terminated and reward > 0


def _build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    MINIGRID.load(env_id)
    rest = dict(args)
    if (obs := rest.pop("obs", "dict")) not in _OBS:
        raise BadInput(f"{env_id}'s obs cannot be {obs!r:.40}. Give one of {', '.join(_OBS)}.")
    env: gym.Env[Any, Any] = Flagged(_Quiet(build_bare(env_id, rest, render)), _accomplished)
    for step in _OBS[obs][1]:
        env = STEPS[step](env, None)
    return env


@cache
def _default_limit(env_id: str) -> int | None:
    """None for the BabyAI levels that choose a limit for each mission."""
    MINIGRID.load(env_id)
    env: Any = build_bare(env_id, {}, render=False)
    return env.max_steps or None


def _own_limit(env_id: str, args: Mapping[str, Any]) -> int | None:
    usual = _default_limit(env_id)
    if isinstance(steps := args.get("max_steps"), int) and steps > 0:
        return steps
    # The limit grows with arguments such as the size.
    return usual if args.keys() <= {"obs"} else None


def _task(env_id: str) -> Task:
    actions = Layout.discrete(3 if "Dynamic-Obstacles" in env_id else 7)
    return Task(
        env_id,
        "MiniGrid",
        partial(_build, env_id),
        None,
        tuple(Variant(seen, actions, {"obs": obs}) for obs, (seen, _) in _OBS.items()),
        success="final",
        simulators=("gymnasium", MINIGRID.name),
        own_limit=partial(_own_limit, env_id),
    )


class _MiniGrid(Listed):
    def match(self, name: str) -> Match | None:
        return Match(_task(name)) if _ID.fullmatch(name) else None


FAMILY = _MiniGrid([_task(f"MiniGrid-{name}-v0") for name in _OFFERED], {}, is_optional=True)
