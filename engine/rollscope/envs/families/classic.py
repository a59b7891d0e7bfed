"""Classic control, Box2D and the toy-text tasks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from rollscope.envs.families.registered import Listed, build_bare, maker_of
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Task, Variant
from rollscope.errors import BadInput

box, discrete = Layout.box, Layout.discrete
# Two distributions provide the module Box2D, and a run records the version of the one that played it.
_BOX2D = "box2d-py" if any(metadata.distributions(name="box2d-py")) else "box2d"


def _build_box2d(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    if not find_spec("Box2D"):
        # Gymnasium's own advice fails, since pip's isolated build cannot import swig.
        raise BadInput(
            f"{env_id} needs Box2D, which is not installed: it has no wheel for Python 3.14 or for Linux on "
            "ARM. With a C++ compiler, and Rollscope's virtual environment activated, run "
            "`pip install setuptools swig wheel`, then `pip install --no-build-isolation box2d-py==2.3.8`, "
            "and start Rollscope again."
        )
    return build_bare(env_id, args, render)


def _task(env_id: str, family: str, observations: Layout, actions: Layout, *others: Variant) -> Task:
    spec = gym.spec(env_id)
    return Task(
        env_id,
        family,
        partial(_build_box2d if family == "Box2D" else build_bare, env_id),
        spec.max_episode_steps,
        (Variant(observations, actions), *others),
        # A Box2D world keeps its contacts and body order across `reset`.
        reusable=family != "Box2D",
        reward_threshold=spec.reward_threshold,
        simulators=("gymnasium", _BOX2D) if family == "Box2D" else ("gymnasium",),
        maker=partial(maker_of, env_id),
    )


_CAR = box(96, 96, 3)
_CARDS = Layout("tuple", parts=(("0", discrete(32)), ("1", discrete(11)), ("2", discrete(2))))
_TASKS = [
    _task("CartPole-v1", "Classic control", box(4), discrete(2)),
    _task("CartPole-v0", "Classic control", box(4), discrete(2)),
    _task("Acrobot-v1", "Classic control", box(6), discrete(3)),
    _task("MountainCar-v0", "Classic control", box(2), discrete(3)),
    _task("MountainCarContinuous-v0", "Classic control", box(2), box(1)),
    _task("Pendulum-v1", "Classic control", box(3), box(1)),
    _task("LunarLander-v3", "Box2D", box(8), discrete(4), Variant(box(8), box(2), {"continuous": True})),
    _task("LunarLanderContinuous-v3", "Box2D", box(8), box(2)),
    _task("BipedalWalker-v3", "Box2D", box(24), box(4)),
    _task("BipedalWalkerHardcore-v3", "Box2D", box(24), box(4)),
    _task("CarRacing-v3", "Box2D", _CAR, box(3), Variant(_CAR, discrete(5), {"continuous": False})),
    _task("FrozenLake-v1", "Toy text", discrete(16), discrete(4)),
    _task("FrozenLake8x8-v1", "Toy text", discrete(64), discrete(4)),
    _task("CliffWalking-v1", "Toy text", discrete(48), discrete(4)),
    _task("CliffWalkingSlippery-v1", "Toy text", discrete(48), discrete(4)),
    _task("Blackjack-v1", "Toy text", _CARDS, discrete(2)),
    _task("Taxi-v4", "Toy text", discrete(500), discrete(6)),
]

_REVISED = "The newer version has small fixes, so returns may differ a little."
_RETIRED = {
    old: (new, _REVISED)
    for old, new in {
        "Pendulum-v0": "Pendulum-v1",
        "Acrobot-v0": "Acrobot-v1",
        "LunarLander-v2": "LunarLander-v3",
        "LunarLanderContinuous-v2": "LunarLanderContinuous-v3",
        "BipedalWalker-v2": "BipedalWalker-v3",
        "BipedalWalkerHardcore-v2": "BipedalWalkerHardcore-v3",
        "CarRacing-v0": "CarRacing-v3",
        "CarRacing-v1": "CarRacing-v3",
        "CarRacing-v2": "CarRacing-v3",
        "FrozenLake-v0": "FrozenLake-v1",
        "FrozenLake8x8-v0": "FrozenLake8x8-v1",
        "CliffWalking-v0": "CliffWalking-v1",
        "Blackjack-v0": "Blackjack-v1",
        "Taxi-v3": "Taxi-v4",
    }.items()
}

FAMILY = Listed(_TASKS, _RETIRED)
