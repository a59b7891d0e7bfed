"""Says what files seem to be when no format recognises them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Any

import numpy as np

from rollscope.checkpoints.format import Format
from rollscope.checkpoints.weights import as_weights, list_shapes
from rollscope.errors import USE_OWN_CODE, BadInput, HoldsCode
from rollscope.files import arrays, onnx_models, pickles, safetensor_files, tensorflow_checkpoints
from rollscope.files.archives import is_torch_zip, member_names
from rollscope.files.bundle import Bundle, File
from rollscope.files.damage import reading
from rollscope.files.records import Record
from rollscope.files.signatures import PLACEHOLDERS, Kind, kind_of

_MOST_FILES = 500
_MOST_OPENED = 8
_LARGEST_OPENED = 256 << 20
_DEEPEST = 4
_MOST_ENTRIES = 10_000


class Concern(IntEnum):
    """The lower, the likelier that this file is the one that the user meant as the checkpoint."""

    BROKEN = 0
    FOREIGN = 1
    COMPANION = 2
    UNRELATED = 3
    UNKNOWN = 4


@dataclass(frozen=True)
class Verdict:
    concern: Concern
    text: str
    """Follows the file's name."""
    is_useless: bool = False
    """It is sound, but known to hold no policy."""

    @property
    def is_loadable(self) -> bool:
        return self.concern != Concern.BROKEN and not self.is_useless


_ADD_POLICY = "Add the checkpoint that training saved with it."
_CUT_OFF = "is cut off or damaged. Copy it again, or wait until training has finished writing it."
_BUFFER = Verdict(
    Concern.COMPANION, f"is a replay buffer or recorded experience, not a policy. {_ADD_POLICY}", True
)
_STATISTICS = Verdict(Concern.COMPANION, f"holds VecNormalize statistics, but no policy. {_ADD_POLICY}", True)
_JAX = Verdict(Concern.FOREIGN, "holds JAX or Flax parameters, without the network that uses them.")
_BY_KIND: dict[Kind, tuple[Concern, str]] = {
    **{kind: (Concern.BROKEN, text) for kind, text in PLACEHOLDERS.items()},
    "zeros": (Concern.BROKEN, "starts with nothing but zeros, as an interrupted copy does. Copy it again."),
    "zip": (Concern.BROKEN, f"is a zip archive that {_CUT_OFF}"),
    "torch": (Concern.BROKEN, f"is a torch file that {_CUT_OFF}"),
    "tar": (Concern.BROKEN, f"is a tar archive that {_CUT_OFF}"),
    "compressed": (
        Concern.BROKEN,
        "is compressed, and is either cut off or no tar archive. Decompress it and add the result.",
    ),
    "rar": (
        Concern.BROKEN,
        "is a RAR archive, which is not opened. Unpack it, or pack it as .zip or .tar.gz.",
    ),
    "7z": (Concern.BROKEN, "is a 7z archive, which is not opened. Unpack it, or pack it as .zip or .tar.gz."),
    "zstd": (Concern.BROKEN, "is compressed with Zstandard or LZ4. Decompress it and add the result."),
    "hdf5": (Concern.FOREIGN, "is an HDF5 file, such as a Keras model or a data set."),
    "tflite": (Concern.FOREIGN, "is a TensorFlow Lite model."),
    "tensorflow": (Concern.FOREIGN, "is a TensorFlow graph or SavedModel, but not from ML-Agents."),
    "flax": (_JAX.concern, _JAX.text),
    "ort": (Concern.FOREIGN, "is in onnxruntime's own format. Upload the .onnx file that it was made from."),
    "sentis": (Concern.FOREIGN, "is a Unity Sentis model. Upload the .onnx file that it was made from."),
    "program": (Concern.FOREIGN, "is part of a torch.export program, which is code."),
    "events": (Concern.COMPANION, f"is a TensorBoard log, which holds no policy. {_ADD_POLICY}"),
    "table": (Concern.COMPANION, f"is a table, such as a training log, and holds no policy. {_ADD_POLICY}"),
    "settings": (
        Concern.COMPANION,
        f"holds settings or results as text, and no weights that Rollscope can read. {_ADD_POLICY}",
    ),
    "python": (Concern.UNRELATED, "is Python source, not a checkpoint. Give the weights that it saved."),
    "picture": (Concern.UNRELATED, "is a picture, not a checkpoint."),
    "video": (Concern.UNRELATED, "is a video, not a checkpoint."),
    "document": (Concern.UNRELATED, "is a document, not a checkpoint."),
    "text": (Concern.UNKNOWN, "is plain text, not a checkpoint."),
    "unknown": (Concern.UNKNOWN, "is of no kind that Rollscope knows."),
}
# An empty marker, a report or a compressed log among other files is not what went wrong.
_CHECKPOINT_NAME = re.compile(
    r"\.(zip|pt|pth|pkl|pickle|onnx|pb|ckpt|bin|safetensors|tar|tgz|tar\.gz|\w+_model)$"
)
_OFTEN_HARMLESS = ("empty", "zeros", "html", "compressed")
_USELESS = ("events", "picture", "video", "document", *_OFTEN_HARMLESS)


