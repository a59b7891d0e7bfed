"""The work that an executor does to read facts off stored episodes, by replaying them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs import catalogue
from rollscope.envs.facts.keys import key_of, words
from rollscope.envs.facts.naming import REGISTERED, names_for
from rollscope.envs.spec import EnvSpec
from rollscope.policies.protocol import Batch, Streams
from rollscope.recording.replay import ReplayMismatch, replay
from rollscope.rollout.episode import LARGEST_RETURN, Episode
from rollscope.rollout.observations import Observations
from rollscope.rollout.signals import MOST_FOLLOWED, Signals, numbers_in
from rollscope.rollout.spec import RunSpec
from rollscope.stats.series import thin
from rollscope.workers.executor import WorkerContext
from rollscope.workers.playing import play_policy

_MOST_POINTS = 1000
_MOST_TRACES = 400


@dataclass(frozen=True)
class Trace:
    """One number through an episode. A long one is averaged over stretches of steps."""

    key: str
    label: str
    group: str
    steps: list[float]
    values: list[float]
    choices: Sequence[str] = ()
    """For a discrete action, what each value means."""


@dataclass(frozen=True)
class _Script:
    """Acts as stored episodes did."""

    actions: np.ndarray
    """[steps, rows, ...]"""

    def start(self, streams: Streams) -> int:
        return 0

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: int
    ) -> tuple[np.ndarray, int]:
        return self.actions[state], state + 1


def with_facts(context: WorkerContext, spec: RunSpec, episodes: Sequence[Episode]) -> list[Episode]:
    """Only their seeds and facts. They are replayed side by side, as fast as they were played."""
    steps, first = max(one.length for one in episodes), episodes[0].actions
    actions = np.zeros((steps, len(episodes), *first.shape[1:]), first.dtype)
    for row, one in enumerate(episodes):
        actions[: one.length, row] = one.actions
    shape = replace(spec, horizon=steps, width=len(episodes), device="cpu", needs_flag=False)
    again = play_policy(context, shape, _Script(actions), [one.seed for one in episodes])
    for old, new in zip(episodes, again, strict=True):
        if old.digest != new.digest or not np.array_equal(old.rewards, new.rewards):
            raise ReplayMismatch(f"The replay of seed {old.seed} differs from the stored episode.")
    return [Episode(one.seed, facts=one.facts) for one in again]


def follow(context: WorkerContext, spec: EnvSpec, episode: Episode) -> list[Trace]:
    """The episode's named observations, its actions and the numbers in its `info`, step by step."""
    task = catalogue.match(spec.id).task
    with closing(catalogue.make(spec)) as env:
        observations, names = Observations(env.observation_space, 1), names_for(task, env)
        signals = Signals([env], observations, names)
        own = names.at_end if task.id in REGISTERED else None
        series: dict[tuple[str, str], np.ndarray] = {}

        def note(group: str, step: int, numbers: dict[str, float]) -> None:
            for name, value in numbers.items():
                if (key := (group, key_of(name))) not in series and len(series) < _MOST_TRACES:
                    series[key] = np.full(episode.length + 1, np.nan)
                if key in series:
                    series[key][step] = value

        infos: list[object] = []
        for step, _ in enumerate(replay(env, episode, observations, infos.append)):
            signals.catch_up([0])
            if signals.keys:
                values = signals.of(signals.parts)[0, : signals.followed].tolist()
                note("Observations", step, dict(zip(signals.keys, values, strict=False)))
            if own:
                note("Your own facts", step, numbers_in(own(env.unwrapped)))
            if infos:
                note("Info", step, {k: v for k, v in numbers_in(infos.pop()).items() if signals.keeps(k)})
            context.progress(step / episode.length)
        actions = _actions(env.action_space, names.actions, episode.actions)
    traces: dict[str, Trace] = {}
    for (group, key), values in sorted(series.items(), key=lambda item: item[0][0] == "Info"):
        traces.setdefault(key, _trace(key, words(key), group, values))
    return [*traces.values(), *actions]


def _actions(space: Space[object], names: Sequence[str], actions: np.ndarray) -> list[Trace]:
    columns = np.vstack([np.full((1, actions[0].size), np.nan), actions.reshape(len(actions), -1)]).T
    if isinstance(space, spaces.Discrete):
        choices = list(names) if len(names) == space.n and not space.start else []
        return [replace(_trace("action", "action", "Actions", columns[0]), choices=choices)]
    labels = names if len(names) == len(columns) else map(str, range(len(columns)))
    return [
        _trace(f"action[{index}]", f"action: {label}", "Actions", values)
        for index, (label, values) in enumerate(zip(labels, columns[:MOST_FOLLOWED], strict=False))
    ]


def _trace(key: str, label: str, group: str, values: np.ndarray) -> Trace:
    usable = np.flatnonzero(np.abs(values) < LARGEST_RETURN)
    steps, kept = thin(usable, values[usable], _MOST_POINTS)
    return Trace(key, label, group, steps.tolist(), kept.tolist())
