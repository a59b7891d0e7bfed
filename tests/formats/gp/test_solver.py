import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rollscope.formats.gp.kernels import TITLES, Kernel, double_backend
from rollscope.formats.gp.solver import Cholesky, NotSolvable, solve_shifted

POINTS = np.random.default_rng(0).normal(size=(600, 2))


def test_an_ill_conditioned_kernel_with_shifts_far_apart():
    shifts = np.array([3.0, 1e-6, 8e-4, 1e-2, 1e4, 1e-2])
    targets, done = np.sin(np.arange(1, 7)[:, None] * POINTS[:, 0]), []
    kernel = Kernel(double_backend("cpu"), "rbf", POINTS, np.array([2.0]))
    dense = np.exp(-cdist(POINTS, POINTS, "sqeuclidean") / 8)
    for shift, target, found in zip(
        shifts, targets, solve_shifted(kernel, shifts, targets, done.append), strict=True
    ):
        expected = np.linalg.solve(dense + shift * np.eye(600), target)
        np.testing.assert_allclose(dense @ found, dense @ expected, atol=1e-5)
    assert 0 <= min(done) < 0.1 and 0.8 < max(done) <= 1


def test_a_singular_covariance_is_reported():
    kernel = Kernel(double_backend("cpu"), "rbf", POINTS, np.array([50.0]))
    with pytest.raises(NotSolvable):
        Cholesky.of(kernel, 1e-30, lambda done: None)


@pytest.mark.parametrize("name", TITLES)
def test_nothing_leaves_the_device(name):
    # An operation that mixes a meta tensor with one on the CPU fails, as it would on CUDA.
    backend = double_backend("meta")
    kernel = Kernel(backend, name, POINTS, np.ones(2))
    solved = Cholesky.of(kernel, 0.1, lambda done: None).solve(kernel(backend.put(POINTS[:3])))
    assert (solved.device.type, solved.shape) == ("meta", (3, 600))
