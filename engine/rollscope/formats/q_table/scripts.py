"""How the script beside a table puts observations into bins. It is parsed, and never run."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from rollscope.files.bundle import File, Stated, nearest
from rollscope.files.scripts import Script, last_name
from rollscope.formats.mlp.scripts.acting import is_call
from rollscope.formats.mlp.scripts.classes import UNFOLLOWED
from rollscope.formats.mlp.scripts.guesses import Budget
from rollscope.formats.mlp.scripts.operations import ARITHMETIC
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.signs import Signs
from rollscope.formats.mlp.scripts.stating import stated_around
from rollscope.formats.mlp.scripts.values import NotUnderstood

# By how many more bins than points there are, whether the outer points are cut off, and whether 1 is taken
# from `digitize`'s result.
_RULES = {
    (1, False, False): "digitize_outer",
    (0, False, False): "digitize",
    (0, False, True): "digitize_minus_1",
    (-1, False, True): "floor",
    (-1, True, False): "floor",
}


def stated_by_script(table: PurePosixPath, states: tuple[int, ...], files: Iterable[File]) -> Stated | None:
    """`states` are the table's sizes. The nearest scripts that have its name must agree."""
    with suppress(*UNFOLLOWED):
        project = Project(files, table)
        # A script may fill the numbers in.
        named = list(project.mentioning(table.name)) or project.mentioning(*re.split(r"\d+", table.name))
        naming = {project.files[one]: one for one in named}
        scripts = [naming[file] for file in nearest(naming, table)]
        stated = stated_around(project, scripts, Signs(False, False, False)) if scripts else None
        if not stated or len(states) == 1:
            return stated
        related = project.working_with(scripts, project.files)
        binning = [one for one in related if any(is_call(node, "digitize") for node in one.nodes)]
        if not binning and any(_divides_evenly(node) for one in related for node in one.nodes):
            is_floored = not any(
                is_call(node, "round", "rint", "around") for one in related for node in one.nodes
            )
            return (
                replace(stated, answers={"states": "floor"})
                if is_floored and _has_widths(related)
                else stated
            )
        with suppress(*UNFOLLOWED, ArithmeticError):
            first, *others = (_Binning(one, project.budget).answers(states) for one in binning)
            return replace(stated, answers=first) if all(one == first for one in others) else stated
        return stated
    return None


def _is_bound(node: ast.AST, side: str) -> bool:
    return last_name(node) == side and last_name(getattr(node, "value", node)) == "observation_space"


def _divides_evenly(node: ast.AST) -> bool:
    """As in `(state - space.low) / widths`."""
    match node:
        case ast.BinOp(ast.BinOp(ast.Name(), ast.Sub(), low), ast.Div(), ast.Name() | ast.Attribute()):
            return _is_bound(low, "low")
    return False


def _has_widths(scripts: Iterable[Script]) -> bool:
    """Whether they work out `(space.high - space.low) / sizes`, and not with one size less."""
    for node in (node for script in scripts for node in script.nodes):
        match node:
            case ast.BinOp(ast.BinOp(high, ast.Sub(), low), ast.Div(), ast.Name() | ast.Attribute()) if (
                _is_bound(high, "high") and _is_bound(low, "low")
            ):
                return True
    return False


