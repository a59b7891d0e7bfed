"""What the program of a loop does, as far as that tells it from other loops."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from rollscope.files.bundle import Played
from rollscope.formats.mlp.loops.episodes import DECISIONS
from rollscope.formats.mlp.loops.values import LAYERS
from rollscope.policies.programs.operations import NORMALISED
from rollscope.policies.programs.program import Instruction, Program

_BOUND = "bound"
_KEEPING_A_BOUND = ("item", "cast", "reshape", "array", "negative")


def squashes(played: Played) -> bool:
    instructions = reversed(Program.from_text(played.program).rounds[-1])
    ending = takewhile(lambda one: one[0] not in ("linear", "dot", "network"), instructions)
    return any(one[0] == "activation" and one[2] == "tanh" for one in ending)


def scales(played: Played) -> bool:
    """Whether it computes with an observation before its first layer."""
    names = [one[0] for one in Program.from_text(played.program).rounds[-1]]
    before = list(takewhile(lambda name: name not in LAYERS, names))
    return before != names and not {"add", "subtract", "multiply", "true_divide"}.isdisjoint(before)


def sees_the_start(played: Played) -> bool:
    return any(one[0] == "frame" for one in Program.from_text(played.program).rounds[0])


def takes_statistics(played: Played) -> bool:
    """Which those are, and what they mean, is read from their names, so a trial must confirm it."""
    return any(one[0] == NORMALISED for one in Program.from_text(played.program).rounds[-1])


def shifts(played: Played, is_loaded: bool) -> bool:
    """Whether it subtracts a mean: the file's, or a row of numbers in a script that loads this very file."""
    program = Program.from_text(played.program)
    is_saved = any(one[0] == "weight" for one in _subtracted(program))
    return is_saved or (is_loaded and bool(subtracted_rows(program)))


def subtracted_rows(program: Program) -> list[Any]:
    """Those that the script itself gives."""
    return [one[1] for one in _subtracted(program) if one[0] == "array" and isinstance(one[1], list)]


def _subtracted(program: Program) -> list[Instruction]:
    return [origin(program, one[2]) for one in program.rounds[-1] if one[0] == "subtract"]


def origin(program: Program, operand: Any) -> Instruction:
    """The weight or the bound from which a constant is made, by way of its first operands."""
    one: Instruction = [""]
    while isinstance(operand, dict) and "constant" in operand:
        one = program.constants[operand["constant"]]
        operand = one[1]
    return one


def only_retypes(name: str, operands: Sequence[Any]) -> bool:
    """Whether an instruction leaves its numbers as they are, unless actions are sampled."""
    return name in ("reshape", "array", "normal") or (
        name == "cast" and operands[1] in ("float32", "float64")
    )


def only_converts(name: str, operands: Sequence[Any]) -> bool:
    """Whether an instruction leaves the likeliest action as it is."""
    return (
        only_retypes(name, operands)
        or name in ("softmax", "log")
        or (name == "cast" and operands[1] == "int64")
    )


def essence(played: Played) -> object:
    """Equal for loops that differ only in how they convert arrays, in sampling, or in a needless clip."""
    program = Program.from_text(played.program)
    constants: list[int] = []
    rounds: list[list[int]] = []
    reaches: dict[int, float | str | None] = {}
    """How far from zero what is squashed can lie."""

    def described(operand: Any) -> Any:
        match operand:
            case {"constant": at}:
                return constants[at]
            case {"back": back, "at": at}:
                return rounds[-1 - back][at]
            case {"first": at}:
                return rounds[0][at]
            case list():
                return tuple(map(described, operand))
        return repr(operand)

    def digest(name: str, *operands: Any, is_last: bool = False) -> int:
        if only_converts(name, operands):
            return described(operands[0])
        if name == "choose" or (name == "reduce" and operands[1] == "argmax"):
            return hash(("argmax", described(operands[0])))
        first, *rest = described(list(operands))
        if name in ("maximum", "minimum") and (reach := reaches.get(first)):
            size = _size(program, operands[1])
            if size == reach or (size == _BOUND and is_last):
                return first
        own = hash((name, first, *rest, len(rounds) * (name == "frame")))
        if name == "activation" and operands[1] == "tanh":
            reaches[own] = 1
        elif name == "multiply" and 1 in (ends := [reaches.get(first), reaches.get(rest[0])]):
            if (factor := operands[1 - ends.index(1)]) == 1:
                return described(operands[ends.index(1)])
            reaches[own] = _size(program, factor)
        elif name == "item":
            reaches[own] = reaches.get(first)
        return own

    for instruction in program.constants:
        constants.append(digest(*instruction))
    for number in range(DECISIONS):
        rounds.append([])
        instructions = program.rounds[min(number, len(program.rounds) - 1)]
        ending = len(instructions) - len(list(takewhile(_only_clips, reversed(instructions))))
        for at, instruction in enumerate(instructions):
            rounds[-1].append(digest(*instruction, is_last=at >= ending))
    return repr(([one[-1] for one in rounds], played.pace, played.env_args, played.views))


def _only_clips(instruction: Instruction) -> bool:
    name, *operands = instruction
    return only_retypes(name, operands) or name in ("maximum", "minimum", "item", "act")


def _size(program: Program, operand: Any) -> float | str | None:
    """Of a number, or of one of the actions' bounds."""
    while isinstance(operand, dict) and "constant" in operand:
        name, operand, *_ = program.constants[operand["constant"]]
        if name not in _KEEPING_A_BOUND:
            return _BOUND if (name, operand) == ("bound", "actions") else None
    return abs(operand) if isinstance(operand, int | float) else None
