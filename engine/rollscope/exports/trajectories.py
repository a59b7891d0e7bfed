"""Transitions as an `.npz` file. Observations are not stored with a run, so they come from a replay."""

from __future__ import annotations

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rollscope.analysis.result import Result
from rollscope.envs import actions, catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.envs.vectorised.choosing import vectoriser_for
from rollscope.errors import BadInput
from rollscope.files.limits import GIB
from rollscope.jobs.jobs import Jobs
from rollscope.recording.replay import replay, replay_together
from rollscope.rollout.episode import Episode
from rollscope.rollout.observations import Observations, empty_batch, leaves_of
from rollscope.store.runs import Run
from rollscope.workers.executor import Watch, WorkerContext
from rollscope.workers.playing import envs_for

MOST_BYTES = 4 * GIB
"""Of the arrays in one file, before compression."""
_EPISODES_AT_ONCE, _STEPS_AT_ONCE = 25, 50_000
_LARGEST_VECTOR = 8192
"""In bytes. More is a picture, which packs well."""


@dataclass(frozen=True)
class Column:
    """An array that grows by rows in a file of raw bytes."""

    key: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    path: Path

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)


def write_trajectories(
    runs: Sequence[tuple[Jobs, Run]], results: Iterable[Result], path: Path, most_bytes: int
) -> None:
    """`results` are those of `runs` as the reader may see them. With several, each key leads with its run."""
    used = 0
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for (jobs, run), result in zip(runs, results, strict=True):
            if not len(result.seeds):
                raise BadInput(f"{run.name} has no played episodes, so it has no trajectories.")
            prefix, lengths = (
                f"{run.id}/" if len(runs) > 1 else "",
                result.outcomes.lengths[result.outcomes.ok],
            )
            steps = int(lengths.sum())
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                columns = _replay_run(jobs, run, result, Path(scratch), steps, used, most_bytes)
                for column in columns:
                    # Packing floats would cost as much as playing them, and save a tenth.
                    is_packed = column.dtype.kind != "f" or column.row_bytes > _LARGEST_VECTOR
                    archive.compression = zipfile.ZIP_DEFLATED if is_packed else zipfile.ZIP_STORED
                    with _member(archive, prefix + column.key) as member:
                        _copy_column(column, steps, member)
                    used += steps * column.row_bytes
            small = {
                "episode_seeds": result.seeds,
                "episode_lengths": lengths,
                "env": np.array(result.run.spec.env.label),
                "warnings": np.array([notice.message for notice in result.warnings], str),
            }
            for key, array in small.items():
                with _member(archive, prefix + key) as member:
                    npy.write_array(member, array, allow_pickle=False)


def _member(archive: zipfile.ZipFile, key: str) -> IO[bytes]:
    return archive.open(f"{key}.npy", "w", force_zip64=True)


def _copy_column(column: Column, rows: int, member: IO[bytes]) -> None:
    header = {"descr": column.dtype.str, "fortran_order": False, "shape": (rows, *column.row_shape)}
    npy.write_array_header_1_0(member, header)
    with column.path.open("rb") as raw:
        shutil.copyfileobj(raw, member)


def _replay_run(
    jobs: Jobs, run: Run, result: Result, scratch: Path, steps: int, used: int, most_bytes: int
) -> list[Column]:
    seen: list[Column] = []
    stored: list[Column] = []
    with jobs.errand(run) as worker:
        for episodes in _portions(jobs, run, result):
            arrays = [_stored_arrays(one, result.outcomes.has_flag) for one in episodes]
            if not stored:
                seen = worker.call(Watch(), replayed_columns, run.spec.env, episodes[0], scratch)
                stored = [
                    Column(key, one.dtype, one.shape[1:], scratch / key) for key, one in arrays[0].items()
                ]
                _check_size(used + steps * sum(column.row_bytes for column in seen + stored), most_bytes)
            worker.call(Watch(), append_replays, run.spec.env, episodes, seen)
            for column in stored:
                with column.path.open("ab") as raw:
                    raw.write(np.concatenate([one[column.key] for one in arrays], dtype=column.dtype).data)
    return seen + stored


