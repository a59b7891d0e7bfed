"""Settles a run's device, given the GPUs of this machine or of the cluster that will play it."""

from __future__ import annotations

from collections.abc import Callable

from rollscope.errors import BadInput
from rollscope.workers.devices import choose_device
from rollscope.workers.gpus import ANY_GPU


def local_device(asked: str, gpu_pays: bool, gpus: Callable[[], int]) -> str:
    """`cpu`, `cuda:N`, or `cuda` for all of several GPUs."""
    device = choose_device(asked, gpu_pays, gpus)
    return ANY_GPU if device != "cpu" and ":" not in asked and gpus() > 1 else device


def cluster_device(asked: str, gpu_pays: bool, gpus: Callable[[], int]) -> str:
    """`cpu` or `cuda`."""
    asked = asked.strip().lower()
    if asked.startswith("cuda:"):
        raise BadInput(f"Ray chooses the GPUs, so {asked} cannot be asked for. Use the device cuda.")
    if asked == ANY_GPU and not gpus():
        raise BadInput("cuda was asked for, but the Ray cluster has no GPU. Use the device auto or cpu.")
    return "cpu" if choose_device(asked, gpu_pays, gpus) == "cpu" else ANY_GPU
