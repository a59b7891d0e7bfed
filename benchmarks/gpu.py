"""Policies alone, on a GPU and on one CPU thread: `PYTHONPATH=engine python -m benchmarks.gpu`.

It needs only torch and NumPy. A step runs from observations in the host's memory to actions there.
"""

from __future__ import annotations

import os

# As in a worker. BLAS reads these when it is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from benchmarks import bare  # noqa: F401
from benchmarks.gpu_networks import OBSERVATIONS, Act, mlp, nature_cnn, tdmpc2_state
from benchmarks.tdmpc2_baseline import Baseline
from rollscope.files.bundle import File
from rollscope.formats.gp.kernels import Kernel, double_backend
from rollscope.formats.gp.solver import solve_shifted
from rollscope.formats.tdmpc2.layouts import read_model
from rollscope.formats.tdmpc2.planner import Planner
from rollscope.formats.tdmpc2.settings import Coding, Search
from rollscope.formats.tdmpc2.world_model import WorldModel
from rollscope.policies.protocol import Streams
from rollscope.workers.devices import shard_width

_SEARCH, _CODING = Search(3, 6, 512, 64, 24, 0.5, 0.05, 2), Coding(8, -10, 10)
_GP_INPUTS, _GP_ACTIONS = 39, 28
_LEAST_S = 0.02
_PLANNER_SHARD = shard_width("planner", "cuda")
Step = Callable[[], object]


@dataclass(frozen=True)
class Sizes:
    repeats: int
    gp_points: int
    planner_width: int
    planner_episodes: int


_FULL, _QUICK = Sizes(5, 6729, 512, 64), Sizes(1, 300, 16, 2)


@dataclass(frozen=True)
class Race:
    label: str
    rival: Step
    on_device: Step


def _seconds(step: Step) -> float:
    started, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - started) < _LEAST_S or not calls:
        step()
        calls += 1
    return spent / calls


def _against_cpu(label: str, make: Callable[[str], Act], batch: np.ndarray, device: str) -> Race:
    on_cpu, on_device = make("cpu"), make(device)
    np.testing.assert_allclose(on_device(batch), on_cpu(batch), atol=1e-3)
    return Race(f"{label}, {len(batch)} rows", partial(on_cpu, batch), partial(on_device, batch))


def _networks(device: str) -> Iterator[Race]:
    random = np.random.default_rng(0)
    for width in (64, 256, 1024):
        for rows in (25, 50):
            batch = random.standard_normal((rows, OBSERVATIONS), np.float32)
            yield _against_cpu(f"MLP 2 × {width}", partial(mlp, width=width), batch, device)
    for rows in (1, 10):
        yield _against_cpu(
            "Nature CNN", nature_cnn, random.integers(0, 256, (rows, 4, 84, 84), np.uint8), device
        )


def _gaussian_process(device: str, sizes: Sizes) -> Iterator[Race]:
    random = np.random.default_rng(0)
    points, targets = (random.standard_normal((sizes.gp_points, n)) for n in (_GP_INPUTS, _GP_ACTIONS))

    def kernel(on: str) -> Kernel:
        return Kernel(double_backend(on), "matern52", points, np.full(_GP_INPUTS, 6.0))

    def solve(on: str) -> np.ndarray:
        return solve_shifted(kernel(on), np.geomspace(0.01, 0.1, _GP_ACTIONS), targets.T, lambda done: None)

    def mean(on: str) -> Act:
        backend, covariances = double_backend(on), kernel(on)
        weights = backend.put(solve(on).T)
        return lambda batch: backend.get(covariances(backend.put(batch)) @ weights)

    yield Race(f"GP solve, {len(points):,} points", partial(solve, "cpu"), partial(solve, device))
    yield _against_cpu("GP mean", mean, points[:50] + 0.1, device)


def _planning(device: str, sizes: Sizes) -> Iterator[Race]:
    state, episodes = tdmpc2_state(sizes.planner_width), sizes.planner_episodes
    with tempfile.TemporaryDirectory() as folder:
        torch.save({"model": state}, Path(folder, "model.pt"))
        model = read_model(File(PurePosixPath("model.pt"), Path(folder, "model.pt")))
    baseline = Baseline({key: value.to(device) for key, value in state.items()})
    planner = Planner(WorldModel(model, _CODING, device, None, model.actions), _SEARCH, 0.99)
    observations = np.random.default_rng(0).standard_normal((episodes, OBSERVATIONS), np.float32)
    shards = [
        _planning_step(planner, observations[first : first + _PLANNER_SHARD])
        for first in range(0, episodes, _PLANNER_SHARD)
    ]
    label = f"Planner, {episodes} episodes (rival: one at a time on {device}; goal 10×)"
    yield Race(label, lambda: list(map(baseline.act, observations)), lambda: [step() for step in shards])


def _planning_step(planner: Planner, observations: np.ndarray) -> Step:
    """As `PlanningPolicy.act`, which needs Gymnasium."""
    streams = Streams(range(len(observations)))
    draws, mean = planner.draw(streams), None

    @torch.inference_mode()
    def step() -> object:
        nonlocal draws, mean
        plan, draws = planner.plan_and_draw(observations, mean, draws, streams)
        mean = plan.mean
        elites = torch.cat([plan.logits[..., None], plan.first_actions], dim=-1).cpu().numpy()
        return elites[np.arange(len(elites)), streams.categorical(elites[..., 0]), 1:]

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cpu:0 takes a GPU's code path without one")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--only", choices=("networks", "gp", "planner"))
    given = parser.parse_args()
    device, sizes = given.device, _QUICK if given.quick else _FULL
    is_cuda = device.startswith("cuda")
    if is_cuda and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        parser.error(f"torch finds no {device} here. --device cpu:0 runs the same code on the CPU.")
    name = torch.cuda.get_device_name(device) if is_cuda else platform.machine()
    print(f"{device} ({name}), torch {torch.__version__}. The rival is the CPU path unless stated.\n")
    print(f"| Work | Rival, ms | {device}, ms | Times faster |\n|---|---|---|---|")
    groups = {
        "networks": _networks(device),
        "gp": _gaussian_process(device, sizes),
        "planner": _planning(device, sizes),
    }
    for race in (race for group, races in groups.items() if given.only in (None, group) for race in races):
        # The first round warms both up.
        rounds = [(_seconds(race.rival), _seconds(race.on_device)) for _ in range(sizes.repeats + 1)][1:]
        rival, ours = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(f"| {race.label} | {rival * 1e3:.4g} | {ours * 1e3:.4g} | {rival / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
