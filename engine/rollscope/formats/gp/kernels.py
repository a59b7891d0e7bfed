"""Stationary kernels of unit variance, in double precision on NumPy or on a torch device."""

from __future__ import annotations

import numpy as np

from rollscope.policies.backend import Backend, Tensor, TorchBackend

TITLES = {"matern12": "Matérn ½", "matern32": "Matérn 3/2", "matern52": "Matérn 5/2", "rbf": "RBF"}
# What the squared distance is multiplied by: 2ν for a Matérn kernel.
_FACTORS = {"matern12": 1.0, "matern32": 3.0, "matern52": 5.0, "rbf": 0.5}
# exp(-70) is nothing beside the noise, and stopping there keeps slow subnormal numbers out of the solve.
_FARTHEST = 70.0


class _Doubles(Backend):
    def put(self, array: np.ndarray) -> Tensor:
        return np.ascontiguousarray(array, dtype=np.float64)

    def zeros(self, *shape: int) -> Tensor:
        return np.zeros(shape)


class _TorchDoubles(TorchBackend):
    def put(self, array: np.ndarray) -> Tensor:
        return self.xp.from_numpy(np.array(array, np.float64, order="C")).to(self.device)

    def zeros(self, *shape: int) -> Tensor:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.device)


def double_backend(device: str) -> Backend:
    """The weights of a GP with little noise are large and cancel, which single precision cannot follow."""
    return _Doubles() if device == "cpu" else _TorchDoubles(device)


class Kernel:
    """The covariance between any inputs and a fixed set of points [n, inputs]."""

    def __init__(self, backend: Backend, name: str, points: np.ndarray, lengthscale: np.ndarray) -> None:
        self.backend, self.size, self._name = backend, len(points), name
        centre, scale = points.mean(axis=0), _FACTORS[name] ** 0.5 / lengthscale
        scaled = (points - centre) * scale
        self._centre, self._scale, self._points = backend.put(centre), backend.put(scale), backend.put(points)
        # |x - p|² is one matrix product of (x, |x|², 1) and (-2p, 1, |p|²).
        self._columns = backend.put(np.vstack([-2 * scaled.T, np.ones(self.size), (scaled**2).sum(axis=1)]))

    def __call__(self, inputs: Tensor, first: int | None = None) -> Tensor:
        """[rows, n], or against only the `first` points. It works in place: this is most of a step's time."""
        xp = self.backend.xp
        scaled = (inputs - self._centre) * self._scale
        norms = (scaled * scaled).sum(1)[:, None]
        squares = xp.concatenate([scaled, norms, xp.ones_like(norms)], 1) @ self._columns[:, :first]
        if self._name == "rbf":
            return self._decay(xp.clip(squares, 0.0, _FARTHEST, out=squares))
        distances = xp.sqrt(xp.clip(squares, 0.0, _FARTHEST**2, out=squares), out=squares)
        if self._name == "matern12":
            return self._decay(distances)
        polynomial = distances + 1
        if self._name == "matern52":
            polynomial += distances * distances * (1 / 3)
        polynomial *= self._decay(distances)
        return polynomial

    def rows(self, start: int, stop: int) -> Tensor:
        """K[start:stop, :stop]: a band of the points' own covariance, as far as the diagonal."""
        band = self(self._points[start:stop], stop)
        # Rounding leaves a point about 1e-7 from itself, which Matérn ½ would pass on undamped.
        diagonal = list(range(stop - start))
        band[:, start:][diagonal, diagonal] = 1.0
        return band

    def _decay(self, exponents: Tensor) -> Tensor:
        xp = self.backend.xp
        return xp.exp(xp.negative(exponents, out=exponents), out=exponents)
