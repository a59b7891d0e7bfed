"""What a run archive holds, and what makes its contents valid.

rollscope-runs.json        `Manifest`
runs/<id>/run.json         `Run`
runs/<id>/episodes.jsonl   one `EpisodeRow` a line, in order of seed
runs/<id>/traces.bin       for each row: rewards (little-endian float64), actions, then flags (a byte each)
runs/<id>/videos/<name>    the recorder's videos and diagnostics
files/<sha256>             checkpoints' files
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from rollscope.checkpoints.permission import as_imported
from rollscope.envs.facts.keys import LONGEST_NAME, PHRASES
from rollscope.envs.spaces import Layout
from rollscope.envs.success import SuccessRule
from rollscope.files.archives import clean_name
from rollscope.jobs.hunting import MOST_HUNTED
from rollscope.jobs.planning import check_gate, whole_number
from rollscope.rollout.collector import MOST_FACTS
from rollscope.rollout.episode import LARGEST_RETURN, Episode, Facts
from rollscope.rollout.spec import MOST_CHOSEN, MOST_EPISODES, MOST_SEED, RunSpec
from rollscope.store.runs import Batch, Run
from rollscope.store.serialise import from_json

VERSION = 2
MANIFEST = "rollscope-runs.json"
RECORDING = re.compile(r"seed-([0-9]{1,10})(?:(?:-policy|-again|-fine)?\.(?:mp4|json)|-traces\.json)")
EDITABLE = ("name", "method", "notes", "success", "gate")
"""What a user can change in a run that has been played."""
RECORD_BYTES = 16 * 1024**2
_EPISODE_BYTES = 512 * 1024**2
_YEAR_3000 = 32_503_680_000
_ID, _SHA256 = re.compile("[0-9a-f]{20}"), re.compile("[0-9a-f]{64}")
_Count = Annotated[int, Field(ge=0, lt=2**31)]
_FactKey = Annotated[str, Field(pattern=rf"^({'|'.join(PHRASES)})\.\S*$", max_length=2 * LONGEST_NAME)]
_Fact = Annotated[float, Field(gt=-LARGEST_RETURN, lt=LARGEST_RETURN)]


@dataclass(frozen=True)
class Manifest:
    format_version: int
    batches: tuple[Batch, ...]
    runs: tuple[str, ...]
    with_checkpoint: tuple[str, ...]
    """The runs whose checkpoint's files are in the archive."""


@dataclass(frozen=True)
class EpisodeRow:
    seed: _Count
    length: _Count
    terminated: bool
    truncated: bool
    digest: Annotated[str, Field(pattern="^[0-9a-f]{0,64}$")]
    error: Annotated[str, Field(min_length=1)] | None
    action_dtype: Annotated[str, Field(pattern="^[<>|](b1|[iu][1248]|f[248])$")]
    action_shape: Annotated[tuple[_Count, ...], Field(max_length=8)]
    has_flags: bool
    lost: bool | None = None
    """Version 0.1.0 left this to the error's first words."""
    facts: Annotated[dict[_FactKey, _Fact], Field(max_length=MOST_FACTS)] | None = None


@dataclass(frozen=True)
class _VideoFacts:
    steps_per_second: Annotated[float, Field(gt=1e-3, lt=1e6)]
    length: _Count
    total_reward: float | None


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _finite(text: str) -> float:
    require(math.isfinite(float(text)), "it holds a number that is not finite")
    return float(text)


def _storable(text: str) -> int:
    require(abs(int(text)) < 2**63, "it holds a whole number that is too large")
    return int(text)


def parse(data: bytes, kind: Any) -> Any:
    """JSON as a value of the type `kind`, with finite numbers only."""
    json.loads(data, parse_float=_finite, parse_constant=_finite, parse_int=_storable)
    try:
        return from_json(data.decode(), kind)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])):.80}: {first['msg']}") from None


def checked_manifest(data: bytes) -> Manifest:
    manifest: Manifest = parse(data, Manifest)
    ids = [*manifest.runs, *(batch.id for batch in manifest.batches)]
    require(manifest.runs, "it holds no run")
    require(all(map(_ID.fullmatch, ids)) and len(set(ids)) == len(ids), "an id is malformed or repeated")
    require(all(0 <= batch.created < _YEAR_3000 for batch in manifest.batches), "a date is impossible")
    return manifest


