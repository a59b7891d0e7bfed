"""The posterior mean and variance of a `LatentGP`'s latent functions."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import numpy as np

from rollscope.errors import BadInput
from rollscope.files.limits import GIB
from rollscope.formats.gp.cache import Entry, cached, content_key
from rollscope.formats.gp.demonstrations import Demonstrations
from rollscope.formats.gp.kernels import Kernel
from rollscope.formats.gp.model import Inducing, LatentGP
from rollscope.formats.gp.solver import Cholesky, NotSolvable, bands, packed_length, part_of, solve_shifted
from rollscope.policies.backend import Backend, Layer, Tensor
from rollscope.policies.protocol import Setup

_REPORT_EVERY_S = 1.0
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Posterior(Protocol):
    """Latents in groups, each with a kernel. With k = kernel(x), the group's mean is k @ weights."""

    kernels: list[Kernel]
    weights: list[Tensor]

    def variances(self) -> list[Layer]:
        """For each group, a function from k [rows, n] to its latents' variances. This may take long."""


class VariationalPosterior:
    def __init__(self, backend: Backend, model: LatentGP, kernel: str, inducing: Inducing) -> None:
        self._backend, self._model, self._inducing = backend, model, inducing
        lengthscales = np.broadcast_to(model.lengthscales, (len(model.scales), model.lengthscales.shape[1]))
        self.kernels = [
            Kernel(backend, kernel, *pair) for pair in zip(inducing.points, lengthscales, strict=True)
        ]
        self._whiteners = []
        for group, scale in zip(self.kernels, model.scales, strict=True):
            prior = scale * backend.get(group.rows(0, group.size)) + inducing.jitter * np.eye(group.size)
            self._whiteners.append(scale * np.linalg.inv(np.linalg.cholesky(prior)).T)
        self.weights = [
            backend.put(whitener @ mean[:, None])
            for whitener, mean in zip(self._whiteners, inducing.mean, strict=True)
        ]

    def variances(self) -> list[Layer]:
        return [self._variance(latent) for latent in range(len(self.kernels))]

    def _variance(self, latent: int) -> Layer:
        whitener, root = map(self._backend.put, (self._whiteners[latent], self._inducing.root[latent]))
        # The versions that added 1e-3 at the inducing points added 1e-4 here.
        prior = float(self._model.scales[latent] + min(self._inducing.jitter, 1e-4))

        def variance(covariances: Tensor) -> Tensor:
            white = covariances @ whitener
            return (prior + ((white @ root) ** 2 - white**2).sum(1))[:, None]

        return variance


