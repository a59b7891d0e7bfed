"""A dm_control task behind Gymnasium's interface."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from dm_control import suite
from dm_control.mujoco.wrapper.mjbindings import sizes

from rollscope.envs.facts.naming import Unprocessed
from rollscope.errors import BadInput

_PIXEL_SIDE, _PIXEL_FRAMES = 64, 3
_VIDEO_SIDE, _FINE_SIDE = 384, 480


def _forget_removed_fields() -> None:
    """dm_control lists MuJoCo's fields as of its own release, and fails on any that a later one dropped."""
    for name, struct in (("mjmodel", mujoco.MjModel), ("mjdata", mujoco.MjData)):
        fields = sizes.array_sizes[name]
        for field in [field for field in fields if not hasattr(struct, field)]:
            del fields[field]


_forget_removed_fields()


class ControlTask(gym.Env[np.ndarray, np.ndarray]):
    """As TD-MPC2 presents it: flat observations, and actions in [-1, 1] applied twice."""

    draws_finely = False
    _repeats, _floats = 2, "float32"

    def __init__(self, domain: str, task: str, *, render: bool, obs: str = "state") -> None:
        if obs not in ("state", "rgb"):
            raise BadInput(f"obs cannot be {obs!r}. Use state or rgb.")
        self._env = suite.load(domain, task)
        self._physics, self._task = self._env.physics, self._env.task
        self._substeps = round(self._env.control_timestep() / self._physics.timestep())
        self._camera = 2 if domain == "quadruped" else 0
        self._frames: deque[np.ndarray] | None = None
        if obs == "rgb":
            self._frames = deque(maxlen=_PIXEL_FRAMES)
            shape = (3 * _PIXEL_FRAMES, _PIXEL_SIDE, _PIXEL_SIDE)
            self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        else:
            width = sum(int(np.prod(part.shape)) for part in self._env.observation_spec().values())
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.dtype(self._floats).type)
        controls = self._env.action_spec()
        self._lowest, self._scale = controls.minimum, (controls.maximum - controls.minimum) / 2
        self.action_space = gym.spaces.Box(-1, 1, controls.shape, np.float32)
        self.render_mode = "rgb_array" if render else None
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": 1 / (self._repeats * self._env.control_timestep()),
        }

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        if seed is not None:
            # RandomState takes 32 bits at a time; a seed that fits is dm_control's own task seed.
            high, low = divmod(seed, 2**32)
            self._task.random.seed([low, high] if high else low)
        self._env.reset()
        if self._frames is not None:
            self._frames.extend([self._pixels()] * _PIXEL_FRAMES)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        control = self._control(np.asarray(action, np.float64))
        physics, task, reward = self._physics, self._task, 0.0
        # dm_control's own step would add a time limit, and an observation that nobody sees.
        for _ in range(self._repeats):
            task.before_step(control, physics)
            physics.step(self._substeps)
            task.after_step(physics)
            reward += task.get_reward(physics)
        if self._frames is not None:
            self._frames.append(self._pixels())
        return self._observe(), float(reward), False, False, {}

    def render(self) -> Any:
        if self.draws_finely:
            return self._physics.render(_FINE_SIDE, _FINE_SIDE, self._camera)
        # Multisampling can go too, unless a pixel policy must keep the picture that it knows.
        if self._frames is None:
            self._physics.model.vis.quality.offsamples = 0
        cheap = {"shadow": False, "reflection": False}
        return self._physics.render(_VIDEO_SIDE, _VIDEO_SIDE, self._camera, render_flag_overrides=cheap)

    def close(self) -> None:
        self._physics.free()

    def _control(self, action: np.ndarray) -> np.ndarray:
        return self._lowest + self._scale * (action + 1)

    def _pixels(self) -> np.ndarray:
        return self._physics.render(_PIXEL_SIDE, _PIXEL_SIDE, self._camera).transpose(2, 0, 1)

    def _observe(self) -> np.ndarray:
        if self._frames is not None:
            return np.concatenate(self._frames)
        return np.concatenate(
            list(self._task.get_observation(self._physics).values()), None, dtype=self._floats
        )


class _PlainTask(ControlTask):
    _repeats, _floats = 1, "float64"

    def __init__(self, domain: str, task: str, *, render: bool) -> None:
        super().__init__(domain, task, render=render)
        controls = self._env.action_spec()
        self.action_space = gym.spaces.Box(controls.minimum, controls.maximum, controls.shape, np.float64)
        self.shapes = {name: part.shape for name, part in self._env.observation_spec().items()}

    def _control(self, action: np.ndarray) -> np.ndarray:
        return action


def plain_task(domain: str, task: str, *, render: bool) -> gym.Env[Any, Any]:
    """As Shimmy presents it: a dictionary whose space is sorted. The facts are read from the row beneath."""
    env = _PlainTask(domain, task, render=render)
    parts = {name: gym.spaces.Box(-np.inf, np.inf, shape, np.float64) for name, shape in env.shapes.items()}
    in_order = gym.spaces.Dict(list(parts.items()))
    parted = partial(gym.spaces.unflatten, in_order)
    return gym.wrappers.TransformObservation(
        Unprocessed(env), parted, gym.spaces.Dict(dict(sorted(parts.items())))
    )
