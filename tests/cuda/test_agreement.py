"""A device computes what the CPU does."""

from pathlib import Path, PurePosixPath

import gpytorch
import numpy as np
import pytest
import torch

from benchmarks.gpu_networks import OBSERVATIONS, mlp, nature_cnn
from rollscope.files.bundle import File
from rollscope.formats.gp.kernels import Kernel, double_backend
from rollscope.formats.gp.solver import solve_shifted
from rollscope.formats.tdmpc2.layouts import read_model
from rollscope.formats.tdmpc2.planner import Planner
from rollscope.formats.tdmpc2.settings import Coding, Search
from rollscope.formats.tdmpc2.world_model import WorldModel
from rollscope.policies.protocol import Streams

TDMPC2 = Path(__file__).parents[1] / "data/tdmpc2"


def test_an_mlp(device):
    batch = np.random.default_rng(0).normal(size=(50, OBSERVATIONS))
    np.testing.assert_allclose(mlp(device, 256)(batch), mlp("cpu", 256)(batch), atol=1e-5)


def test_convolutions(device):
    """The tolerance is too tight for TF32."""
    frames = np.random.default_rng(0).integers(0, 256, (10, 4, 84, 84), np.uint8)
    np.testing.assert_allclose(nature_cnn(device)(frames), nature_cnn("cpu")(frames), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "nu"), [("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5), ("rbf", None)]
)
def test_a_gp_mean_against_gpytorch_on_the_cpu(device, name, nu):
    random, shifts = np.random.default_rng(0), np.array([0.01, 0.03, 2.0])
    points, queries, targets = (random.normal(size=shape) for shape in ((600, 4), (20, 4), (3, 600)))
    theirs = (gpytorch.kernels.MaternKernel(nu) if nu else gpytorch.kernels.RBFKernel()).double()
    theirs.lengthscale = 1.5
    with torch.no_grad():
        own, cross = (
            theirs(torch.tensor(x), torch.tensor(points)).to_dense().numpy() for x in (points, queries)
        )
    weights = [np.linalg.solve(own + s * np.eye(600), y) for s, y in zip(shifts, targets, strict=True)]

    backend = double_backend(device)
    kernel = Kernel(backend, name, points, np.full(4, 1.5))
    solved = solve_shifted(kernel, shifts, targets, lambda done: None)
    mean = backend.get(kernel(backend.put(queries)) @ backend.put(solved.T))
    np.testing.assert_allclose(mean, cross @ np.transpose(weights), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "task", "actions"), [("pixels", None, 1), ("episodic", None, 6), ("mt80", 12, 2)]
)
def test_the_planner(device, name, task, actions):
    model = read_model(File(PurePosixPath(name), TDMPC2 / f"{name}.pt"))
    observations = np.load(TDMPC2 / f"{name}.npz")["plan_obs"]

    def second_plan(on):
        world, streams = WorldModel(model, Coding(8, -10, 10), on, task, actions), Streams(range(2))
        planner = Planner(world, Search(3, 2, 32, 6, 4, 0.5, 0.05, 2), 0.99)
        first = planner.plan(observations, None, planner.draw(streams))
        return planner.plan(observations, first.mean, planner.draw(streams)).mean.cpu()

    np.testing.assert_allclose(second_plan(device), second_plan("cpu"), atol=2e-3, rtol=0)
