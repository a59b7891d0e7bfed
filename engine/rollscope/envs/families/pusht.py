"""Push-T, from gym-pusht."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rollscope.envs.families.packages import PUSHT
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant

_ID = "gym_pusht/PushT-v0"
_PIXELS, _POSITION = Layout.box(96, 96, 3), Layout.box(2)
_OBSERVATIONS = {
    "state": Layout.box(5),
    "environment_state_agent_pos": Layout.named(environment_state=Layout.box(16), agent_pos=_POSITION),
    "pixels": _PIXELS,
    "pixels_agent_pos": Layout.named(pixels=_PIXELS, agent_pos=_POSITION),
}


def _build(args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    PUSHT.load(_ID)
    return build_bare(_ID, args, render)


class _PushT(Listed):
    def match(self, name: str) -> Match | None:
        # LeRobot's configurations leave the namespace out, and RL Zoo's folders have a hyphen for the slash.
        return super().match(_ID if name in ("PushT-v0", _ID.replace("/", "-")) else name)


_VARIANTS = tuple(Variant(seen, _POSITION, {"obs_type": kind}) for kind, seen in _OBSERVATIONS.items())
_SIMULATORS = ("gymnasium", PUSHT.name, "pymunk", "shapely")
FAMILY = _PushT(
    [Task(_ID, "Push-T", _build, 300, _VARIANTS, "final", simulators=_SIMULATORS)], {}, is_optional=True
)
