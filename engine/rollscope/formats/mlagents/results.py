"""Sorts the files of results folders, or of whatever is left of them, into one run per behaviour.

<run>/configuration.yaml, run_logs/training_status.json, <Behaviour>.{onnx,nn,csv}
<run>/<Behaviour>/<Behaviour>-<step>.{onnx,pt}, checkpoint.pt, events.out.tfevents.*
<run>/<Behaviour>/frozen_graph_def.pb, raw_graph_def.pb, model-<step>.ckpt.*
"""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.format import Found
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.damage import reading
from rollscope.files.links import is_file
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.tensorflow_checkpoints import is_index
from rollscope.formats.mlagents.records import is_configuration, is_status
from rollscope.formats.mlagents.saved_files import Saved, identify, is_barracuda, parse_name, shards_of

_EVENTS = "events.out.tfevents."
_POLICY_NAME = re.compile(r".*\.(onnx|pt|index)|frozen_graph_def\.pb", re.IGNORECASE)
_CHECKPOINT_PART = re.compile(r"(.+)\.(index|meta|data-\d+-of-\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class BehaviourRun:
    behaviour: str
    folder: PurePosixPath
    """Where its checkpoints lie."""
    saved: tuple[Saved, ...]

    @property
    def root(self) -> PurePosixPath:
        """Where its configuration would lie."""
        return self.folder.parent if self.folder.name == self.behaviour else self.folder


def runs_in(bundle: Bundle) -> list[BehaviourRun]:
    by_folder: dict[PurePosixPath, list[Saved]] = defaultdict(list)
    for saved in filter(None, map(identify, bundle)):
        by_folder[saved.file.name.parent].append(saved)
    groups: dict[tuple[PurePosixPath, str], list[Saved]] = defaultdict(list)
    for folder, files in by_folder.items():
        for saved in files:
            groups[folder, saved.behaviour or _owner(saved, files)].append(saved)
    for folder, behaviour in list(groups):
        # The final export lies beside the behaviour's folder.
        final = all(one.step is None for one in groups[folder, behaviour])
        if behaviour and final and (folder / behaviour, behaviour) in groups:
            groups[folder / behaviour, behaviour] += groups.pop((folder, behaviour))
    return [BehaviourRun(behaviour, folder, tuple(saved)) for (folder, behaviour), saved in groups.items()]


def _owner(nameless: Saved, neighbours: Sequence[Saved]) -> str:
    """The behaviour that a `checkpoint.pt` or a graph belongs to. A `checkpoint (1).pt` is another run's."""
    named = {one.behaviour for one in neighbours if one.behaviour and one.step is not None}
    twins = {one.behaviour for one in neighbours if one.kind == nameless.kind}
    named = named or {one.behaviour for one in neighbours if one.behaviour and one.behaviour not in twins}
    return named.pop() if len(named) == 1 else nameless.file.name.parent.name


def find_runs(bundle: Bundle) -> list[Found]:
    every = runs_in(bundle)
    runs = [run for run in every if any(saved.kind != "graph" for saved in run.saved)]
    if not runs:
        _explain(bundle, every)
        return []
    listing: dict[PurePosixPath, list[File]] = defaultdict(list)
    for file in bundle:
        listing[file.name.parent].append(file)
    policies = {saved.file for run in every for saved in run.saved}
    found = []
    for run in runs:
        companions = [file for file in dict.fromkeys(_companions(run, listing)) if file not in policies]
        found.append((_paths(run, companions), (*(saved.file for saved in run.saved), *companions)))
    offered = Counter(path for paths, _ in found for path in set(paths))
    return [Found(next(path for path in paths if offered[path] == 1), files) for paths, files in found]


def _paths(run: BehaviourRun, companions: Sequence[File]) -> list[PurePosixPath]:
    """What the user might call the run, from the widest to a file of its own."""
    first = min(
        (saved for saved in run.saved if saved.kind != "graph"), key=lambda one: len(one.file.name.parts)
    )
    alone = sum(saved.kind != "graph" for saved in run.saved) == 1
    if alone and (first.step is not None or (first.behaviour and not companions)):
        return [first.file.name]
    # A folder that merely holds a graph may be the run's or the behaviour's.
    confirmed = run.behaviour == "Simple" or any(saved.behaviour for saved in run.saved)
    confirmed = confirmed or any(file.name.parent != run.folder for file in companions)
    paths = [run.root, run.folder] if confirmed else [run.folder]
    return [*(path for path in paths if path.parts), first.file.name]


def _companions(run: BehaviourRun, listing: Mapping[PurePosixPath, Sequence[File]]) -> Iterator[File]:
    indexes = [saved.file for saved in run.saved if saved.kind == "ckpt"]
    for index in indexes:
        yield from shards_of(index, listing[index.name.parent])
    stems = {index.name.stem for index in indexes}
    for folder in dict.fromkeys([run.folder, run.root, run.root / "run_logs", run.root / run.behaviour]):
        for file in listing.get(folder, ()):
            name, inside = file.name.name, folder != run.root or run.root == run.folder
            part = _CHECKPOINT_PART.fullmatch(name)
            if (
                (name.startswith(_EVENTS) and inside)
                or (part and part[1] in stems and folder == run.folder)
                or (
                    name.lower().endswith(".csv") and file.name.stem.endswith(run.behaviour) and _is_log(file)
                )
                or (name == "raw_graph_def.pb" and folder == run.folder)
                or is_configuration(file)
                or is_status(file)
                or is_named_as_policy(file, run.behaviour, nameless=folder == run.folder)
            ):
                yield file


def _is_log(file: File) -> bool:
    return b"Steps," in file.head(16)


def is_named_as_policy(file: File, behaviour: str, *, nameless: bool = True) -> bool:
    """For files that should hold one of the run's policies, but were not recognised as holding any."""
    if not _POLICY_NAME.fullmatch(file.name.name):
        return False
    named, step = parse_name(file)
    if named is None:
        return nameless and (step is not None or file.name.suffix.lower() != ".index")
    return named == behaviour


def _explain(bundle: Bundle, graphs_only: Sequence[BehaviourRun]) -> None:
    """Raises for files that are ML-Agents' own but hold no policy that can be read."""
    for file in filter(is_barracuda, bundle):
        behaviour = parse_name(file)[0]
        raise BadInput(
            f"{file} is in Unity's Barracuda format, which only Unity runs. Upload "
            f"{behaviour}/frozen_graph_def.pb from the same results folder in its place, or the whole folder."
        )
    for run in graphs_only:
        for index in bundle.under(run.folder).named("model-*.ckpt.index"):
            refuse_placeholder(index)
            with reading(index.name):
                if not is_index(index):
                    raise EOFError
        raise BadInput(
            f"{run.saved[0].file} is an ML-Agents graph without its weights. Upload frozen_graph_def.pb, "
            "or add a model-N.ckpt.index with its .data file."
        )


def beside(path: Path) -> Iterator[Path]:
    """Logs, and the rest of a TensorFlow checkpoint, but never another policy than the one that was named."""
    if path.is_dir():
        candidates = [
            *path.glob(f"{glob.escape(path.name)}-*"),
            path / "checkpoint.pt",
            path / "frozen_graph_def.pb",
        ]
        if any(is_file(one) and _identify(one) for one in candidates):
            yield from _logs(path.parent, path.name)
        return
    if part := _CHECKPOINT_PART.fullmatch(path.name):
        index = path.with_name(f"{part[1]}.index")
        if is_file(index) and _identify(index):
            yield from path.parent.glob(f"{glob.escape(part[1])}.*")
            yield path.with_name("raw_graph_def.pb")
            path = index
    if is_file(path) and (saved := _identify(path)):
        behaviour = saved.behaviour or path.parent.name
        yield from _logs(path.parent.parent if path.parent.name == behaviour else path.parent, behaviour)


def _identify(path: Path) -> Saved | None:
    try:
        return identify(File(PurePosixPath(path.parent.name, path.name), path))
    except OSError:
        return None


def _logs(root: Path, behaviour: str) -> Iterator[Path]:
    yield from (
        root / "configuration.yaml",
        root / "run_logs" / "training_status.json",
        root / f"{behaviour}.csv",
    )
    yield from (root / behaviour).glob(f"{_EVENTS}*")
