"""Folds the decisions that were followed into a program whose last round repeats for ever."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rollscope.envs.spaces import Layout
from rollscope.formats.mlp.loops.episodes import DECISIONS, Episode
from rollscope.formats.mlp.loops.games import Game
from rollscope.formats.mlp.loops.values import Node, nodes_in, unconverted
from rollscope.policies.programs.operations import CENTRED, NORMALISED
from rollscope.policies.programs.program import MEMORY, Instruction, Program

_MOST_INSTRUCTIONS = 4000


@dataclass(frozen=True)
class Folded:
    program: Program
    pace: dict[str, Any]
    """The arguments of the preprocessing step `script_pace`, without those that have their defaults."""
    weights: list[Node]


class Unsteady(Exception):
    """The decisions do not come to be all alike."""


def fold(episode: Episode) -> Folded | None:
    actions, (opening, *moves) = episode.actions[:DECISIONS], episode.moves[:DECISIONS]
    live = _needed(actions)
    by_round: dict[int, list[Node]] = {number: [] for number in range(-1, DECISIONS)}
    for node in live:
        by_round[node.round].append(node)
    # What the last rounds keep for later ones was not seen.
    seen = range(DECISIONS - MEMORY)
    first = sorted({node.operands[0] for node in by_round[0] if node.name == "frame"})
    shown = sorted({node.operands[0] for node in live if node.name == "frame" and node.round > 0})
    # Several comparisons may share one draw, as when a script walks along its chances.
    draws_twice = sum(node.name == "uniform" for node in by_round[0]) > 1
    if not shown or draws_twice or _accumulates(by_round):
        return None
    if any(_is_table_of_other_states(node, episode.game.observations) for node in by_round[0]):
        episode.misfits = True
        return None
    kept = _goals_of_the_start(by_round[0], episode.game)
    late = [_outline(by_round[number], kept) for number in range(len(seen) - 1, DECISIONS)]
    # An action that an earlier round computed, as when one is kept for a while.
    lags = {number - actions[number].round for number in range(len(seen) - 1, DECISIONS)}
    if len(lags) > 1 or any(one != moves[0] for one in moves) or not all(one <= late[0] for one in late):
        raise Unsteady
    places = {node: at for nodes in by_round.values() for at, node in enumerate(nodes)}

    def written(node: Node) -> Instruction:
        if node.name == "frame":
            return ["frame", (shown if node.round else first).index(node.operands[0])]
        operands = node.operands[:1] if node.name == "weight" else node.operands
        return [node.name, *_operand(operands, node.round, places, kept)]

    try:
        rounds = [
            [*map(written, by_round[number]), ["act", _operand(actions[number], number, places, kept)]]
            for number in range(DECISIONS)
        ][: len(seen)]
    except ValueError:
        raise Unsteady from None
    steady = next(number for number in seen if all(one == rounds[-1] for one in rounds[number:]))
    if steady > len(seen) - 3:
        raise Unsteady
    if sum(map(len, rounds[: steady + 1])) + len(by_round[-1]) > _MOST_INSTRUCTIONS:
        return None
    frames = max(len(first), len(shown))
    if frames > 1 and episode.game.observations.parts:
        return None
    # With statistics in front of it, a program sees nothing else.
    if any(node.name == CENTRED for node in live) and (
        frames > 1 or any(node.name == "frame" for node in _needed(actions, NORMALISED))
    ):
        return None
    pace = {
        "opening": opening,
        "moves": moves[0],
        "first": (first + [len(opening)] * frames)[:frames],
        "shown": (shown + shown[-1:] * frames)[:frames],
        "each_life": episode.each_life and any(isinstance(one, int) and one for one in opening),
    }
    usual = {"opening": [], "moves": [None], "first": [0], "shown": [0], "each_life": False}
    return Folded(
        Program(list(map(written, by_round[-1])), rounds[: steady + 1], frames),
        {key: value for key, value in pace.items() if value != usual[key]},
        [node for node in live if node.name == "weight"],
    )


def _is_table_of_other_states(node: Node, observations: Layout) -> bool:
    """As that of a larger lake is, in which the smaller one's states can be looked up too."""
    if node.name != "item" or observations.kind != "discrete":
        return False
    table, (state, *_) = node.operands
    state = unconverted(state)
    is_looked_up = table.name == "weight" and isinstance(state, Node) and state.name == "frame"
    return is_looked_up and len(table.sample) != observations.width


def _goals_of_the_start(nodes: list[Node], game: Game) -> set[Node]:
    """Those made of the first goal alone, which scripts keep. Anything else may only be kept for a while."""
    if not game.has_goals:
        return set()
    goal, _ = game.parts["desired_goal"]
    found = set[Node]()
    for node in nodes:
        sources = [one for one in nodes_in(node.operands) if one.round >= 0]
        is_goal = node.name == "item" and node.operands[1] == (goal,)
        if (is_goal and sources[0].name == "frame") or (sources and found.issuperset(sources)):
            found.add(node)
    return found


def _needed(ends: Iterable[Node], last: str = "") -> list[Node]:
    """In the order in which they were made, and no further back than any that is named `last`."""
    found, waiting = set[Node](), list(ends)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += nodes_in(node.operands) if node.name != last else ()
    return sorted(found, key=lambda node: node.serial)


def _outline(nodes: list[Node], kept: set[Node]) -> set[int]:
    """What a round computes, wherever in the episode it lies."""
    digests: dict[Node, int] = {}

    def described(operand: Any, number: int) -> Any:
        if isinstance(operand, tuple):
            return tuple(described(one, number) for one in operand)
        if not isinstance(operand, Node):
            return repr(operand)
        if operand.round < 0 or operand in kept:
            return operand
        return digests.get(operand, (number - operand.round, operand.name))

    for node in nodes:
        digests[node] = hash((node.name, described(node.operands, node.round)))
    return set(digests.values())


def _accumulates(by_round: dict[int, list[Node]]) -> bool:
    """As running statistics do. Training carried those from episode to episode, and they were not saved."""
    earlier, later = (max((one.depth for one in by_round[at]), default=0) for at in (MEMORY + 1, MEMORY + 3))
    return later > earlier


def _operand(operand: Any, number: int, places: dict[Node, int], kept: set[Node]) -> Any:
    if isinstance(operand, tuple):
        return [_operand(one, number, places, kept) for one in operand]
    if isinstance(operand, slice):
        return {"slice": [operand.start, operand.stop, operand.step]}
    if not isinstance(operand, Node):
        return {"rest": 0} if operand is ... else operand
    if operand.round < 0:
        return {"constant": places[operand]}
    if number and operand in kept:
        return {"first": places[operand]}
    if number - operand.round > MEMORY:
        raise ValueError
    return {"back": number - operand.round, "at": places[operand]}
