"""The steps that a script takes before its policy's first action, and for each of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rollscope.envs.spec import Step
from rollscope.envs.task import Task
from rollscope.envs.truth import endings
from rollscope.errors import BadInput

Env = gym.Env[Any, Any]

MOST_STEPS = 200


class _Paced(gym.Wrapper[Any, Any, Any, Any]):
    """Every step's reward counts, and so does every step towards the task's time limit.

    A move is an action, `{"any": actions}` for a random one, or `{"idle": action, "counts": numbers}` for a
    random number of steps whose frames are not looked at. In `moves`, None stands for the policy's action.
    `first` and `shown` are the frames that the policy sees: of the reset and the opening, and of the moves.
    """

    def __init__(
        self,
        env: Env,
        task: Task,
        opening: Sequence[Any] = (),
        moves: Sequence[Any] = (None,),
        first: Sequence[int] = (0,),
        shown: Sequence[int] = (0,),
        skips: bool | None = None,
        each_life: bool = False,
        limit: int | None = None,
    ) -> None:
        """`skips` tells whether the script's Atari game skipped frames. `limit` replaces the task's."""
        super().__init__(env)
        _require_same_skip(env, task, skips)
        if not 0 < len(moves) <= MOST_STEPS or max(map(len, (opening, first, shown))) > MOST_STEPS:
            raise BadInput(f"A script may take 1 to {MOST_STEPS} steps for each action. Use --set loop=none.")
        self._opening, self._moves, self._first, self._shown = opening, moves, first, shown
        game: Any = env.unwrapped
        self._ale = getattr(game, "ale", None) if each_life else None
        self._limit, self._lives = limit or task.horizon, 0
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / len(moves)}
        if len(shown) > 1:
            self.observation_space = gym.vector.utils.batch_space(env.observation_space, len(shown))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._frame, self._info = self.env.reset(seed=seed, options=options)
        self._steps, self._unreported, self._terminated, self._truncated = 0, 0.0, False, False
        frames = [self._frame, *self._play(self._opening)]
        self._lives = self._ale.lives() if self._ale else 0
        return self._seen(frames, self._first), self._info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        frames = self._play([action if move is None else move for move in self._moves])
        if self._ale:
            before, self._lives = self._lives, self._ale.lives()
            if 0 < self._lives < before:
                # Training began an episode here, with a no-op in place of the reset.
                presses = [move for move in self._opening if not isinstance(move, Mapping) and move]
                frames = [self._play([0] * len(self._moves) + presses)[-1]] * len(frames)
        reward, self._unreported = self._unreported, 0.0
        return self._seen(frames, self._shown), reward, self._terminated, self._truncated, self._info

    def _play(self, moves: Sequence[Any]) -> list[Any]:
        frames = []
        for move in moves:
            if not isinstance(move, Mapping):
                self._advance(move)
            elif "any" in move:
                self._advance(self._drawn(move["any"]))
            else:
                for _ in range(min(self._drawn(move["counts"]), MOST_STEPS)):
                    self._advance(move["idle"])
            frames.append(self._frame)
        return frames

    def _drawn(self, options: Sequence[Any]) -> Any:
        return options[int(self.np_random.integers(len(options)))]

    def _advance(self, action: Any) -> None:
        if self._terminated or self._truncated:
            return
        if isinstance(action, list | tuple):
            action = np.array(action, self.action_space.dtype)
        self._frame, reward, terminated, truncated, self._info = self.env.step(action)
        self._steps += 1
        self._unreported += float(reward)
        self._terminated, truncated = endings(terminated, truncated)
        self._truncated = truncated or self._steps == self._limit

    @staticmethod
    def _seen(frames: Sequence[Any], places: Sequence[int]) -> Any:
        return np.stack([frames[at] for at in places]) if len(places) > 1 else frames[places[0]]


def _require_same_skip(env: Env, task: Task, skips: bool | None) -> None:
    frames = getattr(env.unwrapped, "frames_per_step", None)
    if skips is not None and frames is not None and skips != (frames > 1):
        raise BadInput(
            f"The policy's script plays a game that skips {'frames' if skips else 'no frames'} itself, "
            f"unlike {task.id}. Choose the script's id with --env, or add "
            f"--env-arg frameskip={4 if skips else 1}."
        )


def with_limit(steps: Sequence[Step], limit: int) -> tuple[Step, ...]:
    """A horizon counts the policy's actions, and a script's time limit every step."""
    return tuple(Step(one.name, {**one.args, "limit": limit}) if one.name in STEPS else one for one in steps)


STEPS = {"script_pace": _Paced}
