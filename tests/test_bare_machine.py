"""The CUDA tests and the GPU benchmark run with only torch, gpytorch, NumPy and pytest installed."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
NEEDED = ("engine", "benchmarks", "tests/cuda", "tests/data/tdmpc2")


def with_dependencies(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return found


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Runs a module in a copy of the checkout that has no fixtures beside it, with other imports blocked."""
    copy = tmp_path_factory.mktemp("bare")
    for folder in NEEDED:
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / file, copy / file)
    allowed = with_dependencies(["torch", "gpytorch", "numpy", "pytest"]) | {"rollscope"}
    blocked = {
        module
        for module, owners in metadata.packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, owners))
    } - {"rollscope", "benchmarks", "tests", "__pycache__", *sys.stdlib_module_names}
    assert {"gymnasium", "pydantic", "yaml", "psutil"} <= blocked
    variables = {
        **os.environ,
        "PYTHONPATH": "engine",
        "OMP_NUM_THREADS": "1",
        "ROLLSCOPE_TEST_DEVICE": "cpu:0",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    def run(module, *words):
        program = (
            f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked})); "
            f"runpy.run_module({module!r}, run_name='__main__')"
        )
        ended = subprocess.run(
            [sys.executable, "-c", program, *words], cwd=copy, env=variables, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run


def test_the_cuda_tests(bare):
    summary = bare("pytest", "-q", "tests/cuda").splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


def test_the_benchmark(bare):
    table = bare("benchmarks.gpu", "--device", "cpu:0", "--quick")
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[4:]]
    assert {row[0].split()[0] for row in rows} == {"MLP", "Nature", "GP", "Planner,"}
    assert all(float(cell) > 0 for row in rows for cell in row[1:3])
