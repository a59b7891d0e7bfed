"""A specimen's torch file as another machine or training script would have saved it."""

import io

import torch

from tests.formats.arrivals.specimens import torch_bytes, unzipped, zipped

TORCH_KINDS = ("sb3-zoo", "sb3-goal", "gp", "tdmpc2", "mlagents-torch", "cleanrl", "mlp")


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
