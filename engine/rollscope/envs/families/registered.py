"""Tasks that are built from Gymnasium's registry."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from rollscope.envs.task import Family, Match, Task
from rollscope.errors import BadInput, Notice, did_you_mean


def build_bare(env_id: str, args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    """The environment without the checker, order and time-limit wrappers, which only cost time here."""
    if "max_episode_steps" in args:
        raise BadInput("max_episode_steps is not an argument here. Set the horizon instead (--horizon).")
    if env_id not in gym.registry:
        hint = did_you_mean(env_id, list(gym.registry))
        raise BadInput(f"The installed package has no {env_id}.{hint} Check the id, or upgrade the package.")
    with warnings.catch_warnings():
        # Gymnasium urges the newest version, but a policy belongs on the one it was trained on.
        warnings.filterwarnings("ignore", ".*is out of date")
        mode: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
        return gym.make(env_id, disable_env_checker=True, **mode, **args).unwrapped


def maker_of(env_id: str) -> Callable[..., Any]:
    entry = gym.spec(env_id).entry_point
    return entry if callable(entry) else load_env_creator(str(entry))


def substituted(old: str, new: str, why: str) -> Notice:
    return Notice("env-substituted", f"{old} is retired, so this ran on {new}. {why}")


class Listed(Family):
    """A fixed list of tasks, and retired ids mapped to (today's id, what differs)."""

    def __init__(
        self,
        tasks: Sequence[Task],
        retired: Mapping[str, tuple[str, str]],
        horizons: Mapping[str, int] | None = None,
        is_optional: bool = False,
    ) -> None:
        """`horizons` are those of the retired ids whose successors have another."""
        self._tasks = {task.id: task for task in tasks}
        self.retired, self._horizons = retired, horizons or {}
        self.is_optional = is_optional

    def tasks(self) -> Sequence[Task]:
        return list(self._tasks.values())

    def match(self, name: str) -> Match | None:
        if name in self.retired:
            current, why = self.retired[name]
            notices = (substituted(name, current, why),)
            return Match(self._tasks[current], notices=notices, horizon=self._horizons.get(name))
        return Match(self._tasks[name]) if name in self._tasks else None
