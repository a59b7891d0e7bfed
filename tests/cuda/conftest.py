"""These tests need only torch, gpytorch, NumPy and pytest: `PYTHONPATH=engine pytest tests/cuda`."""

import os

import pytest
import torch

from benchmarks import bare  # noqa: F401


@pytest.fixture
def device():
    """ROLLSCOPE_TEST_DEVICE names another: `cpu:0` takes a GPU's code path without one."""
    if named := os.environ.get("ROLLSCOPE_TEST_DEVICE"):
        return named
    if not torch.cuda.is_available():
        pytest.skip("torch finds no CUDA device")
    return "cuda:0"