def explain_unrecognised(bundle: Bundle, formats: Sequence[Format]) -> str:
    """One message about the file that is likeliest to have been meant as the checkpoint."""
    titles = dict.fromkeys(format.title for format in formats if format.name != "baseline")
    known = f"Rollscope reads: {', '.join(titles)}."
    if not len(bundle):
        return f"There are no files here: the folder or archive is empty. Give a checkpoint.\n\n{known}"
    file, verdict = _likeliest(bundle)
    among = f"None of the {len(bundle):,} files is a checkpoint that can be read. " if len(bundle) > 1 else ""
    # Whoever has a damaged file needs a sound copy, not another format.
    if verdict.concern == Concern.BROKEN:
        return f"{among}{file} {verdict.text}"
    way_out = USE_OWN_CODE if verdict.is_loadable else "Give a checkpoint of one of those."
    return f"{among}{file} {verdict.text}\n\n{known} {way_out}"


def may_hold_policy(bundle: Bundle) -> bool:
    """Whether the user's own code might make a policy of files that were refused."""
    return bool(len(bundle)) and _likeliest(bundle)[1].is_loadable


def _likeliest(bundle: Bundle) -> tuple[File, Verdict]:
    return min(_verdicts(bundle), key=lambda pair: pair[1].concern)


def damaged_checkpoints(bundle: Bundle) -> dict[File, str]:
    """The files that are named like a checkpoint but plainly broken, each with its message."""
    damaged = {}
    for file in bundle:
        name = file.name.name.lower()
        if not _CHECKPOINT_NAME.search(name) or re.search("buffer|optim", name) or _holds_data(file):
            continue
        if onnx_models.is_cut_off_onnx(file):
            damaged[file] = f"{file} is an ONNX model that {_CUT_OFF}"
        elif (kind := kind_of(file)) in (*PLACEHOLDERS, "zip", "torch"):
            damaged[file] = f"{file} {_BY_KIND[kind][1]}"
    return damaged


def _verdicts(bundle: Bundle) -> Iterator[tuple[File, Verdict]]:
    def named_so(file: File) -> bool:
        return bool(_CHECKPOINT_NAME.search(file.name.name.lower()))

    opened = 0
    for file in sorted(bundle, key=lambda file: (not named_so(file), -file.size))[:_MOST_FILES]:
        if _holds_data(file):
            opened += 1
            if opened <= _MOST_OPENED:
                yield file, _judge_data(file)
        elif onnx_models.is_cut_off_onnx(file):
            yield file, Verdict(Concern.BROKEN, f"is an ONNX model that {_CUT_OFF}")
        elif tensorflow_checkpoints.is_index(file) or ".data-0" in file.name.name:
            advice = "If it is from ML-Agents, add frozen_graph_def.pb or the whole results folder."
            yield file, Verdict(Concern.FOREIGN, f"is part of a TensorFlow checkpoint. {advice}")
        else:
            kind = kind_of(file)
            concern, text = _BY_KIND[kind]
            harmless = kind in _OFTEN_HARMLESS and len(bundle) > 1 and not named_so(file)
            yield file, Verdict(Concern.UNKNOWN if harmless else concern, text, kind in _USELESS)


def _holds_data(file: File) -> bool:
    tests = (pickles.is_torch_file, pickles.is_pickle, arrays.is_npy, arrays.is_npz)
    return any(test(file) for test in (*tests, safetensor_files.is_safetensors))


