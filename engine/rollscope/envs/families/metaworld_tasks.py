"""Meta-World's fifty tasks as TD-MPC2 presents them. They need the extra `rollscope[metaworld]`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.families.registered import Listed
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput, Notice

# In the order of TD-MPC2's mt80, whose task embeddings are indexed by it.
_IN_ORDER = """
    assembly basketball button-press-topdown button-press-topdown-wall button-press button-press-wall
    coffee-button coffee-pull coffee-push dial-turn disassemble door-open door-close drawer-close drawer-open
    faucet-open faucet-close hammer handle-press-side handle-press handle-pull-side handle-pull lever-pull
    peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall plate-slide plate-slide-side
    plate-slide-back plate-slide-back-side push-back push push-wall reach reach-wall shelf-place soccer
    stick-push stick-pull sweep-into sweep window-open window-close bin-picking box-close door-lock
    door-unlock hand-insert
"""
NAMES = tuple(f"mw-{name}" for name in _IN_ORDER.split())
_ACTION_REPEAT = 2
_CAMERA, _CAMERA_POSITION, _VIDEO_SIDE = "corner2", (0.75, 0.075, 0.7), 384
_PORTED = Notice(
    "env-substituted",
    "TD-MPC2 trains on Meta-World's retired v2 tasks, and this ran on v3. It uses today's MuJoCo instead of "
    "mujoco-py, so results may differ from the published ones.",
)


class _SawyerTask(gym.Wrapper[Any, Any, Any, Any]):
    """A visible goal that is drawn anew for each episode, and each action applied twice."""

    def __init__(self, sawyer: Any) -> None:
        super().__init__(sawyer)
        self._sawyer = sawyer
        # Meta-World has no public switches for these; its own goal-observable classes set them so.
        sawyer._partially_observable = False
        sawyer._set_task_called = sawyer.seeded_rand_vec = True
        del sawyer.sawyer_observation_space
        sawyer.max_path_length = sys.maxsize
        sawyer.model.camera(_CAMERA).pos = _CAMERA_POSITION
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, sawyer.observation_space.shape, np.float32)
        self.metadata = {**sawyer.metadata, "render_fps": 1 / (_ACTION_REPEAT * sawyer.dt)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self._sawyer.seed(seed)
        # `reset` lays the scene out twice. With a new draw each time, some tasks would report an object
        # where the first draw had put it.
        self._sawyer._freeze_rand_vec = False
        self._sawyer.reset_model()
        self._sawyer._freeze_rand_vec = True
        observation, _ = self._sawyer.reset()
        # TD-MPC2 lets the scene settle for one step, after it has taken the first observation.
        self._sawyer.step(np.zeros(4, np.float32))
        return observation.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(_ACTION_REPEAT):
            observation, reward, _, _, info = self._sawyer.step(action.copy())
            total += float(reward)
        return observation.astype(np.float32), total, False, False, {"success": bool(info["success"])}

    def render(self) -> Any:
        # This camera is mounted upside down.
        return np.ascontiguousarray(self._sawyer.render()[::-1, ::-1])


def _build(name: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    try:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
    except ImportError as error:
        raise BadInput(
            f"{name} needs Meta-World 3, which is not installed. Run: pip install 'rollscope[metaworld]'. "
            "It needs an older mujoco, so a virtual environment of its own is best."
        ) from error
    view = {"camera_name": _CAMERA, "width": _VIDEO_SIDE, "height": _VIDEO_SIDE}
    make = ALL_V3_ENVIRONMENTS[f"{name.removeprefix('mw-')}-v3"]
    return _SawyerTask(make(render_mode="rgb_array" if render else None, **{**view, **args}))


class _MetaWorld(Listed):
    def match(self, name: str) -> Match | None:
        found = super().match(name)
        return found and replace(found, notices=(_PORTED,))


FAMILY = _MetaWorld(
    [
        Task(
            name,
            "Meta-World",
            partial(_build, name),
            100,
            (Variant(Layout.box(39), Layout.box(4)),),
            success="final",
            simulators=("metaworld", "mujoco"),
            needs_gl=True,
        )
        for name in NAMES
    ],
    retired={},
)
