"""Makes an episode's video and diagnostics when they are first asked for, and keeps them as data."""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.errors import BadInput, RunFailed
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.own_code import require_environment
from rollscope.plugins import registration
from rollscope.recording import work
from rollscope.recording.courses import Trace, follow
from rollscope.recording.frames import is_image
from rollscope.rollout.episode import Episode
from rollscope.store.folder import Store
from rollscope.store.runs import Run
from rollscope.store.serialise import from_json
from rollscope.workers.executor import BUILD_PATIENCE_S, Executor, Watch
from rollscope.workers.executors import Executors


@dataclass(frozen=True)
class Video:
    path: Path
    steps_per_second: float
    length: int
    total_reward: float | None
    """Of the episode shown. For a new recording it differs from the stored episode's."""


def sees_images(run: Run) -> bool:
    layout = run.card.observations
    return layout is not None and layout.kind == "box" and is_image(layout.sizes)


class Recorder:
    def __init__(
        self, store: Store, jobs: Jobs, executors: Executors, inline: Executor | None = None
    ) -> None:
        self._store, self._jobs, self._executors, self._inline = store, jobs, executors, inline
        self._doing: dict[tuple[str, int], str] = {}

    def activity(self, run: Run, seed: int) -> str:
        """How far this process has come with the episode's diagnostics."""
        return self._doing.get((run.id, seed), "")

    def stored_video(self, run: Run, seed: int, view: str = "world") -> Video | None:
        stored = self._store.recordings(run.id)
        path, facts = (stored.get(self._path(run, seed, view, suffix).name) for suffix in (".mp4", ".json"))
        return Video(path, **json.loads(facts.read_text())) if path and facts else None

    def file(self, run: str, name: str) -> Path | None:
        return self._store.recordings(run).get(name)

    def recorded_seeds(self, run: Run) -> list[int]:
        names = (name.removeprefix("seed-").removesuffix(".mp4") for name in self._store.recordings(run.id))
        return sorted(int(name) for name in names if name.isdigit())

    def video(self, run: Run, seed: int, view: work.View = "world") -> Video:
        """Raises `ReplayMismatch`, with the likely cause, if the episode cannot be replayed here."""
        if view == "policy" and not sees_images(run):
            raise BadInput("This policy does not see images.")
        episode = self._store.episodes.get(run.id, seed)
        with self._making(run, seed, view):
            return self.stored_video(run, seed, view) or self._film(run, episode, view, view)

    def new_recording(self, run: Run, seed: int) -> Video:
        """The policy plays the seed again with today's libraries: a different episode from the stored one."""
        self._store.episodes.get(run.id, seed)  # only a seed of the run
        with self._making(run, seed, "again"):
            if stored := self.stored_video(run, seed, "again"):
                return stored
            self._jobs.admission.check_recording()
            with self._jobs.errand(run) as worker:
                watch = Watch(patience_s=BUILD_PATIENCE_S)
                episode = worker.call(watch, work.play_again, self._jobs.job_of(run), seed)
            if episode.error:
                raise RunFailed(episode.error)
            return self._film(run, episode, "world", "again")

    def stored_diagnostics(self, run: Run, seed: int) -> dict[str, list[float]] | None:
        path = self._store.recordings(run.id).get(self._path(run, seed, "traces", ".json").name)
        return json.loads(path.read_text()) if path else None

    def diagnostics(self, run: Run, seed: int) -> dict[str, list[float]]:
        """Per-step traces by label, such as a GP's standard deviation."""
        with self._making(run, seed, "traces"):
            if (stored := self.stored_diagnostics(run, seed)) is not None:
                return stored
            self._jobs.admission.check_recording()
            episode, job = self._store.episodes.get(run.id, seed), self._jobs.job_of(run)
            report = partial(self._doing.__setitem__, (run.id, seed))
            report("Loading the policy")
            try:
                with self._jobs.errand(run) as worker:
                    watch = Watch(report=report, patience_s=BUILD_PATIENCE_S)
                    traces = worker.call(watch, work.diagnose, job, episode)
            finally:
                del self._doing[run.id, seed]
            _write_json(self._path(run, seed, "traces", ".json"), traces)
            return traces

    def stored_traces(self, run: Run, seed: int) -> list[Trace] | None:
        """Their file is no recording, so an archive leaves it out. It is quick to make again."""
        path = self._store.recordings(run.id).get(self._path(run, seed, "course", ".json").name)
        return from_json(path.read_text(), list[Trace]) if path else None

    def traces(self, run: Run, seed: int) -> list[Trace]:
        episode = self._store.episodes.get(run.id, seed)
        with self._making(run, seed, "course"):
            if (stored := self.stored_traces(run, seed)) is not None or not episode.length:
                return stored or []
            self._jobs.admission.check_recording()
            with self._jobs.errand(run) as worker:
                traces = worker.call(Watch(), follow, run.spec.env, episode)
            _write_json(self._path(run, seed, "course", ".json"), list(map(vars, traces)))
            return traces

    def _film(self, run: Run, episode: Episode, view: work.View, label: str) -> Video:
        if not episode.length:
            raise BadInput(f"This episode has no steps to show. {episode.error}")
        require_environment(run)
        self._jobs.admission.check_recording()
        path = self._path(run, episode.seed, label, ".mp4")
        task = catalogue.match(run.spec.env.id).task
        # A plugin's environment may well be built on MuJoCo.
        may_need_gl = task.needs_gl or task.family == user_envs.NAME
        # A replay needs no policy, and the caller's process may have no way to draw.
        inline = self._inline if task.family == user_envs.NAME or registration.extends_checkpoints() else None
        executor = inline or (self._executors.drawing if may_need_gl else self._executors.playing)
        with self._jobs.errand(run, executor) as worker:
            rate = worker.call(Watch(), work.film, run.spec.env, episode, view, path)
        facts = {"steps_per_second": rate, "length": episode.length, "total_reward": episode.total_reward}
        _write_json(path.with_suffix(".json"), facts)
        return Video(path, rate, episode.length, episode.total_reward)

    def _path(self, run: Run, seed: int, label: str, suffix: str) -> Path:
        name = f"seed-{int(seed)}" if label == "world" else f"seed-{int(seed)}-{label}"
        return self._store.recording_folder(run.id) / f"{name}{suffix}"

    def _making(self, run: Run, seed: int, label: str) -> FileLock:
        """Whoever asks second waits for the first one's file."""
        return FileLock(self._store.cache / "recording" / f"{run.id}-{int(seed)}-{label}.lock")


def _write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{threading.get_ident()}-{path.name}")
    unfinished.write_text(json.dumps(value))
    unfinished.replace(path)