def checked_run(data: bytes) -> Run:
    run: Run = parse(data, Run)
    spec = run.spec
    whole_number("The number of episodes", spec.episodes, 1, MOST_EPISODES)
    whole_number("The seed", spec.seed, 0, MOST_SEED - (spec.episodes if spec.chosen is None else 0))
    _check_chosen(spec)
    whole_number("The horizon", spec.horizon, 1, 10_000_000)
    whole_number("The shard width", spec.width, 1, 4096)
    require(re.fullmatch(r"cpu|cuda(:[0-9]{1,3})?", spec.device), "a device is unknown")
    require(
        all(0 <= time < _YEAR_3000 for time in (run.created, *run.edited.values())), "a date is impossible"
    )
    require(0 <= run.load_s < _YEAR_3000 and 0 <= run.rollout_s < _YEAR_3000, "a duration is impossible")
    require(run.confirms is None or _ID.fullmatch(run.confirms), "an id is malformed")
    for name, digest in run.source.files.items():
        require(
            name == str(clean_name(name)) != "." and _SHA256.fullmatch(digest), "a file's name is malformed"
        )
    require(
        all(map(_is_plausible, filter(None, (run.card.observations, run.card.actions)))),
        "a space is impossible",
    )
    # A rule can be changed to none after the gate was set.
    check_gate(run.gate, None, spec.episodes)
    success = None if run.success is None else str(SuccessRule.parse(run.success))
    source = replace(run.source, format=as_imported(run.source.format))
    return replace(run, source=source, success=success, checkpoint=None, holder=None, activity="")


def _check_chosen(spec: RunSpec) -> None:
    require(not spec.hunts or (_ID.fullmatch(spec.hunts) and spec.chosen is not None), "a hunt is malformed")
    if spec.chosen is not None:
        whole_number("The number of seeds", spec.episodes, 1, MOST_HUNTED if spec.hunts else MOST_CHOSEN)
        distinct = {whole_number("A seed", seed, 0, MOST_SEED) for seed in spec.chosen}
        is_whole = len(distinct) <= spec.episodes if spec.hunts else len(distinct) == spec.episodes
        require(is_whole and len(distinct) == len(spec.chosen), "a run's seeds do not match its episodes")


def _is_plausible(layout: Layout) -> bool:
    sizes_fit = len(layout.sizes) <= 4096 and min(layout.sizes, default=0) >= 0
    return sizes_fit and all(_is_plausible(part) for _, part in layout.parts) and layout.width < 2**63


def checked_recording(name: str, data: bytes) -> bytes:
    """One of the recorder's JSON files, with nothing in it but what the recorder reads."""
    if not name.endswith("-traces.json"):
        return json.dumps(vars(parse(data, _VideoFacts)), allow_nan=False).encode()
    return json.dumps(parse(data, dict[str, list[float]]), allow_nan=False).encode()


def seed_of(recording: str) -> int | None:
    """None for a name that the recorder does not give."""
    named = RECORDING.fullmatch(recording)
    return int(named[1]) if named else None


def row_of(episode: Episode, error: str | None) -> EpisodeRow:
    return EpisodeRow(
        seed=episode.seed,
        length=episode.length,
        terminated=episode.terminated,
        truncated=episode.truncated,
        digest=episode.digest,
        error=error,
        action_dtype=episode.actions.dtype.str,
        action_shape=episode.actions.shape[1:],
        has_flags=episode.flags is not None,
        lost=episode.lost,
        facts=episode.facts.as_dict() if episode.facts else None,
    )


def trace_bytes(episode: Episode) -> bytes:
    flags = b"" if episode.flags is None else episode.flags.astype(np.uint8).tobytes()
    return episode.rewards.astype("<f8").tobytes() + episode.actions.tobytes() + flags


def read_episodes(run: Run, rows: IO[bytes], traces: IO[bytes]) -> Iterator[Episode]:
    last_seed, seeds = -1, set(run.spec.chosen or ()) or run.spec.seeds
    while line := rows.readline(RECORD_BYTES):
        row: EpisodeRow = parse(line, EpisodeRow)
        require(row.seed > last_seed and row.seed in seeds, "a seed is repeated or not of its run")
        require(row.length <= run.spec.horizon, "an episode is longer than its run's horizon")
        require(row.length or (row.error and not row.has_flags), "an episode has no steps")
        last_seed = row.seed
        rewards = _read_array(traces, "<f8", (row.length,))
        actions = _read_array(traces, row.action_dtype, (row.length, *row.action_shape))
        flags = _read_array(traces, "u1", (row.length,)).astype(bool) if row.has_flags else None
        with np.errstate(over="ignore"):
            require(row.error or np.abs(rewards).sum() < LARGEST_RETURN, "a return is too large")
        lost = bool(row.error and (row.error.startswith("The worker") if row.lost is None else row.lost))
        ending = (row.terminated, row.truncated, row.digest, row.error, lost)
        yield Episode(
            row.seed, actions, rewards, flags, *ending, None if row.facts is None else Facts.of(row.facts)
        )
    require(not traces.read(1), "there are more traces than episodes")


def _read_array(stream: IO[bytes], dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    size = np.dtype(dtype).itemsize * math.prod(shape)
    require(size <= _EPISODE_BYTES, f"an episode's trace is larger than {_EPISODE_BYTES >> 20} MiB")
    data = stream.read(size)
    require(len(data) == size, "an episode's trace is cut off")
    array = np.frombuffer(data, dtype).reshape(shape)
    require(np.isfinite(array).all(), "a trace holds a number that is not finite")
    return array
