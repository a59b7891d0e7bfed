"""The HDF5 files that Keras writes, as plain data."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading

_MARK = b"\x89HDF\r\n\x1a\n"
_BUILT_IN_FILTERS = (1, 2, 3)  # Deflate, shuffle and a checksum
_NOT_READ = re.compile(r"_?optimizer(_weights)?|_?(compile_)?metrics|_loss_tracker")
_TORCH_NAMES = {
    "kernel": "weight", "W": "weight", "gamma": "weight", "bias": "bias", "b": "bias", "beta": "bias",
    "moving_mean": "running_mean", "running_mean": "running_mean",
    "moving_variance": "running_var", "running_std": "running_var",
}  # fmt: skip
# Keras 3 numbers a layer's weights, so their dimensions tell what they are.
_NUMBERED = {
    (2,): ("kernel",),
    (2, 1): ("kernel", "bias"),
    (4,): ("kernel",),
    (4, 1): ("kernel", "bias"),
    (1, 1): ("gamma", "beta"),
    (1, 1, 1, 1): ("gamma", "beta", "moving_mean", "moving_variance"),
    (1, 1, 0): ("mean", "variance", "count"),
    (2, 2, 1): ("kernel", "recurrent_kernel", "bias"),
    (2, 2, 2): ("kernel", "recurrent_kernel", "bias"),
}
_KERAS_EPSILON, _TORCH_EPSILON = 1e-3, 1e-5


@dataclass
class Tree:
    """Attributes are text or lists of text. Groups and arrays are under their paths from the root."""

    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)


def is_hdf5(file: File) -> bool:
    return file.head(len(_MARK)) == _MARK


def read_hdf5(file: File) -> Tree:
    """Without the optimiser's state. It is empty for a file that Keras did not write."""
    import h5py

    saved, size = Tree(), 0
    with reading(file.name), file.location.open("rb") as stream:
        try:
            root = h5py.File(stream, "r")
        except OSError as error:
            raise EOFError from error
        with root:
            marks = {"layer_names", "layer_names0", "model_config"}
            if marks.isdisjoint(root.attrs) and "vars" not in list(root):
                return saved
            pending = [("", root)]
            while pending:
                path, node = pending.pop()
                saved.addresses[path] = h5py.h5o.get_info(node.id).addr
                if len(saved.addresses) > limits.MEMBERS or len(path) > limits.NAME_LENGTH:
                    raise ValueError("it holds too many groups")
                if isinstance(node, h5py.Dataset):
                    plan = node.id.get_create_plist()
                    filters = {plan.get_filter(index)[0] for index in range(plan.get_nfilters())}
                    if node.is_virtual or plan.get_external_count() or not filters <= {*_BUILT_IN_FILTERS}:
                        raise ValueError(f"{path} needs another file or a filter plugin")
                    size += math.prod(node.shape or ()) * node.dtype.itemsize
                    if size > limits.TENSOR_BYTES:
                        raise ValueError(f"it holds more than {limits.TENSOR_BYTES // limits.GIB} GiB")
                    if node.dtype.kind in "biuf" and node.shape is not None:
                        saved.arrays[path] = np.asarray(node[()])
                    continue
                saved.attributes[path] = {key: _text(value) for key, value in node.attrs.items()}
                for name in node:
                    if not isinstance(node.get(name, getlink=True), h5py.HardLink):
                        raise ValueError(f"{name} is a link")
                    if path or not _NOT_READ.fullmatch(name):
                        # Some releases on Windows joined the names with backslashes.
                        pending.append((f"{path}/{name}".removeprefix("/").replace("\\", "/"), node[name]))
    return saved


