"""The driving tasks of highway-env."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.families.packages import HIGHWAY
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput

ROAD_ID = re.compile(
    r"(exit|highway(-fast)?|intersection(-multi-agent)?|lane-keeping|(merge|roundabout)(-generic)?"
    r"|parking(-ActionRepeat|-parked)?|racetrack(-large|-oval)?|random-road|two-way|u-turn)-v\d"
)
_FOR_DRAWING = re.compile(
    r"screen_(width|height)|scaling|centering_position|show_trajectories|render_agent"
    r"|(offscreen|real_time)_rendering"
)
_box, _MANOEUVRES = Layout.box, Layout.discrete(5)
_PARKING = Layout.named(observation=_box(6), achieved_goal=_box(6), desired_goal=_box(6))
# Under the default configuration. The other ids are played too, but not offered.
_SPACES = {
    "highway-v0": Variant(_box(5, 5), _MANOEUVRES),
    "highway-fast-v0": Variant(_box(5, 5), _MANOEUVRES),
    "merge-v0": Variant(_box(5, 5), _MANOEUVRES),
    "roundabout-v0": Variant(_box(5, 5), _MANOEUVRES),
    "exit-v0": Variant(_box(15, 7), _MANOEUVRES),
    "intersection-v0": Variant(_box(15, 7), Layout.discrete(3)),
    "parking-v0": Variant(_PARKING, _box(2)),
    "racetrack-v0": Variant(_box(2, 12, 12), _box(1)),
}
_REGISTERED_LIMITS = {"lane-keeping-v0": 200, "two-way-v0": 15}
_OWN_VEHICLE = re.compile(r"highway_env\.vehicle(\.[a-z]\w*)+\.[A-Z]\w*")
_MOST_STEPS = 1_000_000


class _Road(gym.Wrapper[Any, Any, Any, Any]):
    """A step lasts up to a second, so a video also needs the moments in between."""

    def __init__(self, env: Any, render: bool) -> None:
        super().__init__(env)
        rate = env.config["policy_frequency"]
        self.metadata = {**env.metadata, "render_fps": rate}
        self.frames_per_step = int(env.config["simulation_frequency"] // rate)
        self.frames_between: list[Any] = []
        if render:
            env.render_mode = "rgb_array"  # which a few tasks do not take as an argument
            env._automatic_rendering = lambda: self.frames_between.append(env.render())

    def step(self, action: Any) -> Any:
        self.frames_between.clear()
        return self.env.step(action)


def without_drawing(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not _FOR_DRAWING.fullmatch(key)}


def _configuration(env_id: str, args: Mapping[str, Any]) -> Mapping[str, Any]:
    config = args.get("config") or {}
    if not isinstance(config, Mapping):
        raise BadInput(f"""{env_id}'s config must be JSON, as in --env-arg 'config={{"duration": 60}}'.""")
    # highway-env imports whatever this names, and arguments can come from a checkpoint's files.
    if "other_vehicles_type" in config and not _OWN_VEHICLE.fullmatch(str(config["other_vehicles_type"])):
        raise BadInput(
            f"{env_id}'s other_vehicles_type can only be one of highway-env's own classes. For another, "
            "register a function that builds the environment in a --plugin."
        )
    return config


def _build(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    _configuration(env_id, args)
    HIGHWAY.load(env_id)
    # Under this driver highway-env draws nothing, so videos and pixel observations would be black.
    if os.environ.get("SDL_VIDEODRIVER") == "dummy":
        os.environ["SDL_VIDEODRIVER"] = "offscreen"
    return _Road(build_bare(env_id, args, render=False), render)


@cache
def _defaults(env_id: str) -> dict[str, Any]:
    HIGHWAY.load(env_id)
    env: Any = build_bare(env_id, {}, render=False)
    return env.config


def _own_limit(env_id: str, args: Mapping[str, Any]) -> int | None:
    config = {**_defaults(env_id), **_configuration(env_id, args)}
    try:
        seconds, rate = (
            float(_defaults(env_id)["duration"] and config["duration"]),
            float(config["policy_frequency"]),
        )
    except (KeyError, TypeError, ValueError):
        return None
    if not (rate > 0 and 0 < seconds * rate < _MOST_STEPS):
        return None
    # It adds up its time step by step, and the rounding can cost it one more.
    times = np.cumsum(np.full(int(seconds * rate) + 2, 1 / rate))
    return int(np.searchsorted(times, seconds)) + 1


def _task(env_id: str) -> Task:
    return Task(
        env_id,
        "highway-env",
        partial(_build, env_id),
        _REGISTERED_LIMITS.get(env_id),
        (_SPACES[env_id],) if env_id in _SPACES else (),
        success="final" if env_id.startswith(("parking", "exit")) else "none",
        simulators=("gymnasium", HIGHWAY.name),
        own_limit=None if env_id in _REGISTERED_LIMITS else partial(_own_limit, env_id),
    )


class _Highway(Listed):
    def match(self, name: str) -> Match | None:
        if not ROAD_ID.fullmatch(name):
            return None
        if "multi-agent" in name and not name.endswith("-v0"):
            raise BadInput(
                f"{name} gives each vehicle a reward of its own, and an episode here has one return. "
                "Choose intersection-multi-agent-v0, which gives their mean."
            )
        return Match(_task(name))


FAMILY = _Highway([_task(env_id) for env_id in _SPACES], {}, is_optional=True)
