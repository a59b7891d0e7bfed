"""Turns a suite into the runs that it asks for, or into the mistakes that stand in their way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rollscope.analysis.numbers import counted
from rollscope.checkpoints.card import EnvHint
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.checkpoints.naming import distinguishing_names, fitted, suggest_method
from rollscope.envs.catalogue import task_label
from rollscope.errors import BadInput
from rollscope.store.runs import Run
from rollscope.suites.crossing import Matched, line_to_blame, request_of, tasks_of
from rollscope.suites.judging import Wanted
from rollscope.suites.lines import Line, Mistake
from rollscope.suites.patterns import filled
from rollscope.suites.reading import Suite, SuiteTask
from rollscope.workspace.orders import Order, baseline_requests, on_remembered
from rollscope.workspace.suite_paths import SuitePaths

_MOST_MISTAKES = 10
Plan = Callable[[Order], tuple[Run, Checkpoint]]


@dataclass(frozen=True)
class Planned(Wanted):
    checkpoint: Checkpoint
    """Not read, since a checkpoint that is holds on to its weights."""
    found: Matched
    order: Order


class SuitePlans:
    def __init__(self, suite: Suite, paths: SuitePaths, plan: Plan) -> None:
        self._suite, self._paths, self._plan = suite, paths, plan
        self._mistakes: list[str] = []
        self._planned: list[Planned] = []

    def make(self) -> list[Planned]:
        """All or none, since a table that silently lacks a training run would mislead."""
        suite, matches = self._suite, list[Matched]()
        for entry in suite.checkpoints:
            with self._noting(entry.line):
                matches += self._paths.matches(entry)
            self._require_room(len(matches) * len(suite.worlds))
        self._raise_mistakes()
        trained = [one for one in matches if not one.entry.is_baseline]
        names = distinguishing_names([one.label for one in trained]) if trained else []
        for found, name in zip(trained, names, strict=True):
            with self._noting(found.entry.line, f"{found.label}: "):
                self._plan_checkpoint(found, name)
        self._raise_mistakes()
        self._require_all_used()
        self._require_distinct()
        for found in (one for one in matches if one.entry.is_baseline):
            with self._noting(found.entry.line):
                self._plan_baseline(found)
        self._raise_mistakes()
        return sorted(
            self._planned, key=lambda one: suite.tasks.index(one.task) if one.task in suite.tasks else 0
        )

    @contextmanager
    def _noting(self, line: Line, about: str = "") -> Iterator[None]:
        try:
            with line.blamed(about):
                yield
        except Mistake as mistake:
            self._mistakes.append(str(mistake))
            if len(self._mistakes) >= _MOST_MISTAKES:
                self._mistakes.append("There may be more.")
                self._raise_mistakes()

    def _require_room(self, runs: int) -> None:
        if runs > self._paths.most_runs:
            raise BadInput(
                f"A suite can have {self._paths.most_runs:,} runs here, and this one has more. Split it."
            )

    def _raise_mistakes(self) -> None:
        if self._mistakes:
            raise Mistake("\n".join(self._mistakes))

    def _plan_checkpoint(self, found: Matched, name: str) -> None:
        checkpoint, entry = self._paths.read(found)
        chosen, card = entry.env if entry else None, checkpoint.card
        tasks = tasks_of(found, EnvHint(chosen.id, "") if chosen else card.env, self._suite)
        if not tasks:
            self._paths.left_out.append(found.label)
        name = entry.name if entry and found.label == entry.name else fitted(name, card)
        for task in tasks:
            for world, perturb in self._suite.worlds:
                request = on_remembered(request_of(self._suite, found.entry, task, perturb), chosen)
                request = replace(request, is_whole_task=task is not None)
                is_crossed = len({one.env for one in tasks if one}) > 1
                order = Order(checkpoint, request, name, entry.id if entry else None, crossed=is_crossed)
                self._add(found, order, task, world)

    def _plan_baseline(self, found: Matched) -> None:
        """With the episodes, horizon and arguments of the checkpoints, so that the two can be ranked."""
        checkpoint, _ = self._paths.read(found)
        trained = [one for one in self._planned if not one.found.entry.is_baseline]
        for task in tasks_of(found, None, self._suite):
            for world, perturb in self._suite.worlds:
                peers = [one for one in trained if one.perturb == perturb and task in (None, one.task)]
                requests = baseline_requests([one.order for one in peers], [one.run for one in peers])
                for request in requests or [request_of(self._suite, found.entry, task, perturb)]:
                    if request.env is None:
                        raise BadInput(
                            "A baseline has no environment of its own. Add a line "
                            "such as `tasks: CartPole-v1`."
                        )
                    self._add(found, Order(checkpoint, request, found.label), task, world)

    def _add(self, found: Matched, order: Order, task: SuiteTask | None, world: Line | None) -> None:
        self._require_room(len(self._planned) + 1)
        line, where = line_to_blame(found.entry, task, world)
        with line.blamed(f"{found.label}{where}: "):
            run, checkpoint = self._plan(order)
        method = filled(found.entry.method, found.parts) or suggest_method(run.name, run.spec.env.id)
        run = replace(run, method=method, training_seed=found.training_seed)
        unread = replace(checkpoint)
        self._planned.append(
            Planned(run, task, order.request.perturb, unread, found, replace(order, subject=unread))
        )

    def _require_all_used(self) -> None:
        trained = [entry for entry in self._suite.checkpoints if not entry.is_baseline]
        for entry in trained:
            if not any(one.found.entry is entry for one in self._planned):
                raise entry.line.mistake(
                    "Its checkpoints were trained on none of the suite's tasks. Add their task or, to play "
                    "them on the others, add the line `tasks: all` to this entry."
                )
        for task in self._suite.tasks if trained else ():
            if not any(one.task is task for one in self._planned):
                raise task.line.mistake(
                    f"No checkpoint is for {task.name}. Remove it or, to play those of other tasks there, "
                    "add the line `tasks: all` to their entry."
                )

    def _require_distinct(self) -> None:
        """The snapshots of one training run must not pass for several runs, which would narrow intervals."""
        cells: dict[tuple[str, str, int], list[Planned]] = {}
        for one in self._planned:
            cells.setdefault((one.run.method, task_label(one.run.spec.env), one.run.spec.horizon), []).append(
                one
            )
        for (method, task, _), members in cells.items():
            _require_training_runs(members, f"{method} on {task}")


def _require_training_runs(members: Sequence[Planned], cell: str) -> None:
    seen: dict[object, Planned] = {}
    for one in members:
        found = one.found
        marks: object = [
            str(mark) for mark in (found.training_seed, found.parts.get("run")) if mark is not None
        ]
        if found.training_seed is None and "run" not in found.parts:
            # One that its author listed by itself is meant.
            marks = None if found.entry.pattern.is_wild else found.location
        other = seen.setdefault((repr(marks), one.run.success), one)
        if other is one:
            continue
        if other.found.location == found.location:
            raise found.entry.line.mistake(
                f"{found.label} would count twice for {cell}. Name it once, or give it another method here."
            )
        if found.training_seed is not None or "run" in found.parts:
            mark = found.parts["run"] if found.training_seed is None else f"seed {found.training_seed}"
            raise found.entry.line.mistake(
                f"{other.found.label} and {found.label} are both {mark} of {cell}. "
                "Narrow the path to one checkpoint of each training run, or put what differs into "
                "the method."
            )
        raise found.entry.line.mistake(
            f"{other.found.label} and {found.label} are both {cell}. If they are two training runs, "
            "mark what differs as {seed} or {run}. If not, narrow the path to one checkpoint of each run."
        )


def left_out_remark(labels: Sequence[str]) -> list[str]:
    names = ", ".join(labels[:3]) + f" and {len(labels) - 3:,} more" * (len(labels) > 3)
    remark = f"Left out {counted(len(labels), 'checkpoint')} whose task or seed does not fit: {names}."
    return [remark] if labels else []
