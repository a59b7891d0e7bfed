"""Goes through a script's statements, and through both branches where a condition is unknown."""

from __future__ import annotations

import ast
import builtins
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, repeat
from typing import Any

from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.assignments import Assignments
from rollscope.formats.mlp.loops.episodes import DECISIONS, Finished, Loop, Restarts
from rollscope.formats.mlp.loops.journal import MISSING, Changes
from rollscope.formats.mlp.loops.values import (
    FAULTS,
    OBSERVED,
    RANDOM,
    STEERED,
    UNKNOWN,
    VARIED,
    Array,
    Class,
    Counter,
    Library,
    Names,
    Rounds,
    Scope,
    Unknown,
    defines,
    unknown,
)

_MOST_IDLE_ROUNDS = 3
"""Of a loop without a known end that steps no environment."""
_MOST_KNOWN_ROUNDS = 300
_MOST_DRAWN_ROUNDS = 16
"""Of a loop in a function that paints a window. All that a longer one changes is unknown."""
_MOST_IDLE_WORK = 30_000
"""Of a loop that counts and steps no environment, as one over batches does."""


class Leaves(Exception):
    """A `return`, a `break`, a `continue` or a `raise`."""

    def __init__(self, how: type[ast.stmt], value: Any = None) -> None:
        self.how, self.value = how, value


@dataclass
class _Exit:
    """One that is taken under an unknown condition. What follows it is followed as if it were not."""

    condition: Any
    leaving: Leaves
    changes: Changes
    mark: int
    steps: int


@dataclass
class _Branch:
    changes: Changes
    value: Any = None
    leaving: Leaves | None = None
    exits: list[_Exit] = field(default_factory=list)


