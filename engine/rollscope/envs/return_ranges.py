"""The least and the most that an episode of a catalogued task can return. It imports no simulator."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import lru_cache

from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.stats.intervals import Interval

_PENDULUM = r"(Stateless)?Pendulum(NoVel)?(-v1)?"
_PENDULUM_COST = math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2
# By a pattern of "family/id". Each takes the horizon.
_RANGES: dict[str, Callable[[int], tuple[float, float]]] = {
    r".*/(Stateless)?CartPole(NoVel)?(-v[01])?": lambda steps: (1, steps),
    r".*/Acrobot-v1": lambda steps: (-steps, 0),
    r".*/MountainCar(NoVel)?-v0": lambda steps: (-steps, -1),
    r".*/MountainCarContinuous(NoVel)?-v0": lambda steps: (-0.1 * steps, 100),
    rf".*/{_PENDULUM}": lambda steps: (-_PENDULUM_COST * steps, 0),
    r".*/FrozenLake(8x8)?-v1": lambda steps: (0, 1),
    r".*/Blackjack-v1": lambda steps: (-1, 1),
    r".*/Taxi-v4": lambda steps: (-10 * steps, 20),
    r".*/InvertedPendulum(-v[45]|BulletEnv-v0)": lambda steps: (0, steps),
    r".*/PointGoal-v0": lambda steps: (-0.01 * steps, -0.01),
    r"DeepMind Control/dm_control/.*": lambda steps: (0, steps),
    r"DeepMind Control/.*": lambda steps: (0, 2 * steps),  # an action is held for two of its steps
    r"(Fetch|Shadow hand|Panda)/(?!.*Dense).*": lambda steps: (-steps, 0),
    r"Adroit/.*-binary-v0": lambda steps: (-steps, 0),
    r"Adroit/.*Sparse-v1": lambda steps: (-0.1 * steps, 10 * steps),
    r"Maze/(?!.*Dense).*": lambda steps: (0, steps),
    r"Kitchen/.*": lambda steps: (0, 7),
    r"MiniGrid/.*Dynamic-Obstacles.*": lambda steps: (-1, 1),
    r"MiniGrid/.*": lambda steps: (0, 1),
    r"Push-T/.*": lambda steps: (0, steps),
    r"Atari/(ALE/Pong-v5|PongNoFrameskip-v4)": lambda steps: (-21, 21),
}
# These change where an episode goes or what the policy sees of it, but not what a step can pay.
_HARMLESS_ARGUMENTS = frozenset(("is_slippery", "map_name", "desc", "is_rainy", "goal", "goal_velocity", "g"))
_HARMLESS_STEPS = re.compile(
    r"time_feature|history|frame_stack(_axis)?|end_on_success|action_smoothing|channels_last|resize|grayscale"
    r"|flatten|filter_keys|join_parts|(rescale|clip)_action|action_mask|minigrid_\w+"
    r"|(sb3|deepmind)_atari|rllib_(deepmind|new_stack)|supersuit"
)


def return_range(env: EnvSpec, horizon: int) -> Interval | None:
    """None where it is unknown, as under any argument or wrapper that might change the rewards."""
    try:
        found = catalogue.match(env.id)
    except BadInput:
        return None
    task = found.task
    if env.fingerprint or task.family == user_envs.NAME:
        return None
    if not catalogue.task_arguments(env).keys() <= _HARMLESS_ARGUMENTS:
        return None
    if not all(_HARMLESS_STEPS.fullmatch(step.name) for step in env.preprocessing):
        return None
    floor, cap = _ends(f"{task.family}/{task.id}", horizon)
    # Its cost grows with the speed and the torque, whose limits a perturbation can pass.
    if env.perturbations and re.fullmatch(_PENDULUM, task.id):
        floor = -math.inf
    return Interval(float(floor), float(cap)) if floor < cap else None


@lru_cache(maxsize=256)
def _ends(task: str, horizon: int) -> tuple[float, float]:
    """An empty range where it is unknown."""
    return next((ends(horizon) for pattern, ends in _RANGES.items() if re.fullmatch(pattern, task)), (0, 0))
