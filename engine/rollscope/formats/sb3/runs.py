"""Groups saved models into training runs, and gives each run the files that belong to it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from rollscope.checkpoints.extras import is_named_after
from rollscope.checkpoints.format import Found
from rollscope.checkpoints.statistics.files import is_vec_normalize
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.formats.sb3 import companions
from rollscope.formats.sb3.policy_files import is_policy_file

_NUMBERED = re.compile(r"(.*?)(\d+)([_-]steps)?")


@dataclass(frozen=True)
class Zip:
    """What `model.save` wrote, still packed or not. A policy's own file stands in for all of it."""

    path: PurePosixPath
    data: File
    weights: File
    step: int | None
    started: bytes | None
    """When `learn` was called: the same in everything that one call saved."""

    @property
    def is_policy_file(self) -> bool:
        return self.path == self.weights.name

    @property
    def is_sbx(self) -> bool:
        return self.weights == self.data and not self.is_policy_file

    @property
    def title(self) -> str:
        return self.path.name or self.weights.name.name

    @property
    def label(self) -> str:
        return label_of(self.path.name)

    @property
    def is_best(self) -> bool:
        return self.label == "best_model"

    @property
    def numbering(self) -> tuple[str, int] | None:
        """The prefix and step of `rl_model_5000_steps`, or of `ppo_5000` if that is about its step."""
        match = _NUMBERED.fullmatch(self.label)
        if match is None:
            return None
        number = int(match[2])
        is_step = match[3] or (number >= 100 and self.step and 0.8 * self.step <= number <= self.step)
        return (match[1], number) if is_step else None


def label_of(name: str) -> str:
    """A file's name without its extension, letter case, or the number that a second download gets."""
    return re.sub(r"( ?\(\d+\))?(\.zip|\.pth?)?$", "", name.lower(), count=1)


def zips_in(bundle: Bundle) -> list[Zip]:
    by_name = {(file.name.parent, file.name.name.lower()): file for file in bundle}
    zips = []
    for (folder, name), data in by_name.items():
        weights = by_name.get((folder, "policy.pth"))
        if name == "data" and _describes_model(data):
            # Searched and not parsed, so that one damaged model does not hide its neighbours.
            text = data.read()
            weights = weights or (data if re.search(rb'"(actor|qf)_state":', text) else None)
            if weights is None:
                continue
            step = re.search(rb'"num_timesteps":\s*(\d+)', text)
            started = re.search(rb'"start_time":\s*([\d.e+]+)', text)
            zips.append(
                Zip(folder, data, weights, int(step[1]) if step else None, started[1] if started else None)
            )
    # A Hugging Face repository holds its model twice: `name.zip`, and unpacked as `name/`.
    packed = {str(one.path) for one in zips}
    return [one for one in zips if f"{one.path}.zip" not in packed]


def policy_files_in(bundle: Bundle) -> list[Zip]:
    """Not the members of a zip: one that is damaged must not pass for bare weights."""
    unpacked = {file.name.parent for file in bundle.named("data")}
    files = (file for file in bundle if not (file.name.parent in unpacked and companions.is_zip_member(file)))
    return [Zip(file.name, file, file, None, None) for file in files if is_policy_file(file)]


def _describes_model(file: File) -> bool:
    head = file.head(1 << 16)
    return b'"policy_class"' in head or b'":serialized:"' in head


def find_runs(bundle: Bundle) -> list[Found]:
    zips = [*zips_in(bundle), *policy_files_in(bundle)]
    if not zips:
        _refuse_fragments(bundle)
        return []
    by_folder: dict[PurePosixPath, list[Zip]] = defaultdict(list)
    for one in zips:
        by_folder[one.path.parent].append(one)
    zoo_folders = {file.name.parent for file in bundle if companions.is_zoo_file(file)}
    runs = [
        run
        for neighbours in by_folder.values()
        for kind in (False, True)
        for run in _group([one for one in neighbours if one.is_policy_file == kind], zoo_folders)
    ]

    members: dict[PurePosixPath, list[File]] = defaultdict(list)
    for file in bundle:
        members[file.name.parent].append(file)
    found = []
    for run, extra in zip(runs, _share_out(bundle, runs), strict=True):
        # Optimiser states are claimed too, or a later format would take them for policies.
        places = {place for one in run for place in (one.path, one.path.parent / one.path.stem)}
        own = [file for place in places for file in members[place] if companions.is_zip_member(file)]
        own = [one.weights for one in run] if run[0].is_policy_file else own
        alone = len(by_folder[run[0].path.parent]) == len(run)
        found.append(Found(_path(run, extra, alone), tuple(dict.fromkeys([*own, *extra]))))
    return found


