"""A program as plain data, and the policy that plays it.

An instruction is an operation's name followed by its operands. Beside JSON's values, an operand may be
`{"constant": i}`, `{"back": n, "at": i}` for a result of this round or an earlier one, `{"first": i}` for
one of the first round, `{"slice": […]}`, or `{"rest": 0}` for an ellipsis. Earlier rounds are how a program
stacks frames and keeps a memory.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Dict, flatten_space

from rollscope.policies.flattening import flattener
from rollscope.policies.programs.operations import DRAWS, OPERATIONS
from rollscope.policies.protocol import Batch, Setup, Streams

Instruction: TypeAlias = list[Any]
MEMORY = 10
"""The most rounds that an instruction looks back."""


@dataclass(frozen=True)
class Program:
    constants: list[Instruction]
    rounds: list[list[Instruction]]
    """One for each of an episode's first decisions. The last repeats. Each ends in `act`."""
    frames: int = 1
    """With several, an observation holds that many along its first axis."""

    def instructions(self) -> Iterator[Instruction]:
        for part in (self.constants, *self.rounds):
            yield from part

    def to_text(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @staticmethod
    def from_text(text: str) -> Program:
        return Program(**json.loads(text))


@dataclass
class _Episode:
    stream: np.random.Generator | None
    observation: Any = None
    results: deque[list[Any]] = field(default_factory=lambda: deque(maxlen=MEMORY + 1))
    """Of each round, the latest first."""
    first: list[Any] = field(default_factory=list)


@dataclass
class _State:
    episodes: dict[int, _Episode]
    round: int = 0


_Getter: TypeAlias = Callable[[_Episode], Any]


class ProgramPolicy:
    """Plays each episode by itself, as the script did, so that no operation needs to know of a batch."""

    def __init__(self, program: Program, given: Mapping[str, Callable[..., Any]], setup: Setup) -> None:
        """`given` are the operations that read the checkpoint, such as `weight`."""
        self._program, self._setup = program, setup
        seen = setup.observation_space
        self._joined = flattener(seen, sort=True) if isinstance(seen, Dict) else None
        seen = flatten_space(Dict(sorted(seen.items()))) if isinstance(seen, Dict) else seen
        spaces = {"observations": seen, "actions": setup.action_space}

        def bound(space: str, side: str) -> np.ndarray:
            values = getattr(spaces[space], "low" if side == "low" else "high")
            return values[0] if space == "observations" and program.frames > 1 else values

        self._operations: dict[str, Callable[..., Any]] = {
            **OPERATIONS,
            "bound": bound,
            "act": np.ravel,
            **given,
        }
        self._constants: list[Any] = []
        with np.errstate(all="ignore"):
            for instruction in program.constants:
                self._constants.append(self._compiled(instruction)(_Episode(None)))
        self._rounds = [list(map(self._compiled, one)) for one in program.rounds]

    def start(self, streams: Streams) -> _State:
        draws = streams.generators if self._setup.stochastic else [None] * len(streams)
        return _State(dict(enumerate(map(_Episode, draws))))

    def only(self, rows: Sequence[int], state: _State) -> _State:
        return _State({row: state.episodes[row] for row in rows}, state.round)

    @np.errstate(all="ignore")
    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: _State
    ) -> tuple[np.ndarray, _State]:
        instructions = self._rounds[min(state.round, len(self._rounds) - 1)]
        actions = np.zeros((len(previous_actions), previous_actions[0].size))
        if isinstance(observations, tuple):
            observations = np.column_stack(observations)
        elif self._joined:
            observations = self._joined(observations)
        for row, episode in state.episodes.items():
            episode.observation, results = np.array(observations[row]), list[Any]()
            episode.results.appendleft(results)
            episode.first = episode.first or results
            for instruction in instructions:
                results.append(instruction(episode))
            actions[row] = results[-1]
        state.round += 1
        return actions.reshape(previous_actions.shape).astype(previous_actions.dtype), state

    def _compiled(self, instruction: Instruction) -> _Getter:
        name, *operands = instruction
        if name == "frame":
            place = operands[0] if self._program.frames > 1 else ()
            return lambda episode: episode.observation[place]
        getters = list(map(self._getter, operands))
        if name in DRAWS:
            return lambda episode: DRAWS[name](episode.stream, *[one(episode) for one in getters])
        operation = self._operations[name]
        return lambda episode: operation(*[one(episode) for one in getters])

    def _getter(self, operand: Any) -> _Getter:
        match operand:
            case list():
                getters = list(map(self._getter, operand))
                return lambda episode: [one(episode) for one in getters]
            case {"back": back, "at": at}:
                return lambda episode: episode.results[back][at]
            case {"first": at}:
                return lambda episode: episode.first[at]
            case {"constant": at}:
                operand = self._constants[at]
            case {"slice": ends}:
                operand = slice(*ends)
            case dict():
                operand = ...
        return partial(_fixed, operand)


def _fixed(value: Any, _: _Episode) -> Any:
    return value
