"""Which device a policy runs on, and how many episodes share a batch there."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Callable

from rollscope.checkpoints.card import Workload
from rollscope.errors import BadInput

# On the CPU a batch only spreads the cost of a call, which convolutions and planners hardly feel.
# One worker simulates a shard, so a wider one on a GPU would leave cores idle.
# The widths divide the default numbers of episodes, since a shard's spare rows are computed in vain.
_WIDTHS: dict[Workload, dict[str, int]] = {
    "small": {"cpu": 25, "cuda": 25},
    "kernel": {"cpu": 10, "cuda": 10},
    "convolution": {"cpu": 1, "cuda": 10},
    "planner": {"cpu": 1, "cuda": 32},
    # The user's own object may keep an episode's state inside itself.
    "python": {"cpu": 1, "cuda": 1},
}


def shard_width(workload: Workload, device: str) -> int:
    return _WIDTHS[workload][device.partition(":")[0]]


def count_gpus() -> int:
    """Looks for NVIDIA's driver first, which spares a machine without one the import of torch."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count()


def choose_device(asked: str, gpu_pays: bool, gpus: Callable[[], int] = count_gpus) -> str:
    """`cpu` or `cuda:N`. `gpu_pays` decides `auto`."""
    asked = asked.strip().lower()
    if asked == "cpu":
        return asked
    if asked == "auto":
        return "cuda:0" if gpu_pays and gpus() else "cpu"
    named = re.fullmatch(r"cuda(?::(\d+))?", asked)
    if named is None:
        raise BadInput(f"{asked!r} is not a device. Use auto, cpu, cuda or cuda:N.")
    index, count = int(named[1] or 0), gpus()
    if index >= count:
        found = f"only {count} CUDA device{'s' * (count > 1)}" if count else "no CUDA device"
        raise BadInput(f"{asked} was asked for, but torch finds {found} here. Use the device auto or cpu.")
    return f"cuda:{index}"