def _text(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [_text(part) for part in value.flat]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def read_layers(file: File) -> dict[str, np.ndarray]:
    """The weights in saved layer order, as the state_dict of a torch network that computes the same.

    So a linear layer that follows convolutions takes its inputs flattened as [channels, height, width], and
    a batch norm's variance makes up for Keras's larger epsilon. A layer norm's epsilon (1e-3) cannot be made
    up for. Other kinds of weights keep Keras's names. It is empty for a file that Keras did not write.
    """
    saved = read_hdf5(file)
    with reading(file.name):
        layers = _numbered_layers(saved) if "vars" in saved.attributes else named_layers(saved)
        weights: dict[str, np.ndarray] = {}
        channels = flattened = 0
        for layer, parts in layers.items():
            for part, array in parts.items():
                name = part if "recurrent_kernel" in parts else _TORCH_NAMES.get(part, part)
                if name == "weight" and array.ndim == 4:
                    array, channels, flattened = array.transpose(3, 2, 0, 1), array.shape[3], 0
                elif name == "weight" and array.ndim == 2:
                    array, flattened = array.T, flattened or len(array)
                    if channels and array.shape[1] == flattened and flattened % channels == 0:
                        array = array.reshape(len(array), -1, channels).swapaxes(1, 2).reshape(array.shape)
                elif name == "running_var":
                    array = array + (_KERAS_EPSILON - _TORCH_EPSILON)
                weights[f"{re.sub(r'[./]', '_', layer)}.{name}"] = array
        return weights


def _listed(attributes: dict[str, Any], key: str) -> list[str]:
    """Keras splits a long list over numbered attributes."""
    keys = [key, *(f"{key}{number}" for number in range(len(attributes)))]
    return [name for one in keys for name in attributes.get(one, ())]


def _split(name: str) -> tuple[str, str]:
    """A weight's layer and part. Keras 1 wrote `dense_1_W`, and later releases `dense_1/kernel:0`."""
    name = name.partition(":")[0]
    owner, _, part = name.rpartition("/")
    old = re.fullmatch(r"(.+?)_(W|b|gamma|beta|running_mean|running_std)", name)
    return (old[1], old[2]) if old and not owner else (owner, part)


def named_layers(saved: Tree) -> dict[str, dict[str, np.ndarray]]:
    """Each layer's weights in a file of Keras 1 or 2, in Keras's own layouts."""
    root = "model_weights" if "model_weights" in saved.attributes else ""
    layers: dict[str, dict[str, np.ndarray]] = {}
    for layer in [*_listed(saved.attributes.get(root, {}), "layer_names"), "top_level_model_weights"]:
        group = f"{root}/{layer}".removeprefix("/")
        names = _listed(saved.attributes.get(group, {}), "weight_names")
        split = [_split(name) for name in names]
        own: dict[str, dict[str, np.ndarray]] = {}
        is_nested = len({owner for owner, _ in split}) > 1
        for name, (owner, part) in zip(names, split, strict=True):
            parts = own.setdefault(owner if is_nested else layer, {})
            parts[part + "_" * (part in parts)] = saved.arrays[f"{group}/{name}"]
        # Two models inside one may name their layers alike.
        layers |= {f"{layer}/{owner}" if owner in layers else owner: parts for owner, parts in own.items()}
    return layers


def _numbered_layers(saved: Tree) -> dict[str, dict[str, np.ndarray]]:
    layers = {}
    groups: dict[str, list[str]] = {}
    for path in sorted(saved.arrays, key=lambda path: (len(path), path)):
        groups.setdefault(path.rpartition("/")[0], []).append(path)
    # The file lists its groups by name, but they lie in the order in which they were written.
    order = sorted(groups, key=lambda group: max(saved.addresses[path] for path in groups[group]))
    # A subclassed model is written in the alphabet's order. Its layers' names count them as they were made.
    made = {one: re.fullmatch(r"dense(?:_(\d+))?", saved.attributes[one].get("name", "")) for one in order}
    if all(made.values()) and not all(group.startswith("layers/") for group in order):
        order = sorted(
            order, key={one: int(match[1] or 0) for one, match in made.items() if match}.__getitem__
        )
    for group in order:
        arrays = [saved.arrays[path] for path in groups[group]]
        parts = _NUMBERED.get(tuple(array.ndim for array in arrays)) or map(str, range(len(arrays)))
        name = "_".join(part for part in group.split("/")[:-1] if part != "layers" and part[0] != "_")
        layers[name or "model"] = dict(zip(parts, arrays, strict=True))
    return layers