class _Binning:
    def __init__(self, script: Script, budget: Budget) -> None:
        self._nodes, self._budget = script.nodes, budget
        self._looped: dict[str, ast.expr] = {}
        """The values of a loop's variables, in the round that is being read."""

    def answers(self, states: tuple[int, ...]) -> dict[str, str]:
        calls = [one for one in self._nodes if isinstance(one, ast.Call) and is_call(one, "digitize")]
        lessened = {
            one.left
            for one in self._nodes
            if isinstance(one, ast.BinOp)
            and isinstance(one.op, ast.Sub)
            and getattr(one.right, "value", 0) == 1
        }
        (is_lessened,) = {call in lessened for call in calls}
        rules, bounds = set[str](), list[str]()
        for (points, is_cut), size in zip(self._edges(calls, len(states)), states, strict=True):
            low, high, *count = [*points.args, *(one.value for one in points.keywords if one.arg == "num")]
            if len(count) != 1 or any(one.arg not in ("num", "dtype") for one in points.keywords):
                raise NotUnderstood
            rules.add(_RULES[size - int(self._number(count[0])), is_cut, is_lessened])
            is_of_the_space = [_bound(one) for one in (low, high)] == [
                ("low", len(bounds)),
                ("high", len(bounds)),
            ]
            bounds.append("" if is_of_the_space else f"{self._number(low)}:{self._number(high)}")
        (rule,), (are_own,) = rules, set(map(bool, bounds))
        return {"states": rule, **({"bounds": ",".join(bounds)} if are_own else {})}

    def _edges(self, calls: list[ast.Call], count: int) -> Iterator[tuple[ast.Call, bool]]:
        """For each number of the observation: its `linspace`, and whether that loses its ends."""
        by_place: dict[int | None, ast.expr] = {}
        for call in calls:
            number, edges = call.args
            if ast.dump(by_place.setdefault(self._place(number), edges)) != ast.dump(edges):
                raise NotUnderstood
        if list(by_place) != [None]:
            every: Iterable[ast.expr] = [by_place[place] for place in range(len(by_place))]
        elif isinstance(edges, ast.Subscript) and (listed := getattr(self._value(edges.value), "elts", None)):
            every = listed
        else:
            every = self._in_a_loop(count)
        for one in map(self._value, every):
            is_cut = isinstance(one, ast.Subscript) and ast.unparse(one.slice) == "1:-1"
            points = one.value if isinstance(one, ast.Subscript) and is_cut else one
            if not isinstance(points, ast.Call) or not is_call(points, "linspace"):
                raise NotUnderstood
            yield points, is_cut

    def _place(self, number: ast.expr) -> int | None:
        """Of a number in the observation, unless a loop takes them all in turn."""
        if isinstance(number, ast.Subscript):
            return getattr(number.slice, "value", None) if isinstance(number.slice, ast.Constant) else None
        unpacked = (
            one.targets[0]
            for one in self._nodes
            if isinstance(one, ast.Assign) and isinstance(one.value, ast.Name)
        )
        lists = [list(map(last_name, one.elts)) for one in unpacked if isinstance(one, ast.Tuple)]
        places = {one.index(last_name(number)) for one in lists if last_name(number) in one}
        return places.pop() if len(places) == 1 else None

    def _in_a_loop(self, count: int) -> Iterator[ast.expr]:
        """The one `linspace` that a loop calls, once for each round."""
        cut = {one.value: one for one in self._nodes if isinstance(one, ast.Subscript)}
        ((loop, points),) = (
            (node if isinstance(node, ast.For) else node.generators[0], part)
            for node in self._nodes
            if isinstance(node, ast.For | ast.ListComp)
            for part in self._walk(node)
            if isinstance(part, ast.Call) and is_call(part, "linspace")
        )
        for place in range(count):
            self._bind(loop.target, self._item(loop.iter, place))
            yield cut.get(points, points)

    def _walk(self, node: ast.AST) -> Iterator[ast.AST]:
        self._budget.spend()
        return ast.walk(node)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        self._looped[last_name(target)] = value
        for place, one in enumerate(getattr(target, "elts", ())):
            self._bind(one, self._item(value, place))

    def _item(self, whole: ast.expr, place: int) -> ast.expr:
        match whole := self._value(whole):
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return items[place]
            case ast.Call(args=[_]) if is_call(whole, "range"):
                return ast.Constant(place)
            case ast.Call(args=parts) if is_call(whole, "zip"):
                return ast.Tuple([self._item(one, place) for one in parts])
            case ast.Call(args=[items, *_]) if is_call(whole, "array", "asarray", "list"):
                return self._item(items, place)
        raise NotUnderstood

    def _value(self, node: ast.expr) -> ast.expr:
        """That of a name, if all its assignments are alike."""
        self._budget.spend()
        if isinstance(node, ast.Name) and node.id in self._looped:
            return self._value(self._looped[node.id])
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
            return self._value(self._item(node.value, int(self._number(node.slice))))
        if not isinstance(node, ast.Name | ast.Attribute) or last_name(node) == "pi":
            return node
        # A list of which one entry is set later is not what its assignment shows.
        stored = (
            one for one in self._nodes if isinstance(one, ast.Subscript) and isinstance(one.ctx, ast.Store)
        )
        if any(last_name(one.value) == last_name(node) for one in stored):
            raise NotUnderstood
        (value,) = {
            ast.dump(one.value): one.value
            for one in self._nodes
            if isinstance(one, ast.Assign) and last_name(one.targets[0]) == last_name(node)
        }.values()
        return self._value(value)

    def _number(self, node: ast.expr) -> float:
        match node := self._value(node):
            case ast.Constant(int() | float() as value):
                return float(value)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.BinOp(left, op, right):
                return float(ARITHMETIC[type(op)](self._number(left), self._number(right)))
            case ast.Call(args=[degrees]) if is_call(node, "radians", "deg2rad"):
                return math.radians(self._number(degrees))
        if last_name(node) == "pi":
            return math.pi
        raise NotUnderstood


def _bound(node: ast.expr) -> tuple[str, object] | None:
    match node:
        case ast.Subscript(ast.Attribute(ast.Attribute(attr="observation_space"), side), ast.Constant(place)):
            return side, place
    return None