def _judge_data(file: File) -> Verdict:
    try:
        with reading(file.name):
            # By name, since a buffer can take gigabytes to read.
            if pickles.is_pickle(file) and pickles.mentions(
                file, "ReplayBuffer", "RolloutBuffer", within=256
            ):
                return _BUFFER
            if file.size > _LARGEST_OPENED:
                return Verdict(Concern.FOREIGN, f"holds {file.size >> 20:,} MiB of data in no known layout.")
            return _judge_value(_read_data(file))
    except BadInput as error:
        if isinstance(error, HoldsCode):
            return Verdict(Concern.FOREIGN, "is a TorchScript program that cannot be read as data.")
        # A whole torch file may hold what only torch reads, such as quantised tensors, and so for joblib.
        is_whole = isinstance(error.__cause__, ValueError) and (
            is_torch_zip(member_names(file.location)) or pickles.mentions(file, "joblib.numpy_pickle")
        )
        return Verdict(Concern.FOREIGN if is_whole else Concern.BROKEN, str(error).removeprefix(f"{file} "))


def _read_data(file: File) -> Any:
    if arrays.is_npy(file):
        return arrays.read_npy(file)
    if arrays.is_npz(file):
        return arrays.read_npz(file)
    if safetensor_files.is_safetensors(file):
        return safetensor_files.read_safetensors(file)
    return pickles.read_pickle(file)


def _judge_value(value: Any) -> Verdict:
    entries = dict(islice(_entries(value, "", 0), _MOST_ENTRIES))
    records = [entry for entry in entries.values() if isinstance(entry, Record)]
    words = {word for key in entries for word in key.lower().split(".")}
    weights = {key: array for key, array in as_weights(entries).items() if array.ndim}
    if any(record.short_name == "VecNormalize" for record in records) or ("obs_rms" in words and not weights):
        return _STATISTICS
    if modules := [record for record in records if "_modules" in record.attributes]:
        return Verdict(
            Concern.FOREIGN,
            f"is a whole pickled network ({modules[0].name}). Its forward pass is code.",
        )
    if any(record.name.startswith(("jax", "flax", "haiku")) for record in records) or (
        {"params", "kernel"} <= words
    ):
        return _JAX
    if not weights and ("<optimiser>" in words or any(".optim." in record.name for record in records)):
        return Verdict(Concern.COMPANION, f"holds an optimiser's state, but no policy. {_ADD_POLICY}", True)
    if any("buffer" in record.short_name.lower() for record in records) or (
        words & {"actions", "action", "acts"}
        and words & {"observations", "obs", "states", "rewards"}
        and not words & {"weight", "bias"}
    ):
        return _BUFFER
    if {"timesteps", "results"} <= words:
        return Verdict(
            Concern.COMPANION, f"is a log of evaluations, which holds no policy. {_ADD_POLICY}", True
        )
    if isinstance(value, Record):
        return Verdict(Concern.FOREIGN, f"is a pickled {value.name}, which no format reads.")
    if isinstance(value, np.ndarray):
        table = " If it is a Q-table, put q_table in its name." * (value.ndim > 1 and value.dtype.kind == "f")
        return Verdict(
            Concern.UNRELATED, f"holds one array of shape {list(value.shape)}, not a network.{table}"
        )
    if any(array.dtype.kind == "f" and np.isnan(array).any() for array in weights.values()):
        return Verdict(Concern.BROKEN, "holds NaN, so its training diverged. Use an earlier checkpoint.")
    if weights:
        return Verdict(
            Concern.FOREIGN,
            f"holds weights in a layout that no format knows: {list_shapes(weights)}. Weights alone do not "
            "say how the layers connect.",
        )
    return Verdict(Concern.COMPANION, f"holds settings or other plain data, but no weights. {_ADD_POLICY}")


def _entries(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """The leaves under dotted names. An optimiser's state counts as one."""
    if isinstance(value, dict) and "param_groups" in value:
        yield f"{path}<optimiser>", None
    elif isinstance(value, dict | list | tuple) and depth < _DEEPEST:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _entries(part, f"{path}{key!s:.80}.", depth + 1)
    else:
        yield path.removesuffix("."), value
