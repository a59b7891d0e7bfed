"""Every supported GP in one form: independent latent functions, mixed linearly into actions.

A multitask GP has the covariance K ⊗ B + I ⊗ D, which for the door task is over 130 GiB. Writing
D = R Rᵀ and R⁻¹ B R⁻ᵀ = U Λ Uᵀ makes it the mixture R U of latents with kernels λK and unit noise.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["multitask", "independent", "variational"]


@dataclass(frozen=True)
class Inducing:
    """A whitened variational distribution for each latent."""

    points: np.ndarray
    """[latents, m, inputs]"""
    mean: np.ndarray
    """[latents, m]"""
    root: np.ndarray
    """[latents, m, m], times its transpose the covariance."""
    jitter: float
    """What the GPyTorch that saved it added to the diagonal before whitening."""


@dataclass(frozen=True)
class LatentGP:
    kind: Kind
    lengthscales: np.ndarray
    """[1 or latents, 1 or inputs]: shared by the latents or not, without or with ARD."""
    scales: np.ndarray
    """[latents], the prior variances. An exact GP's latents are observed with unit noise."""
    mixing: np.ndarray
    """[latents, actions]"""
    offset: np.ndarray
    """[actions]"""
    noise: np.ndarray | None
    """[actions, actions], the likelihood's covariance. A variational GP does not save it."""
    parameters: int
    rank: int | None = None
    inducing: Inducing | None = None

    @property
    def actions(self) -> int:
        return len(self.offset)

    @property
    def ard(self) -> bool:
        return self.lengthscales.shape[1] > 1

    @property
    def inputs(self) -> int | None:
        """None where only the demonstrations can tell."""
        if self.inducing is not None:
            return self.inducing.points.shape[-1]
        return self.lengthscales.shape[1] if self.ard else None
