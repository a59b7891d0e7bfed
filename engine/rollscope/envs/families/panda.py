"""The Panda arm, from panda-gym 3. Its earlier versions are rebuilt from today's tasks."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym

from rollscope.envs.families.bullet import own_simulation
from rollscope.envs.families.packages import PANDA, replaced
from rollscope.envs.families.registered import Listed, build_bare
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant

# Name: observations, goal, whether it moves its fingers, horizon.
_TASKS = {
    "Reach": (6, 3, False, 50),
    "Push": (18, 3, False, 50),
    "Slide": (18, 3, False, 50),
    "PickAndPlace": (19, 3, True, 50),
    "Stack": (31, 6, True, 100),
    "Flip": (20, 4, True, 50),
}
# Bullet draws in software, at a cost that grows with the picture.
_PICTURE = {"render_width": 480, "render_height": 320, "render_distance": 1.2}
_COLOURS = {"object": (0.1, 0.9, 0.1, 1), "target1": (0.9, 0.6, 0.1, 1)} | dict.fromkeys(
    ("target", "target2"), (0.9, 0.1, 0.1, 1)
)


class _Episodes(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], ends_on_success: bool) -> None:
        super().__init__(env)
        self._ends_on_success = ends_on_success

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Flip draws its goal from NumPy's global generator.
        with seeded_globals(seed or 0):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated and self._ends_on_success, truncated, info


def _build(name: str, version: int, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    PANDA.load(f"{name}-v{version}")
    from panda_gym.pybullet import PyBullet

    with own_simulation(), replaced(PyBullet, "create_box", _without_missing_texture(PyBullet.create_box)):
        # It takes no other mode without a window, and draws only when it is asked to.
        env = build_bare(f"{name}-v3", {**_PICTURE, **args}, render=True)
    if render:
        _colour(env, is_flip=name.startswith("PandaFlip"))
    if version == 1:
        _restore_first_physics(env)
    return _Episodes(env, ends_on_success=version == 3)


def _without_missing_texture(create_box: Any) -> Any:
    """The wheel of panda-gym 3.0.7 lacks the picture on Flip's cube, without which Flip cannot be built."""
    from panda_gym.assets import get_data_path

    def create(sim: Any, *args: Any, texture: str | None = None, **options: Any) -> None:
        is_there = texture and Path(get_data_path(), texture).is_file()
        create_box(sim, *args, texture=texture if is_there else None, **options)

    return create


def _colour(env: Any, is_flip: bool) -> None:
    """Drawn in software, a transparent target looks like its object, and Flip's bare cube like the table."""
    for name, body in env.sim._bodies_idx.items():
        if name in _COLOURS and (is_flip or name != "object"):
            env.sim.physics_client.changeVisualShape(body, -1, rgbaColor=_COLOURS[name])


def _restore_first_physics(env: Any) -> None:
    """The masses and frictions of panda-gym 1."""
    bodies, change = env.sim._bodies_idx, env.sim.physics_client.changeDynamics
    grips = not env.robot.block_gripper
    change(bodies["table"], -1, lateralFriction=0.1)
    for finger in env.robot.fingers_indices:
        change(bodies["panda"], finger, lateralFriction=5.0 if grips else 1.0, spinningFriction=0.1)
    for name in bodies:
        if name.startswith("object"):
            change(bodies[name], -1, mass=2.0, lateralFriction=5.0 if grips else 0.5)


def _task(task: str, control: str, reward: str, version: int) -> Task:
    size, goal, grips, horizon = _TASKS[task]
    name = f"Panda{task}{control}{reward}"
    observations = Layout.named(
        observation=Layout.box(size), achieved_goal=Layout.box(goal), desired_goal=Layout.box(goal)
    )
    return Task(
        f"{name}-v{version}",
        "Panda",
        partial(_build, name, version),
        horizon,
        (Variant(observations, Layout.box((7 if control else 3) + grips)),),
        success="final",
        simulators=("gymnasium", PANDA.name, "pybullet"),
    )


FAMILY = Listed(
    [
        _task(task, control, reward, version)
        for version, task, control, reward in itertools.product(
            (3, 2, 1), _TASKS, ("", "Joints"), ("", "Dense")
        )
        if version > 1 or not (control or task == "Flip")
    ],
    {},
    is_optional=True,
)