class ExactPosterior:
    """A latent with prior variance λ has mean kᵀ(K + I/λ)⁻¹y and variance λ(1 - kᵀ(K + I/λ)⁻¹k)."""

    def __init__(
        self, backend: Backend, model: LatentGP, kernel: str, data: Demonstrations, setup: Setup, name: str
    ) -> None:
        self._backend, self._setup, self._name = backend, setup, name
        self._size, self._reported = len(data.actions), -np.inf
        self.kernels = [Kernel(backend, kernel, data.observations, row) for row in model.lengthscales]
        # Rounding can leave the eigenvalue of a task covariance without full rank at or below zero.
        self._scales = np.split(np.maximum(model.scales, 1e-12), len(self.kernels))
        # Devices round differently, and a run must not depend on which of them filled the cache.
        prior = (setup.device.partition(":")[0], kernel, data.observations, model.lengthscales)
        self._prior_key = content_key(*prior)
        key = content_key(self._prior_key, model.scales, model.mixing, model.offset, data.actions)
        entry = cached(setup, f"{key}.mean", lambda: self._solve(model, data))
        solved = np.array(entry()).reshape(-1, self._size)
        self.weights = [backend.put(rows.T) for rows in np.split(solved, len(self.kernels))]

    def variances(self) -> list[Layer]:
        if len(self.kernels) == 1:
            return [self._spectral_variance()]
        return [self._single_variance(latent) for latent in range(len(self.kernels))]

    def _solve(self, model: LatentGP, data: Demonstrations) -> np.ndarray:
        targets = np.split(
            np.linalg.solve(model.mixing.T, (data.actions - model.offset).T), len(self.kernels)
        )
        progress = self._progress("Solving the Gaussian process")
        with self._solving("mean", packed_length(self._size)):
            return np.vstack(
                [
                    solve_shifted(kernel, 1 / self._scales[i], targets[i], part_of(progress, i, len(targets)))
                    for i, kernel in enumerate(self.kernels)
                ]
            )

    def _spectral_variance(self) -> Layer:
        """Latents that share K also share its eigenvectors, whatever their λ."""
        entry = cached(self._setup, f"{self._prior_key}.spectrum", self._diagonalise)
        spectrum = entry().reshape(self._size + 1, self._size)
        inverses = 1 / (np.maximum(spectrum[0], 0)[:, None] + 1 / self._scales[0])
        vectors, inverse, scales = map(self._backend.put, (spectrum[1:], inverses, self._scales[0]))
        return lambda covariances: scales * (1 - (covariances @ vectors) ** 2 @ inverse)

    def _diagonalise(self) -> np.ndarray:
        backend, size = self._backend, self._size
        # The matrix, LAPACK's copy, its workspace of twice the size, and the result.
        with self._solving("variance", 5 * size**2):
            lower = backend.zeros(size, size)
            for start, stop in bands(size):
                lower[start:stop, :stop] = self.kernels[0].rows(start, stop)
            values, vectors = self._while_reporting(lambda: backend.xp.linalg.eigh(lower))
            return np.vstack([backend.get(values), backend.get(vectors)])

    def _single_variance(self, latent: int) -> Layer:
        backend, scale = self._backend, float(self._scales[latent][0])
        progress = part_of(
            self._progress("Computing the Gaussian process's variance"), latent, len(self.kernels)
        )

        def factorise() -> np.ndarray:
            with self._solving("variance", packed_length(self._size)):
                return backend.get(Cholesky.of(self.kernels[latent], 1 / scale, progress).packed)

        key = content_key(self._prior_key, str(latent), self._scales[latent])
        entry: Entry = cached(self._setup, f"{key}.factor", factorise)
        progress(1.0)
        # Door-sized factors come to 5 GB together, so the CPU maps one at a time.
        resident = None if self._setup.device == "cpu" else backend.put(entry())

        def variance(covariances: Tensor) -> Tensor:
            factor = Cholesky(backend, self._size, entry() if resident is None else resident)
            return scale * (1 - (factor.whiten(covariances) ** 2).sum(1))[:, None]

        return variance

    def _progress(self, doing: str) -> Callable[[float], None]:
        def progress(done: float) -> None:
            if time.monotonic() - self._reported >= _REPORT_EVERY_S:
                self._reported = time.monotonic()
                self._setup.report(f"{doing} on {self._size:,} steps (once, then cached): {done:.0%}")

        return progress

    def _while_reporting(self, call: Callable[[], Tensor]) -> Tensor:
        """LAPACK gives no sign of life for a minute, so it runs on a thread while this one reports."""
        result: Future[Tensor] = Future()

        def work() -> None:
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        started = time.monotonic()
        while True:
            self._setup.report(
                f"Computing the Gaussian process's variance on {self._size:,} steps (once, then cached): "
                f"{time.monotonic() - started:.0f} s so far"
            )
            if wait([result], timeout=_REPORT_EVERY_S).done:
                return result.result()

    @contextmanager
    def _solving(self, quantity: str, numbers: int) -> Iterator[None]:
        """Refuses work that would not fit, before the system kills the process for it."""
        needed = 8 * numbers
        way_out = "Train on fewer demonstrations or a variational GP, or use a machine with more memory."
        if quantity == "variance":
            way_out = f"Deterministic actions need far less. {way_out}"
        cause = (
            f"The GP's {quantity} on the {self._size:,} steps of {self._name} needs {needed / GIB:.1f} GiB"
        )
        if self._setup.device == "cpu" and needed > (free := free_memory()):
            raise BadInput(f"{cause} of memory, and {free / GIB:.1f} GiB are free. {way_out}")
        try:
            yield
        except MemoryError as error:
            raise BadInput(f"{cause} of memory, which this process cannot have. {way_out}") from error
        except NotSolvable as error:
            raise BadInput(
                f"The GP cannot be conditioned on {self._name}: its noise is too small for steps that lie so "
                "close together. Check the kernel, and that these are the demonstrations it was trained on."
            ) from error


def free_memory() -> int:
    """In bytes. A container's limit can be far below what the machine reports."""
    import psutil

    free = psutil.virtual_memory().available
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return free