def _portions(jobs: Jobs, run: Run, result: Result) -> Iterator[list[Episode]]:
    """As many at a time as spreads the cost of a call, and as fit in memory."""
    count = min(max(_STEPS_AT_ONCE // int(result.outcomes.lengths.max()), 1), _EPISODES_AT_ONCE)
    for first in range(0, len(result.seeds), count):
        yield [jobs.store.episodes.get(run.id, seed) for seed in result.seeds[first : first + count].tolist()]


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise BadInput(
            f"These trajectories would take {size / 2**20:,.0f} MiB, and one file holds at most "
            f"{most_bytes / 2**20:,.0f} MiB. Export one run at a time, or evaluate fewer episodes."
        )


def _stored_arrays(episode: Episode, has_flag: bool) -> dict[str, np.ndarray]:
    last = np.arange(episode.length) == episode.length - 1
    flags = np.zeros(episode.length, bool) if episode.flags is None else episode.flags
    return {
        "rewards": episode.rewards,
        "terminals": last & episode.terminated,
        "truncations": last & episode.truncated,
        **({"success": flags} if has_flag else {}),
    }


def replayed_columns(context: WorkerContext, spec: EnvSpec, episode: Episode, scratch: Path) -> list[Column]:
    """In a worker. The parts of `observations`, of `next_observations`, and of `actions`."""
    with closing(catalogue.make(spec)) as env:
        seen = dict(leaves_of(empty_batch(env.observation_space, 1)))
        taken = actions.columns(env.action_space, episode.actions)
    return [
        Column(name + path, array.dtype, array.shape[1:], scratch / f"{name}-{index}")
        for name, parts in (("observations", seen), ("next_observations", seen), ("actions", taken))
        for index, (path, array) in enumerate(parts.items())
    ]


def append_replays(
    context: WorkerContext, spec: EnvSpec, episodes: Sequence[Episode], columns: Sequence[Column]
) -> None:
    """In a worker."""
    is_reusable, together = catalogue.match(spec.id).task.reusable, None
    if vectorise := vectoriser_for(spec, len(episodes)):
        # Whatever keeps the array version from giving the stored episodes, Gymnasium's own step may.
        with suppress(LookupError, AttributeError, TypeError, ValueError):
            together = replay_together(envs_for(context, spec, len(episodes)), episodes, vectorise)
    with ExitStack() as stack:
        files = [stack.enter_context(column.path.open("ab")) for column in columns]
        for index, episode in enumerate(episodes):
            fresh = None if is_reusable else catalogue.make(spec)
            env = fresh or envs_for(context, spec, 1)[0]
            taken = actions.columns(env.action_space, episode.actions).values()
            parts = (len(files) - len(taken)) // 2
            for file, array in zip(files[2 * parts :], taken, strict=True):
                file.write(array.tobytes())
            if together:
                files[0].write(together[index][:-1].tobytes())
                files[1].write(together[index][1:].tobytes())
                continue
            with closing(env) if fresh else nullcontext():
                _write_replay(context, env, episode, files[:parts], files[parts : 2 * parts])


def _write_replay(
    context: WorkerContext,
    env: Any,
    episode: Episode,
    before: Sequence[IO[bytes]],
    after: Sequence[IO[bytes]],
) -> None:
    """One observation is in memory at a time."""
    observations, length = Observations(env.observation_space, 1), episode.length
    parts = list(zip((array for _, array in leaves_of(observations.batch)), before, after, strict=True))
    for step, _ in enumerate(replay(env, episode, observations)):
        for array, current, following in parts:
            data = array.tobytes()
            if step < length:
                current.write(data)
            if step:
                following.write(data)
        context.progress(step / length)
