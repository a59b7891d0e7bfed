"""These tests need only torch, gpytorch, NumPy and pytest: `PYTHONPATH=engine pytest tests/cuda`.

Those in installed/ go through the readers and the workers, and join in where Rollscope's libraries are.
"""

import os
from importlib.util import find_spec

import pytest
import torch

from benchmarks import bare  # noqa: F401

collect_ignore = [] if all(map(find_spec, ("gymnasium", "pydantic", "mujoco"))) else ["installed"]


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("torch finds no CUDA device")
    return "cuda:0"


@pytest.fixture
def device(request):
    """ROLLSCOPE_TEST_DEVICE names another: `cpu:0` takes a GPU's code path without one."""
    return os.environ.get("ROLLSCOPE_TEST_DEVICE") or request.getfixturevalue("gpu")
