"""A specimen's weights as another machine or training script would have saved it."""

import io

import numpy as np
import torch

from tests.formats.arrivals.specimens import torch_bytes, unzipped, zipped

TORCH_KINDS = ("sb3-zoo", "sb3-goal", "sb3-script", "gp", "tdmpc2", "mlagents-torch", "cleanrl", "mlp")


def resaved(specimen, change=lambda tensor: tensor, prefix="", cuda=False):
    def convert(value):
        if isinstance(value, torch.Tensor):
            return change(value) if value.is_floating_point() else value
        if not isinstance(value, dict):
            return value
        is_state = any(isinstance(part, torch.Tensor) for part in value.values())
        return {prefix + key if is_state else key: convert(part) for key, part in value.items()}

    def resave(data):
        members = unzipped(torch_bytes(convert(torch.load(io.BytesIO(data), "cpu", weights_only=False))))
        if cuda:
            pickled = members["archive/data.pkl"]
            members["archive/data.pkl"] = pickled.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0")
            assert members["archive/data.pkl"] != pickled
        return zipped(members)

    data = specimen.files[specimen.weights]
    if specimen.weights.endswith(".zip"):
        members = unzipped(data)
        return specimen.files | {
            specimen.weights: zipped(members | {"policy.pth": resave(members["policy.pth"])})
        }
    return specimen.files | {specimen.weights: resave(data)}


def diverged(specimen):
    """For files that torch cannot save again: a NaN in every long run of weight-like floats."""
    data, run = bytearray(specimen.files[specimen.weights]), 16
    for offset in range(4):
        floats = np.frombuffer(data, "<f4", (len(data) - offset) // 4, offset)
        plausible = np.r_[False, (abs(floats) > 1e-6) & (abs(floats) < 10), False]
        starts, ends = np.flatnonzero(np.diff(plausible)).reshape(-1, 2).T
        floats[starts[ends - starts >= run] + run // 2] = np.nan
    return specimen.files | {specimen.weights: bytes(data)}