class Statements(Assignments):
    stepping: frozenset[str]
    """The names of the functions that may step an environment."""
    networks: dict[str, bool]
    """The classes with layers, each with whether the file's layers have its names."""
    is_drawing = False
    """Whether the innermost function paints a window."""
    _exits: list[_Exit]
    _finished: set[ast.AST]

    @abstractmethod
    def define(self, node: ast.stmt, scope: Scope) -> None:
        """For an import, a function or a class."""

    def block(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        for node in body:
            self.budget.spend()
            try:
                self._statement(node, scope)
            except FAULTS:
                self._forget(node, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Assign():
                self._assign_all(node, scope)
            case ast.Expr(ast.Call(ast.Name("exec"), [text, *namespaces])):
                self._follow_text(self.value(text, scope), scope.module if namespaces else scope)
            case ast.Expr():
                self.value(node.value, scope)
            case ast.If():
                self._branch(node, scope)
            case ast.Return():
                raise Leaves(ast.Return, node.value and self.value(node.value, scope))
            case ast.AugAssign():
                self._update(node, scope)
            case ast.For() | ast.While():
                self._loop(node, scope)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.value(node.value, scope), scope)
            case ast.With():
                self._within(node.items, node.body, scope)
            case ast.Try():
                self._attempt(node, scope)
            case ast.Raise():
                raise Leaves(ast.Raise, self._kinds_raised(node, scope))
            case ast.Break() | ast.Continue():
                raise Leaves(type(node))
            case ast.Global() | ast.Nonlocal():
                for name in node.names:
                    holder = scope
                    while holder.outer and (
                        holder is scope or isinstance(node, ast.Global) or name not in holder.names
                    ):
                        holder = holder.outer
                    scope.shared[name] = holder
            case ast.Delete():
                for target in node.targets:
                    self._delete(target, scope)
            case ast.FunctionDef() | ast.ClassDef() | ast.Import() | ast.ImportFrom():
                self.define(node, scope)
            case ast.Pass() | ast.Assert():
                pass
            case _:
                self._forget(node, scope)

    def _follow_text(self, text: Any, scope: Scope) -> None:
        """For `exec`, with which scripts set their hyperparameters. It cannot set a function's variables."""
        if isinstance(text, str) and (tree := Script(text).tree):
            self.block(tree.body, Scope(scope.script, Names(), scope) if scope.outer else scope)
        else:
            self.journal.spoil(scope.module.names)

    def _kinds_raised(self, node: ast.Raise, scope: Scope) -> frozenset[str]:
        """The names of the error's class and of those above it, as far as they are known."""
        error = node.exc and self.value(getattr(node.exc, "func", node.exc), scope)
        own = error.lineage if isinstance(error, Class) else []
        bases = [error, *(base for one in own for base in one.bases)]
        names = {one.name.rpartition(".")[2] for one in (*own, *bases) if isinstance(one, Class | Library)}
        above = (kind for name in names for kind in getattr(getattr(builtins, name, None), "__mro__", ()))
        return frozenset({"Exception", *names, *(one.__name__ for one in above)})

    def _within(self, items: list[ast.withitem], body: list[ast.stmt], scope: Scope) -> None:
        if not items:
            self.block(body, scope)
            return
        value = manager = self.value(items[0].context_expr, scope)
        if is_own := defines(manager, "__enter__"):
            value = self.send(manager, "__enter__")
        if items[0].optional_vars:
            self.assign(items[0].optional_vars, value, scope)
        leave = partial(self.send, manager, "__exit__", None, None, None) if is_own else lambda: None
        try:
            self._within(items[1:], body, scope)
        except Leaves:
            leave()
            raise
        leave()

    def _forget(self, node: ast.stmt, scope: Scope) -> None:
        """All that a statement which is not followed may set."""
        for one in ast.walk(node):
            self.budget.spend()
            if isinstance(one, ast.Return):
                self._exits.append(_Exit(UNKNOWN, Leaves(ast.Return, UNKNOWN), {}, len(self.journal), -1))
            elif isinstance(one, ast.Name | ast.Attribute | ast.Subscript) and isinstance(one.ctx, ast.Store):
                self.assign(one, UNKNOWN, scope)

    def forget_call(self, node: ast.stmt, scope: Scope) -> None:
        """All that a function which is not followed may set."""
        with self._own_exits(ast.Return):
            for one in ast.walk(node):
                if isinstance(one, ast.Global | ast.Nonlocal):
                    self._statement(one, scope)
            self._forget(node, scope)

    def _attempt(self, node: ast.Try, scope: Scope) -> None:
        body = partial(self.block, [*node.body, *node.orelse], scope)
        try:
            if self.episodes.are_under_way and syntax.falls_back(node) and not self._may_play([node]):
                self.both(VARIED, body, partial(self.block, node.handlers[0].body, scope))
            else:
                body()
        except Leaves as leaving:
            if leaving.how is not ast.Raise or not (handler := syntax.handler_of(node, leaving.value)):
                self.block(node.finalbody, scope)
                raise
            self.block(handler.body, scope)
        self.block(node.finalbody, scope)

    def _branch(self, node: ast.If, scope: Scope) -> None:
        tested = self.truth(self.value(node.test, scope))
        truth = self.meant(node, tested)
        first, second = (partial(self.block, one, scope) for one in (node.body, node.orelse))
        if not self.episodes.are_under_way and "__name__" not in ast.dump(node.test):
            plays = [self._may_play(one) for one in (node.body, node.orelse)]
            if isinstance(truth, bool) and plays[truth]:
                # Another mode of the script, such as one that only tests.
                with self.episodes.doubting(is_forced=True):
                    self._aside(second if truth else first)
        if isinstance(node.test, ast.Name | ast.Attribute) and isinstance(tested, Unknown):
            second = partial(self._denied, node.test, node.orelse, scope)
        if isinstance(truth, bool):
            (first if truth else second)()
        elif node not in self._finished:
            before = self.episodes.count
            self.both(truth, first, second)
            # Such as an evaluation every so many steps, which need not be followed at each.
            if self.episodes.count > before and self.episodes.are_under_way:
                self._finished.add(node)

    def _denied(self, flag: ast.expr, body: list[ast.stmt], scope: Scope) -> None:
        """Where the other branch ends the episode, a flag such as `done` is known from here on."""
        self.assign(flag, False, scope)
        self.block(body, scope)

    def meant(self, node: ast.If | ast.IfExp, truth: Any) -> Any:
        # A known comparison with a text is a switch between tasks or algorithms, and no roll of the dice.
        is_switch = isinstance(truth, bool) and syntax.has_text(node.test)
        greedy, marks = syntax.greedy_branch(node), unknown(truth).marks
        # Exploration is blind. A draw that the observations steer is part of the policy.
        if OBSERVED in marks and (greedy is not None or RANDOM in marks):
            return Unknown(frozenset([STEERED]))
        if greedy is not None and not is_switch:
            return greedy
        blocks = syntax.branches(node)
        # A wrapper's `reset` may only step on, as it does after a lost life.
        if isinstance(truth, Unknown) and self.episodes.have_stepped and syntax.restarts(blocks[0]):
            self.episodes.pass_over(truth)
            return False
        loading = list(map(syntax.loads, blocks))
        # Such as `if resume`.
        is_open = not (
            self.episodes.are_under_way or (isinstance(truth, bool) and self.episodes.have_weights)
        )
        if loading[0] != loading[1] and is_open and not any(map(self._may_play, blocks)):
            return loading[0]
        # A switch between networks may have been set otherwise for this file.
        first, second = (
            {self.networks[one] for one in names & self.networks.keys()}
            for names in syntax.names_by_branch(node)
        )
        return True in first if first and second and (True in first) != (True in second) else truth

    def _may_play(self, block: Sequence[ast.AST]) -> bool:
        return any(syntax.steps(one) or not self.stepping.isdisjoint(syntax.called_in(one)) for one in block)

    def _aside(self, follow: Callable[[], Any]) -> _Branch:
        """Follows it, and undoes what it did."""
        mark, outer, self._exits = len(self.journal), self._exits, []
        branch = _Branch({}, exits=self._exits)
        try:
            branch.value = follow()
        except Leaves as leaving:
            branch.leaving = leaving
        except Restarts:
            branch.leaving = Leaves(ast.Raise)
        finally:
            self._exits = outer
        branch.changes = self.journal.undo(mark)
        return branch

    def both(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        with self.episodes.doubting():
            a, b = self._aside(first), self._aside(second)
        mark, steps = len(self.journal), self.episodes.steps
        # The conditions of exits within a branch would have to be joined with this one.
        self._exits += [
            _Exit(unknown(one.condition), one.leaving, {}, mark, steps) for one in a.exits + b.exits
        ]
        hows = [one.leaving and one.leaving.how for one in (a, b)]
        if hows[0] is hows[1]:
            self.journal.join(condition, a.changes, b.changes)
            if a.leaving and b.leaving:
                raise Leaves(a.leaving.how, self.journal.either(condition, a.leaving.value, b.leaving.value))
            return self.journal.either(condition, a.value, b.value)
        if not a.leaving or (b.leaving and hows[1] in (ast.Raise, ast.Break)):
            a, b, condition = b, a, self._unary(ast.Not(), condition)
        assert a.leaving
        self.episodes.pass_over(condition)
        if a.leaving.how is not ast.Raise:
            self._exits.append(_Exit(condition, a.leaving, a.changes, mark, steps))
        self.journal.redo(b.changes)
        if b.leaving:
            raise b.leaving
        return b.value

    @contextmanager
    def _own_exits(self, *hows: type[ast.stmt]) -> Iterator[list[_Exit]]:
        """Gathers the exits of these kinds, and passes the others on."""
        outer, self._exits, own = self._exits, [], list[_Exit]()
        try:
            yield own
        finally:
            own += [one for one in self._exits if one.leaving.how in hows]
            self._exits = outer + [one for one in self._exits if one.leaving.how not in hows]

    def _rejoin(self, exits: list[_Exit], result: Any) -> Any:
        """An exit before a later step only ends the episode early, so it is not taken."""
        for one in reversed(exits):
            if one.steps in (self.episodes.steps, -1):
                self.journal.join(one.condition, one.changes, self.journal.undo(one.mark))
                result = self.journal.either(one.condition, one.leaving.value, result)
        return result

    def body(self, statements: Sequence[ast.stmt], scope: Scope) -> Any:
        """Of a function. Gives what it returns."""
        result, was_short, self._is_short = None, self._is_short, False
        with self._own_exits(ast.Return) as exits:
            try:
                self.block(statements, scope)
            except Leaves as leaving:
                if leaving.how is not ast.Return:
                    raise
                result = leaving.value
            finally:
                self._is_short = was_short
        return self._rejoin(exits, result)

    def _loop(self, node: ast.For | ast.While, scope: Scope) -> None:
        mark, steps, was_short = len(self.journal), self.episodes.steps, self._is_short
        try:
            with self._own_exits(ast.Break) as exits, self.episodes.looping(node) as loop:
                is_whole = self._rounds(loop, scope)
        except Finished as finished:
            if finished.loop is not loop:
                raise
            self.journal.undo(mark)
            self._exits = [one for one in self._exits if one.mark <= mark]
            return
        finally:
            self._is_short = was_short
        if any(steps < one.steps <= self.episodes.steps for one in (*exits, *self._exits)):
            self.episodes.expect_end()
        if self.episodes.steps == steps and is_whole:
            self._rejoin(exits, None)
        elif self.episodes.steps == steps:
            self.journal.spoil_since(mark)

    def _rounds(self, loop: Loop, scope: Scope) -> bool:
        """Whether all of them were followed."""
        node = loop.node
        values, is_known = self._values(node, scope)
        idle, is_listed = 0, isinstance(values, list)
        plays = self._may_play([node])
        is_short = (is_listed or isinstance(node, ast.While)) and not plays
        is_listed = is_listed and not (plays and len(values) > DECISIONS)
        counts = not is_listed or all(map(_is_count, values))
        loop.compares = plays and not counts and not self.episodes.have_stepped
        start, first_step = self.budget.spent, self.episodes.steps
        for value in values:
            is_idle = counts and not plays and self.episodes.steps == first_step
            if is_idle and self.budget.spent - start > _MOST_IDLE_WORK:
                self._forget(node, scope)
                return False
            if isinstance(node, ast.For):
                self.assign(node.target, value, scope)
            elif (truth := self.truth(self.value(node.test, scope))) is False:
                break
            elif isinstance(truth, Array) and syntax.only_restarts(node):
                # The script resets until it likes the start, and here each seed has its own.
                break
            elif truth is not True:
                is_known = False
                self.episodes.pass_over(truth)
            steps, count_before, self._is_short = self.episodes.steps, self.episodes.count, is_short
            if not self._round(node.body, scope):
                return is_known
            # A round of a menu may play a whole episode, and the next would only play it again.
            idle = 0 if self.episodes.steps > steps and self.episodes.count == count_before else idle + 1
            is_open = not is_known or plays or (not is_listed and bool(self._exits))
            if not is_listed and idle > (_MOST_IDLE_ROUNDS if is_open else _MOST_KNOWN_ROUNDS):
                return False
        self.block(node.orelse, scope)
        return is_known

    def _round(self, body: list[ast.stmt], scope: Scope) -> bool:
        """Whether the loop goes on."""
        goes_on = True
        with self._own_exits(ast.Continue) as exits:
            try:
                self.block(body, scope)
            except Leaves as leaving:
                if leaving.how not in (ast.Break, ast.Continue):
                    raise
                goes_on = leaving.how is ast.Continue
        self._rejoin(exits, None)
        return goes_on

    def _values(self, node: ast.For | ast.While, scope: Scope) -> tuple[Any, bool]:
        """With whether they are known."""
        if isinstance(node, ast.While):
            return repeat(MISSING), True
        over = self.value(node.iter, scope)
        if isinstance(over, Rounds) and over.counts:
            return self.episodes.idling(over.counts), False
        if isinstance(over, Rounds) and isinstance(over.start, int):
            return map(Counter, count(over.start)), False
        try:
            values = self.items(over)
        except FAULTS:
            return repeat(UNKNOWN), False
        if isinstance(over, list) and syntax.changes_what_it_goes_through(node):
            return repeat(UNKNOWN), False
        is_long = len(values) > DECISIONS and self._may_play([node])
        if self.is_drawing and len(values) > _MOST_DRAWN_ROUNDS and not is_long:
            return repeat(UNKNOWN), False
        return [_counting(one, values[0], values[-1]) for one in values] if is_long else values, True


def _is_count(value: Any) -> bool:
    """As episodes and their seeds are."""
    return all(map(_is_count, value)) if isinstance(value, tuple) else isinstance(value, int | Array)


def _counting(value: Any, first: Any, last: Any) -> Any:
    """For one of a loop's many values, of which only the first are seen."""
    if isinstance(value, tuple):
        return tuple(map(_counting, value, first, last))
    if type(value) is int and first <= last:
        return Counter(value)
    return VARIED if isinstance(value, int | float | Array) else value
