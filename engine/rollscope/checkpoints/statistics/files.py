"""The files that hold observation statistics, known by their content or else their name."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollscope.checkpoints.statistics.moments import (
    HOW_TO_SAVE,
    Statistics,
    find_moments,
    of_vec_normalize,
    width_of_unnamed,
    words_of,
)
from rollscope.checkpoints.weights import named_values
from rollscope.errors import BadInput
from rollscope.files.archives import member_names
from rollscope.files.arrays import is_npy, is_npz, read_npy, read_npz
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Record
from rollscope.files.safetensor_files import is_safetensors, read_safetensors
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.tables import read_table
from rollscope.files.text import read_json, read_text, read_yaml

_LARGEST, _SMALL = 16 << 20, 1 << 18
_SUFFIXES = (
    ".json",
    ".yml",
    ".yaml",
    ".npz",
    ".npy",
    ".pkl",
    ".pickle",
    ".joblib",
    ".csv",
    ".txt",
    ".pt",
    ".pth",
)
_NAMED = re.compile(
    r"normali[sz](er|ation)|vec ?norm|scaler|z ?filter|\brms\b|running (ms|mean|stat)"
    r"|\b(obs|ob|observations?|states?) ?(norm|stat|mean|std|var)|\bnorm (stat|param)|^(norm|normali[sz]e)$"
)
_MOMENT = re.compile(r"\b(means?|mu|std|stds|sigma|vars?|variances?)\b")
_MEAN_COLUMN = re.compile(r"(obs\w*|state|input|feature|running|x)?means?")
_HINTED = re.compile(r"\b(stats?|statistics|moments|preprocess\w*)\b")
_OF_OBSERVATIONS = re.compile(r"\b(obs|ob|observations?|states?) (norm|stat|mean|std|var|rms|scaler)")
# Files of results have means and deviations too.
_OF_OTHER_THINGS = re.compile(
    r"\b(results?|eval\w*|metrics?|progress|reference|summary|rewards?|rew|returns?|ret|values?|actions?"
    r"|scores?|loss(es)?|grad)\b"
)


@dataclass(frozen=True)
class Offer:
    """One set of statistics, which may take two files: `obs_mean.npy` and `obs_std.npy`."""

    files: tuple[File, ...]
    statistics: Statistics | None
    problem: str = ""
    """Why there are none."""
    width: int | None = None
    """Set where the problem concerns only a policy that takes so many observations."""

    @property
    def is_meant(self) -> bool:
        """Whether it is clearly for observations, and not any table of means that happens to lie there."""
        said = self.statistics.named_for_observations if self.statistics else self.width is None
        return said or is_named_so(self.files[0])


def _stem(file: File) -> str:
    return " ".join(words_of(file.name.stem))


def is_vec_normalize(file: File) -> bool:
    """The usual name counts too, so that a damaged one is reported."""
    if re.fullmatch(r".*vec_?normali[sz]e.*\.pkl", file.name.name.lower()):
        return True
    head = file.head(128)
    return head.startswith(b"\x80") and b"VecNormalize" in head


def is_named_so(file: File) -> bool:
    stem = _stem(file)
    is_data = file.name.suffix.lower() in ("", *_SUFFIXES)
    return is_data and bool(_NAMED.search(stem)) and not _is_of_other_things(stem)


def _is_of_other_things(stem: str) -> bool:
    return bool(_OF_OTHER_THINGS.search(stem)) and not _OF_OBSERVATIONS.search(stem)


def offers(files: Iterable[File]) -> list[Offer]:
    found: list[Offer] = []
    halves: dict[tuple[object, str], list[File]] = {}
    for file in files:
        stem = _stem(file)
        if is_vec_normalize(file):
            found += _offer([file])
        elif file.size > _LARGEST or _is_of_other_things(stem):
            continue
        elif len(_MOMENT.findall(stem)) == 1 and _is_vector(file):
            halves.setdefault((file.name.parent, _MOMENT.sub("", stem)), []).append(file)
        elif _may_hold_them(file):
            found += _offer([file])
    return found + [offer for group in halves.values() for offer in _offer(group)]


def _is_vector(file: File) -> bool:
    try:
        with reading(file.name):
            return file.size < _SMALL and np.asarray(_content(file), float).squeeze().ndim == 1
    except BadInput:
        return False


def _may_hold_them(file: File) -> bool:
    """A cheap look. Statistics that lie inside a file of weights are left to its format."""
    is_named = is_named_so(file) or (
        file.size < _SMALL and any(pattern.search(_stem(file)) for pattern in (_HINTED, _MOMENT))
    )
    try:
        if is_npz(file):
            text = " ".join(member_names(file.location))
        elif is_pickle(file) or is_torch_file(file) or is_safetensors(file) or is_npy(file):
            if mentions(file, "weight", "kernel", within=1 << 18):
                return False
            return is_named or mentions(file, "mean", "Mean", "sigma", within=1 << 16)
        else:
            is_text = file.name.suffix.lower() in (".json", ".yml", ".yaml")
            text = read_text(file) if is_text and file.size < 1 << 20 else ""
    except BadInput:
        text = ""
    return is_named or bool(re.search("mean|sigma", text, re.IGNORECASE))


def _offer(files: Sequence[File]) -> list[Offer]:
    name = " and ".join(file.name.name for file in files)
    is_named = is_named_so(files[0]) or is_vec_normalize(files[0])
    try:
        with reading(files[0].name):
            contents = [_content(file) for file in files]
    except BadInput as error:
        has_means = re.search(rb"(?i)(?<![\w/])(obs_)?mean\b", files[0].head(4096))
        is_meant = is_named or (has_means and _HINTED.search(_stem(files[0])))
        return [Offer(tuple(files), None, str(error))] if is_meant else []
    try:
        with reading(files[0].name):
            statistics = _statistics(files, contents, name)
    except BadInput as error:
        return [Offer(tuple(files), None, str(error))]
    if statistics:
        return [Offer(tuple(files), statistics)]
    if width := width_of_unnamed(contents[0]):
        problem = f"{files[0]} may hold observation statistics, but its names do not say so. {HOW_TO_SAVE}"
        return [Offer(tuple(files), None, problem, width)]
    problem = f"{files[0]} is named like observation statistics, but none can be read from it. {HOW_TO_SAVE}"
    return [Offer(tuple(files), None, problem)] if is_named else []


def _content(file: File) -> Any:
    refuse_placeholder(file)
    if is_npz(file):
        return read_npz(file)
    if is_npy(file):
        return read_npy(file)
    if is_safetensors(file):
        return read_safetensors(file)
    if is_pickle(file) or is_torch_file(file):
        return read_pickle(file)
    readers = {".json": read_json, ".yml": read_yaml, ".yaml": read_yaml, ".csv": _numbers, ".txt": _numbers}
    read = readers.get(file.name.suffix.lower())
    return read(file) if read else None


def _numbers(file: File) -> Any:
    """The columns of a table with a row for each observation, or what `numpy.savetxt` wrote."""
    if table := read_table(file, lambda keys: any(map(_MEAN_COLUMN.fullmatch, keys))):
        return {
            name: table.numbers(name) for name in table.header if _MOMENT.search(" ".join(words_of(name)))
        }
    try:
        return np.loadtxt(io.StringIO(read_text(file).replace(",", " ") or "empty"))
    except ValueError:
        return None


def _statistics(files: Sequence[File], contents: Sequence[Any], name: str) -> Statistics | None:
    first = contents[0]
    if isinstance(first, Record) and "norm_obs" in first.attributes:
        return of_vec_normalize(first.attributes, name)
    # The files' names may say anything more, such as the task or the step.
    roles = [role for file in files for role in _MOMENT.findall(_stem(file))]
    if roles and isinstance(first, np.ndarray | list | tuple) and not np.asarray(first).dtype.hasobject:
        # `mean_std.npy` has a row for each.
        vectors = first if len(files) == 1 and len(roles) == len(first) == 2 else contents
        found = find_moments(dict(zip(roles, vectors, strict=False)), name)
        return found and replace(found, named_for_observations=is_named_so(files[0]))
    return find_moments(named_values(first), name)


def offer_within(file: File, entries: Mapping[str, Any]) -> Offer | None:
    """The statistics that a script saved in one file with its weights."""
    try:
        statistics = find_moments(named_values(dict(entries)), file.name.name)
    except BadInput as error:
        return Offer((file,), None, str(error))
    # A `VecNormalize`, or a filter of the script's own, may lie among them as an object.
    objects = {key: value for key, value in entries.items() if isinstance(value, Record)}
    for key, value in objects.items():
        if "norm_obs" in value.attributes:
            return Offer((file,), replace(of_vec_normalize(value.attributes, file.name.name), keys=(key,)))
    if statistics:
        return Offer((file,), replace(statistics, named_for_observations=True))
    for key, value in objects.items():
        kind, name = (" ".join(words_of(text)) for text in (value.short_name, key))
        if _NAMED.search(kind) and not _OF_OTHER_THINGS.search(f"{kind} {name}"):
            return Offer(
                (file,), None, f"{file} holds a {value.short_name}, which cannot be read. {HOW_TO_SAVE}"
            )
    return None
