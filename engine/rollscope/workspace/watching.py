"""Follows a training run's folder, and hands over each new checkpoint once it is completely written."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.arguments.choosing import Makers
from rollscope.checkpoints.checkpoint import Checkpoint, Findings, find
from rollscope.checkpoints.permission import NO_CODE, Code, Function
from rollscope.envs import catalogue
from rollscope.envs.success import SuccessRule
from rollscope.errors import BadInput
from rollscope.files.archives import storable
from rollscope.files.bundle import bundle_of, walk
from rollscope.jobs.planning import Request
from rollscope.store.runs import WATCHING, Batch, Run, Skipped
from rollscope.workspace.handover import Handover
from rollscope.workspace.orders import Order
from rollscope.workspace.own_code import first_formats, makers_around, series_by_function, with_arguments
from rollscope.workspace.retraining import are_all_gone, overwritten
from rollscope.workspace.sweeps import found_on_disk, points_of, thinned
from rollscope.workspace.workspace import Workspace

# Logs grow for as long as training runs, so nothing waits for them to settle.
_LOG_SUFFIXES = (".csv", ".json", ".txt", ".log", ".out", ".mp4", ".wandb")
# A folder that is never quiet is read anyway after this many looks, without the files that are changing.
_MOST_RESTLESS_LOOKS = 10

_Stamps = dict[Path, tuple[int, int]]


def _is_log(path: Path) -> bool:
    return path.suffix.lower() in _LOG_SUFFIXES or "tfevents" in path.name


def watch_key(folder: Path, request: Request, answers: Mapping[str, str], code: Code = NO_CODE) -> str:
    """It is stored, so a field that a request gains later counts only where it is set."""
    first = ("env", "env_args", "episodes", "seed", "horizon", "success", "stochastic", "device", "gate")
    fields = (f"{key}={value!r}" for key, value in vars(request).items() if key in first or value)
    text = f"({folder!r}, Request({', '.join(fields)}), {sorted(answers.items())})"
    return hashlib.sha256((text + (code.function.format if code.function else "")).encode()).hexdigest()


class Watcher:
    def __init__(
        self,
        workspace: Workspace,
        folder: Path,
        request: Request,
        answers: Mapping[str, str],
        every: int | None,
        code: Code = NO_CODE,
        may_appear: bool = False,
    ) -> None:
        """With `may_appear`, training has perhaps not made the folder yet."""
        if not folder.is_dir() and (folder.exists() or not may_appear):
            raise BadInput(f"{folder} is not a folder. Give the folder that training saves checkpoints in.")
        # Waiting would never mend these.
        if request.until:
            raise BadInput(
                "A watch plays each checkpoint as it arrives, so it cannot play them side by side until "
                "decided. Leave out --until, or sweep the folder when training has ended."
            )
        if request.env is not None:
            catalogue.match(request.env)
        if request.success is not None:
            SuccessRule.parse(request.success)
        self._workspace, self._folder = workspace, Path(os.path.normpath(folder.absolute()))
        self._request, self._answers, self._every, self._code = request, answers, every, code
        self._seen: _Stamps = {}
        self._read: _Stamps | None = None
        self._restless = 0
        self._looked = self._changed = time.monotonic()
        self.handover = Handover(self._folder)
        self.is_up_to_date = False
        """Whether the last look left no file for the next."""
        self.problems: list[str] = []
        """Why checkpoints were passed over at the last reading. Each is tried again at the next."""
        self._key = watch_key(self._folder.resolve(), request, answers, code)
        self.batch = ""
        self._find_batch()
        if are_all_gone(workspace.results.runs(self.batch), self._folder, _is_log):
            # That sweep stays as it is, and must not be judged in place of this training's.
            workspace.store.runs.edit(self.batch, watch_key=None)
            self._find_batch()

    @property
    def quiet_s(self) -> float:
        """For how long the looks have found no file changed, logs included."""
        return self._looked - self._changed

    def unfinished(self) -> list[Run]:
        """Queues again what an earlier watch left half done."""
        jobs, runs = self._workspace.jobs, self._workspace.store.runs
        left = [
            run
            for run in runs.of_batch(self.batch)
            if run.status != "done" and not (run.active and jobs.liveness.is_alive(run.holder))
        ]
        return [run for run in left if runs.requeue(run, jobs.liveness.id)]

    def look(self) -> list[Run]:
        """Queues the checkpoints that are new and have not changed since the last look."""
        before, self._seen = self._seen, self._stamps()
        self._looked = time.monotonic()
        self._changed = self._changed if before == self._seen else self._looked
        now = {path: stamp for path, stamp in self._seen.items() if not _is_log(path)}
        are_whole = bool(self.handover.training)
        settled = {path: stamp for path, stamp in now.items() if are_whole or before.get(path) == stamp}
        # A checkpoint may be several files, so it is best to wait until all is quiet.
        self._restless = 0 if settled == now else self._restless + 1
        self.is_up_to_date = not 0 < self._restless < _MOST_RESTLESS_LOOKS
        if not settled or settled == self._read or not self.is_up_to_date:
            return []
        self._read, self._restless = settled, 0
        try:
            return self._queue_new([path for path in self._seen if path in settled or _is_log(path)])
        except BadInput as error:
            self._pass_over([Skipped(storable(self._folder.name), "", str(error))])
        except FileNotFoundError:
            # Training deleted an old checkpoint while it was being read.
            self._read, self.is_up_to_date = None, False
        return []

    def _find_batch(self) -> None:
        runs, key, earlier = self._workspace.store.runs, self._key + self.handover.training, self.batch
        with self._workspace.store.database.transaction():
            known = next((batch.id for batch in runs.batches() if batch.watch_key == key), None)
            self.batch = known or runs.add_batch(
                Batch(WATCHING + storable(self._folder.name), "sweep", watch_key=key)
            )
            if earlier not in ("", self.batch) and not runs.ids_of_batch(earlier):
                # The watch began before training did.
                runs.remove_batch(earlier)

    def _pass_over(self, skipped: Sequence[Skipped]) -> None:
        """The page lists them too, until they are played."""
        self.problems, runs = [one.reason for one in skipped], self._workspace.store.runs
        with self._workspace.store.database.transaction():
            if (batch := runs.batch(self.batch)) and batch.skipped != tuple(skipped):
                runs.edit(batch.id, skipped=tuple(skipped))

    def _stamps(self) -> _Stamps:
        stamps, own = {}, (self._workspace.store.folder, self.handover.notes)
        for path in walk(self._folder):
            with contextlib.suppress(FileNotFoundError):
                if not any(map(path.is_relative_to, own)):
                    status = path.stat()
                    stamps[path] = status.st_size, status.st_mtime_ns
        return stamps

    @cached_property
    def _makers(self) -> Makers:
        """Read once, since a script is often edited for the next experiment while this one trains."""
        # A script that hands its snapshots over has named their environment itself.
        return Makers(()) if self.handover.training else makers_around(self._folder)

    def _find(self, paths: list[Path]) -> Findings:
        if self._code.function:
            return with_arguments(series_by_function(self._code.function, self._folder, paths), self._makers)
        above = self._folder.parent
        bundle = bundle_of({path.relative_to(above).as_posix(): path for path in paths}, above.as_posix())
        return with_arguments(find(bundle, first_formats(self._code)), self._makers)

    def _queue_new(self, paths: list[Path]) -> list[Run]:
        findings = self._find(paths)
        checkpoints = found_on_disk(findings.checkpoints, self._answers)
        # The user may have deleted the sweep in the dashboard meanwhile.
        self._find_batch()
        done = self._workspace.results.runs(self.batch)
        # The sweep's rule may have been changed on the page meanwhile.
        request = replace(self._request, success=done[-1].success) if done else self._request
        points, skipped = points_of(
            self._workspace, checkpoints, request, self._entries_to_follow(checkpoints)
        )
        if self.handover.training:
            name = storable(self._folder.name)
            points = [replace(one, name=f"{name} @ {one.step}") for one in points]
        if stale := overwritten(done, points, self._folder, _is_log):
            self._put_aside(stale)
            done = self._workspace.results.runs(self.batch)
        steps = Counter(point.step for point in points)
        new = [
            point for point in points if not any(_is_same(point, run, steps[point.step] == 1) for run in done)
        ]
        runs = []
        if new := thinned(new, self._every, done):
            submitted = self._workspace.submit(new, self._workspace.results.batch(self.batch))
            runs, skipped = submitted.runs, skipped + submitted.skipped
        name = storable(self._folder.name)
        self._pass_over([*(Skipped(name, "", problem) for problem in findings.problems), *skipped])
        return runs

    def _put_aside(self, stale: Sequence[Run]) -> None:
        """They leave the curve, but are not deleted."""
        runs, key = self._workspace.store.runs, f"{self._key} earlier"
        self._workspace.cancel([run.id for run in stale])
        with self._workspace.store.database.transaction():
            known = next((batch.id for batch in runs.batches() if batch.watch_key == key), None)
            name = f"Overwritten checkpoints of {storable(self._folder.name)}"
            earlier = known or runs.add_batch(Batch(name, watch_key=key))
            for run in stale:
                runs.update(run.id, batch=earlier)

    def _entries_to_follow(self, checkpoints: Sequence[Checkpoint]) -> dict[str, str]:
        """The library's entries for this run by path, which grow with it instead of multiplying."""
        listed = {entry.id for entry in self._workspace.store.library.entries()}
        runs = self._workspace.store.runs.of_batch(self.batch)
        known = {
            run.source.path: run.checkpoint for run in runs if run.checkpoint and run.checkpoint in listed
        }
        # A run goes by the name of its first file until there is a second.
        grown = {
            checkpoint.path: entry
            for checkpoint in checkpoints
            for path, entry in known.items()
            if checkpoint.bundle.under(PurePosixPath(path)) and all(one.path != path for one in checkpoints)
        }
        # A function's checkpoints go by their last names, which two folders may share.
        names = Counter(checkpoint.path for checkpoint in checkpoints)
        return {path: entry for path, entry in (grown | known).items() if names[path] <= 1}


def _is_same(point: Order, run: Run, step_is_unique: bool) -> bool:
    """A format may name a run differently as it grows, so where it can, the step alone decides."""
    checkpoint, source = point.subject, run.source
    assert isinstance(checkpoint, Checkpoint)
    named_alike = point.name == run.name or (checkpoint.path, checkpoint.answers) == (
        source.path,
        source.answers,
    )
    if Function.of(checkpoint.format):
        named_alike = os.path.realpath(checkpoint.hint) == os.path.realpath(source.hint)
    if point.step is not None:
        return point.step == run.step and (step_is_unique or named_alike)
    if "checkpoint" in checkpoint.answers:
        return named_alike
    # One file that training overwrites is a new policy each time. A stored file is named by its hash.
    saved = {file.location.name for file in checkpoint.bundle if not _is_log(Path(file.name))}
    return named_alike and saved <= set(source.files.values())
