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
from rollscope.errors import BadInput, HoldsCode
from rollscope.files import arrays, onnx_models, pickles, safetensor_files, tensorflow_checkpoints
from rollscope.files.bundle import Bundle, File
from rollscope.files.damage import reading
from rollscope.files.records import Record
from rollscope.files.signatures import PLACEHOLDERS, Kind, kind_of

_MOST_FILES = 500
_MOST_OPENED = 8
_LARGEST_OPENED = 256 << 20
_DEEPEST = 4
_MOST_ENTRIES = 10_000

_HOW_TO_EXPORT = (
    "Any other policy can come as ONNX. From PyTorch: "
    'torch.onnx.export(policy.eval(), (observations,), "policy.onnx", external_data=False). '
    "From TensorFlow or Keras use tf2onnx, and from JAX use jax2onnx."
)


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


_ADD_POLICY = "Add the checkpoint that training saved with it."
_CUT_OFF = "is cut off or damaged. Copy it again, or wait until training has finished writing it."
_EXPORT = "Export the policy to ONNX."
_BUFFER = Verdict(
    Concern.COMPANION, f"is a replay buffer or recorded experience, not a policy. {_ADD_POLICY}"
)
_STATISTICS = Verdict(Concern.COMPANION, f"holds VecNormalize statistics, but no policy. {_ADD_POLICY}")
_JAX = Verdict(
    Concern.FOREIGN, f"holds JAX or Flax parameters, without the network that uses them. {_EXPORT}"
)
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
    "hdf5": (Concern.FOREIGN, f"is an HDF5 file, such as a Keras model or a data set. {_EXPORT}"),
    "tflite": (Concern.FOREIGN, f"is a TensorFlow Lite model. {_EXPORT}"),
    "tensorflow": (
        Concern.FOREIGN,
        f"is a TensorFlow graph or SavedModel, but not from ML-Agents. {_EXPORT}",
    ),
    "flax": (_JAX.concern, _JAX.text),
    "ort": (Concern.FOREIGN, "is in onnxruntime's own format. Upload the .onnx file that it was made from."),
    "sentis": (Concern.FOREIGN, "is a Unity Sentis model. Upload the .onnx file that it was made from."),
    "program": (
        Concern.FOREIGN,
        f"is part of a torch.export program, and Rollscope never runs code from a file. {_EXPORT}",
    ),
    "events": (Concern.COMPANION, f"is a TensorBoard log, which holds no policy. {_ADD_POLICY}"),
    "table": (Concern.COMPANION, f"is a table, such as a training log, and holds no policy. {_ADD_POLICY}"),
    "settings": (Concern.COMPANION, f"holds settings or results as text, but no weights. {_ADD_POLICY}"),
    "python": (
        Concern.UNRELATED,
        "is Python source, and an upload is never run. Upload the weights that it saved; your own code can "
        "be loaded with --plugin when Rollscope starts.",
    ),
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


def explain_unrecognised(bundle: Bundle, formats: Sequence[Format]) -> str:
    """One message about the file that is likeliest to have been meant as the checkpoint."""
    offer = "\n".join(
        [
            "Rollscope reads:",
            *(f"- {format.title}: {format.upload}" for format in formats if format.name != "baseline"),
            _HOW_TO_EXPORT,
        ]
    )
    if not len(bundle):
        return f"There are no files here: the folder or archive is empty.\n\n{offer}"
    file, verdict = min(_verdicts(bundle), key=lambda pair: pair[1].concern)
    among = f"None of the {len(bundle):,} files is a checkpoint that can be read. " if len(bundle) > 1 else ""
    # Whoever has a damaged file needs a sound copy, not another format.
    return f"{among}{file} {verdict.text}" + ("" if verdict.concern == Concern.BROKEN else f"\n\n{offer}")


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
            text = (
                "is part of a TensorFlow checkpoint. From ML-Agents, upload frozen_graph_def.pb or the whole "
            )
            yield (
                file,
                Verdict(Concern.FOREIGN, f"{text}results folder. Otherwise, export the policy to ONNX."),
            )
        else:
            kind = kind_of(file)
            concern, text = _BY_KIND[kind]
            harmless = kind in _OFTEN_HARMLESS and len(bundle) > 1 and not named_so(file)
            yield file, Verdict(Concern.UNKNOWN if harmless else concern, text)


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
                return Verdict(
                    Concern.FOREIGN, f"holds {file.size >> 20:,} MiB of data in no known layout. {_EXPORT}"
                )
            return _judge_value(_read_data(file))
    except BadInput as error:
        concern = Concern.FOREIGN if isinstance(error, HoldsCode) else Concern.BROKEN
        return Verdict(concern, str(error).removeprefix(f"{file} "))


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
            f"is a whole pickled network ({modules[0].name}). Its forward pass is code, which is never "
            "run from a file. Save its state_dict() if it is a plain MLP. Otherwise, export it to ONNX.",
        )
    if any(record.name.startswith(("jax", "flax", "haiku")) for record in records) or (
        {"params", "kernel"} <= words
    ):
        return _JAX
    if not weights and ("<optimiser>" in words or any(".optim." in record.name for record in records)):
        return Verdict(Concern.COMPANION, f"holds an optimiser's state, but no policy. {_ADD_POLICY}")
    if any("buffer" in record.short_name.lower() for record in records) or (
        words & {"actions", "action", "acts"}
        and words & {"observations", "obs", "states", "rewards"}
        and not words & {"weight", "bias"}
    ):
        return _BUFFER
    if {"timesteps", "results"} <= words:
        return Verdict(Concern.COMPANION, f"is a log of evaluations, which holds no policy. {_ADD_POLICY}")
    if isinstance(value, Record):
        return Verdict(Concern.FOREIGN, f"is a pickled {value.name}, which no format reads. {_EXPORT}")
    if isinstance(value, np.ndarray):
        return Verdict(Concern.UNRELATED, f"holds one array of shape {list(value.shape)}, not a network.")
    if weights:
        return Verdict(
            Concern.FOREIGN,
            f"holds weights in a layout that no format knows: {list_shapes(weights)}. Weights alone do not "
            f"say how the layers connect. {_EXPORT}",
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