def _group(zips: Sequence[Zip], zoo_folders: set[PurePosixPath]) -> list[list[Zip]]:
    """The runs among the models of one folder: numbered series, each with its best and its final model."""
    if not zips:
        return []
    series: dict[str, list[Zip]] = defaultdict(list)
    for one in zips:
        if one.numbering:
            series[one.numbering[0]].append(one)
    runs = list(series.values())
    best = [one for one in zips if one.is_best]
    plain = [one for one in zips if not one.numbering and not one.is_best]
    # Zoo gives each run a folder of its own, with the settings in a subfolder.
    is_zoo = sum(folder.parent == zips[0].path.parent for folder in zoo_folders) == 1
    for kind in (best, plain):
        earlier = list(runs)
        for one in kind:
            homes = [run for run in earlier if one.started and any(one.started == z.started for z in run)]
            rivals = [other for other in kind if other.started == one.started]
            zoo_named = one.is_best or one.path.parent / one.path.stem in zoo_folders
            if not homes and is_zoo and zoo_named:
                homes = earlier
            if len(homes) == 1 and len(rivals) == 1:
                homes[0].append(one)
            else:
                runs.append([one])
    return runs


def _share_out(bundle: Bundle, runs: Sequence[Sequence[Zip]]) -> list[list[File]]:
    """Each companion goes to the runs nearest to it and, among those, to the one that it is named after."""
    below: dict[PurePosixPath, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        for folder in {*(one.path for one in run), *run[0].path.parents}:
            below[folder].append(index)
    labels = [{one.numbering[0].strip("_-") if one.numbering else one.label for one in run} for run in runs]
    shares: list[list[File]] = [[] for _ in runs]
    # A run whose only model is damaged keeps its statistics and settings to itself.
    ruined = {file.name.parent for file in bundle if companions.is_broken_snapshot(file)} - below.keys()
    for file in bundle:
        is_log = companions.is_log(file)
        if not (is_log or companions.is_companion(file)) or not ruined.isdisjoint(file.name.parents):
            continue
        folder = next(folder for folder in file.name.parents if folder in below)
        rest, owners = file.name.relative_to(folder), below[folder]
        adjacent = [index for index in owners if folder in (runs[index][0].path, runs[index][0].path.parent)]
        if is_log and not (adjacent and len(rest.parts) == 1) and not companions.is_own_log(file):
            continue
        if adjacent:
            named = {index: max(_repeated(label, rest) for label in labels[index]) for index in adjacent}
            owners = [index for index in adjacent if named[index] == max(named.values())]
        elif len(rest.parts) > 1 and len(runs) > 1 and len(owners) > 1:
            continue  # A branch without a model, among several experiments, is another experiment's.
        for index in owners:
            shares[index].append(file)
    return shares


def _repeated(label: str, name: PurePosixPath) -> int:
    """The length of a model's label, if a companion's path repeats it."""
    return len(label) if is_named_after(label, name) else 0


def _path(run: Sequence[Zip], extra: Sequence[File], alone: bool) -> PurePosixPath:
    """The run's folder where it has one to itself, or else its latest model."""
    latest = max(run, key=lambda one: (not one.is_best, one.step or 0))
    is_final = not latest.is_best and not latest.numbering
    fills_folder = len(run) > 1 or (is_final and any(companions.is_zoo_file(file) for file in extra))
    if alone and fills_folder and latest.path.parent.name:
        return latest.path.parent
    return latest.path if latest.path.name else latest.weights.name


def _refuse_fragments(bundle: Bundle) -> None:
    for file in bundle:
        if file.name.name == "data" and bundle.get(file.name.with_name("parameter_list")):
            if bundle.get(file.name.with_name("parameters")):
                continue
            raise BadInput(
                f"{file} is of a Stable-Baselines 2 model whose parameters are missing. Add the whole zip."
            )
        if file.name.name == "data" and _describes_model(file):
            raise BadInput(f"{file} describes a model, but policy.pth is missing. Add the whole zip.")
        if is_vec_normalize(file) and len(bundle) == 1:
            raise BadInput(
                f"{file} holds VecNormalize statistics, but no policy. Add it with the model's zip."
            )
