"""Solves (K + σI) w = y for many σ with few factorisations of K."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from rollscope.formats.gp.kernels import Kernel
from rollscope.policies.backend import Backend, Tensor

_BAND = 256
# One factorisation serves shifts within this ratio. The systems' condition number is then at most 30.
_SPREAD = 900.0
_TOLERANCE = 1e-9
# At that condition number, conjugate gradients reach the tolerance within 65 iterations.
_MOST_ITERATIONS = 200


class NotSolvable(ArithmeticError):
    """The covariance is singular in double precision."""


def bands(size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + _BAND, size)) for start in range(0, size, _BAND))


def packed_length(size: int) -> int:
    return sum((stop - start) * stop for start, stop in bands(size))


class Cholesky:
    """A lower triangle L, packed as bands of rows, each with its diagonal block inverted.

    Beside LAPACK's, it takes half the memory, can report progress, and needs only matrix products.
    """

    def __init__(self, backend: Backend, size: int, packed: Tensor) -> None:
        self.packed, self._backend = packed, backend
        self._bands: list[tuple[int, int, Tensor]] = []
        for start, stop in bands(size):
            length = (stop - start) * stop
            self._bands.append((start, stop, packed[:length].reshape(stop - start, stop)))
            packed = packed[length:]

    @staticmethod
    def of(kernel: Kernel, shift: float, progress: Callable[[float], None]) -> Cholesky:
        """L Lᵀ = K + shift · I."""
        backend, linalg = kernel.backend, kernel.backend.xp.linalg
        factor = Cholesky(backend, kernel.size, backend.zeros(packed_length(kernel.size)))
        for index, (start, stop, band) in enumerate(factor._bands):
            band[:] = kernel.rows(start, stop)
            left = factor._forward(band[:, :start], index)
            block = band[:, start:] - left @ left.T + backend.put(shift * np.eye(stop - start))
            try:
                band[:, start:] = linalg.inv(linalg.cholesky(block))
            except linalg.LinAlgError as error:
                raise NotSolvable from error
            progress((stop / kernel.size) ** 3)
        return factor

    def whiten(self, rows: Tensor) -> Tensor:
        """L⁻¹ applied to each row."""
        return self._forward(rows * 1.0, len(self._bands))

    def solve(self, rows: Tensor) -> Tensor:
        """(L Lᵀ)⁻¹ applied to each row."""
        rows = self.whiten(rows)
        for start, stop, band in reversed(self._bands):
            rows[:, start:stop] = rows[:, start:stop] @ band[:, start:]
            rows[:, :start] -= rows[:, start:stop] @ band[:, :start]
        return rows

    def _forward(self, rows: Tensor, count: int) -> Tensor:
        """Forward substitution in place, through the first `count` bands."""
        for start, stop, band in self._bands[:count]:
            rest = rows[:, start:stop] - rows[:, :start] @ band[:, :start].T
            rows[:, start:stop] = rest @ band[:, start:].T
        return rows


def solve_shifted(
    kernel: Kernel, shifts: np.ndarray, targets: np.ndarray, progress: Callable[[float], None]
) -> np.ndarray:
    """Row j of the result solves (K + shifts[j] · I) w = targets[j]."""
    groups: list[list[int]] = []
    for row in np.argsort(shifts).tolist():
        if not groups or shifts[row] > shifts[groups[-1][0]] * _SPREAD:
            groups.append([])
        groups[-1].append(row)
    solutions = np.empty(targets.shape)
    for index, rows in enumerate(groups):
        solutions[rows] = _solve_group(
            kernel, shifts[rows], targets[rows], part_of(progress, index, len(groups))
        )
    return solutions


def part_of(progress: Callable[[float], None], index: int, count: int) -> Callable[[float], None]:
    return lambda done: progress((index + done) / count)


def _solve_group(
    kernel: Kernel, shifts: np.ndarray, targets: np.ndarray, progress: Callable[[float], None]
) -> np.ndarray:
    """With M = K + σ₀I, each system is (I + (σ - σ₀) M⁻¹) w = M⁻¹ y, with eigenvalues between 1 and σ/σ₀.

    So conjugate gradients converge quickly however badly K itself is conditioned, and K is never stored.
    """
    backend, middle = kernel.backend, math.sqrt(shifts[0] * shifts[-1])
    factor = Cholesky.of(kernel, middle, part_of(progress, 0, 2))
    residuals = factor.solve(backend.put(targets))
    if len(shifts) == 1:
        return backend.get(residuals)
    gaps = backend.put(shifts - middle)[:, None]
    solutions, directions = residuals * 0.0, residuals * 1.0
    norms = (residuals * residuals).sum(1)
    goals = backend.get(norms) * _TOLERANCE**2
    for _ in range(_MOST_ITERATIONS):
        # A row that has converged drops out: its next step would divide zero by zero.
        left = backend.get(norms)
        rows = np.flatnonzero(left > goals).tolist()
        if not rows:
            return backend.get(solutions)
        progress(1 - max(0.0, np.log(left[rows] / goals[rows]).max() / math.log(_TOLERANCE**-2)) / 2)
        direction = directions[rows]
        image = direction + gaps[rows] * factor.solve(direction)
        step = (norms[rows] / (direction * image).sum(1))[:, None]
        solutions[rows] += step * direction
        residual = residuals[rows] - step * image
        norm = (residual * residual).sum(1)
        directions[rows] = residual + (norm / norms[rows])[:, None] * direction
        residuals[rows], norms[rows] = residual, norm
    raise NotSolvable
