"""Gives a checkpoint the statistics, settings and logs that lie with it, and names what is left over."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from rollscope.checkpoints.format import Format, Found
from rollscope.checkpoints.settings.recognising import is_settings
from rollscope.checkpoints.statistics.files import is_vec_normalize, offers
from rollscope.checkpoints.unrecognised import damaged_checkpoints
from rollscope.curves.finding import is_named_as_log
from rollscope.files.bundle import Bundle, File, Sorting

_MOST_NAMED = 20
MODEL_SUFFIXES = (
    ".zip",
    ".pt",
    ".pth",
    ".onnx",
    ".safetensors",
    ".cleanrl_model",
    ".pkl",
    ".pickle",
    ".bin",
    ".ckpt",
    ".p",
    ".h5",
    ".keras",
    ".d3",
)
# RL Zoo's folder of settings is named after the environment, and holds no model.
ZOO_FOLDER = re.compile(r"-v\d+$")
STAGE = re.compile(r"best|final|last|latest")


def extras_among(files: Iterable[File]) -> list[File]:
    files = list(files)
    others = [file for file in files if not is_vec_normalize(file)]
    statistics = {file for offer in offers(others) for file in offer.files}
    return [
        file
        for file in files
        if is_vec_normalize(file) or file in statistics or is_named_as_log(file) or is_settings(file)
    ]


def extras_of(bundle: Bundle) -> Bundle:
    """Of one checkpoint's files. A `VecNormalize` counts too, as in a bundle that 0.1.0 stored unsorted."""
    return bundle.only(
        file for file in bundle if str(file) in bundle.sorting.extras or is_vec_normalize(file)
    )


def is_named_after(label: str, name: PurePosixPath) -> bool:
    return bool(re.search(rf"(?<![a-z\d]){re.escape(label)}(?![a-z\d])", str(name).lower()))


def label_of(path: PurePosixPath) -> str:
    return (path.stem if path.suffix.lower() in MODEL_SUFFIXES else path.name).lower()


def _home(path: PurePosixPath, own: Sequence[File]) -> PurePosixPath:
    """The folder that holds a checkpoint, or the checkpoint itself where that is a run's folder."""
    is_folder = path.suffix.lower() not in MODEL_SUFFIXES and any(path in file.name.parents for file in own)
    return path if is_folder else path.parent


def share_out(bundle: Bundle, found: Sequence[tuple[Format, Found]]) -> list[Bundle]:
    """A bundle for each checkpoint, with its extras."""
    formats, homes = [format for format, _ in found], [_home(one.path, one.files) for _, one in found]
    at: dict[PurePosixPath, list[int]] = defaultdict(list)
    below: dict[PurePosixPath, list[int]] = defaultdict(list)
    claims: dict[File, list[int]] = defaultdict(list)
    for index, (home, (_, one)) in enumerate(zip(homes, found, strict=True)):
        at[home].append(index)
        for folder in home.parents:
            below[folder].append(index)
        for file in one.files:
            claims[file].append(index)
    # A network that was exported beside its Stable-Baselines3 zip needs the zip's companions too.
    mixed = {home for home, indices in at.items() if len({formats[index].name for index in indices}) > 1}
    lent = [file for file, by in claims.items() if formats[by[0]].extras == "own" and homes[by[0]] in mixed]
    left = [file for file in bundle if file not in claims]
    # A run whose only model is damaged keeps its files to itself.
    ruined = {file.name.parent for file in damaged_checkpoints(bundle.only(left))} - at.keys() - below.keys()
    ruined -= {folder for folder in ruined if folder.parent in at and ZOO_FOLDER.search(folder.name)}
    extras: list[list[File]] = [[] for _ in found]
    contested: list[set[str]] = [set(bundle.sorting.contested) for _ in found]

    for file in extras_among([*left, *lent]):
        folder = next(one for one in file.name.parents if one in at or one in below)
        rest, near = file.name.relative_to(folder), at.get(folder) or below[folder]
        # A branch without a policy may be another experiment's.
        is_aside = len(rest.parts) > (2 if folder in at else 1)
        if (is_aside and len(found) > 1) or not ruined.isdisjoint(file.name.parents):
            continue
        if is_named_as_log(file):
            near = [] if is_aside else [index for index in near if formats[index].extras == "all"]
        named = [index for index in near if is_named_after(label_of(found[index][1].path), rest)]
        for index in named or near:
            if index not in claims.get(file, ()):
                extras[index].append(file)
                contested[index] |= {str(file)} if is_aside else set()
    for index, files in enumerate(extras):
        for file in files:
            claims[file].append(index)
    for file, indices in claims.items():
        # Settings describe all the policies of their folder. Statistics and logs are of one training.
        alike = Counter(formats[index].name for index in indices)
        if max(alike.values()) > 1 and not is_settings(file):
            labels = {one: label_of(found[one][1].path) for one in indices if alike[formats[one].name] > 1}
            # The best and the final policy of one training share its log.
            is_shared = (
                is_named_as_log(file) and len({(homes[one], training_of(labels[one])) for one in labels}) == 1
            )
            for index, label in labels.items():
                contested[index] |= set() if is_shared and STAGE.search(label) else {str(file)}

    unused: list[list[str]] = [[] for _ in found]
    for file in (file for file in left if file not in claims):
        above = next((one for one in file.name.parents if one in at), None)
        for index in range(1) if len(found) == 1 else at[above] if above else ():
            unused[index].append(str(file.name.relative_to(above) if above else file.name))
    bundles = []
    for index, (_, one) in enumerate(found):
        chosen = bundle.only([*one.files, *extras[index]])
        doubtful = tuple(str(file) for file in chosen if str(file) in contested[index])
        sorting = Sorting(tuple(map(str, extras[index])), doubtful, shortened(unused[index]))
        bundles.append(replace(chosen, sorting=sorting))
    return bundles


def shortened(names: Sequence[str]) -> tuple[str, ...]:
    more = len(names) - _MOST_NAMED
    return (*names[:_MOST_NAMED], f"{more:,} more") if more > 1 else tuple(names)


def without_stage(label: str) -> str:
    """Stricter than `training_of`: a short number, as in `lander_g5`, may tell two experiments apart."""
    counted = r"(checkpoint|ckpt|steps?|epoch|episode|iter(ation)?)[\W_]*\d*|\d{3,}|\d+[km]\b"
    return re.sub(rf"{counted}|{STAGE.pattern}|model|[\W_]", "", label.lower())


def training_of(label: str) -> str:
    """The same for the stages of one training: `actor_best`, `actor_final` and `actor_5000`."""
    return re.sub(rf"(seed_?\d+)|{STAGE.pattern}|model|steps?|[\W\d_]", r"\1", label)
