"""The one episode loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.success import FLAG_KEYS
from rollscope.errors import BadInput
from rollscope.policy import Policy, Streams
from rollscope.rollout.episode import Episode
from rollscope.rollout.observations import Observations

_NO_FLAG = frozenset(FLAG_KEYS).isdisjoint
# A simulation that has blown up; the square of a larger return would overflow in the statistics.
_LARGEST_RETURN = 1e150


def step_arguments(actions: np.ndarray, space: gym.Space[Any]) -> Any:
    """Rows to hand to `step`: plain integers for a discrete space, and a copy in case it is changed."""
    return actions.tolist() if isinstance(space, gym.spaces.Discrete) else actions.copy()


def read_flag(info: dict[str, Any]) -> bool:
    return bool(next(info[key] for key in FLAG_KEYS if key in info))


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error!s:.300}"


def play(
    envs: Sequence[gym.Env[Any, Any]],
    policy: Policy,
    first_seed: int,
    *,
    horizon: int,
    width: int | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> list[Episode]:
    """Plays one episode in each environment to its end; episode i resets with `first_seed + i`.

    The policy always sees `width` rows, however many episodes there are or remain. Float arithmetic depends
    on the batch's shape, so this makes an episode the same in a run of any length. `progress` gets the
    number of episodes done, with fractions for those under way.
    """
    count, width = len(envs), width or len(envs)
    space = envs[0].action_space
    if space.shape is None:
        raise BadInput(f"Actions in {space} are not supported. Flatten them with a wrapper.")
    shape = (width, *space.shape)
    observations = Observations(envs[0].observation_space, width)
    writers, steppers = observations.writers, [env.step for env in envs]
    rewards: list[list[float]] = [[] for _ in envs]
    flagged: list[dict[int, bool]] = [{} for _ in envs]
    endings: dict[int, tuple[bool, bool]] = {}
    errors: dict[int, str] = {}

    for row, env in enumerate(envs):
        try:
            writers[row](env.reset(seed=first_seed + row)[0])
        except Exception as error:
            errors[row] = f"The environment failed to reset. {describe_error(error)}"
    active = [row for row in range(count) if row not in errors]
    state = policy.start(Streams(range(first_seed, first_seed + width)))
    actions, last_rewards = np.zeros(shape, space.dtype), np.zeros(width)
    history: list[np.ndarray] = []

    while active and len(history) < horizon:
        step = len(history)
        chosen, state = policy.act(observations.batch, actions, last_rewards, state)
        with np.errstate(invalid="ignore", over="ignore"):
            actions = np.array(chosen, space.dtype).reshape(shape)
        history.append(actions)
        checked = actions if actions.dtype.kind == "f" else np.asarray(chosen)
        if checked.dtype.kind == "f" and not np.isfinite(checked).all():
            finite = np.asarray(np.isfinite(checked).reshape(width, -1).all(axis=1))
            actions[~finite] = 0
            message = f"The policy gave a non-finite action at step {step + 1}."
            errors |= {row: message for row in active if not finite[row]}
            active = [row for row in active if finite[row]]

        arguments, stopped = step_arguments(actions, space), len(errors) + len(endings)
        for row in active:
            try:
                observation, reward, terminated, truncated, info = steppers[row](arguments[row])
                reward = float(reward)
                if not math.isfinite(reward):
                    errors[row] = f"The environment gave a non-finite reward at step {step + 1}."
                    continue
                writers[row](observation)
                if info and not _NO_FLAG(info):
                    flagged[row][step] = read_flag(info)
                rewards[row].append(reward)
                last_rewards[row] = reward
                if terminated or truncated:
                    endings[row] = bool(terminated), bool(truncated)
            except Exception as error:
                errors[row] = f"The environment failed at step {step + 1}. {describe_error(error)}"
        if len(errors) + len(endings) != stopped:
            active = [row for row in active if row not in errors and row not in endings]
        progress(count - len(active) * (1 - len(history) / horizon))

    taken = np.stack(history) if history else np.zeros((0, *shape), space.dtype)
    episodes = []
    for row in range(count):
        length = len(rewards[row])
        terminated, truncated = endings.get(row, (False, False))
        if not sum(map(abs, rewards[row])) < _LARGEST_RETURN:
            errors.setdefault(row, "The environment's rewards are too large to add up.")
        episodes.append(
            Episode(
                seed=first_seed + row,
                actions=taken[:length, row].copy(),
                rewards=np.array(rewards[row]),
                flags=np.array([flagged[row].get(i, False) for i in range(length)]) if flagged[row] else None,
                terminated=terminated,
                truncated=truncated or (length == horizon and row not in errors),
                digest=observations.digest(row),
                error=errors.get(row),
            )
        )
    return episodes
