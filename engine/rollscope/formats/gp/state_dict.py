"""From a GPyTorch `state_dict`, with old or current key names, to a `LatentGP`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from rollscope.checkpoints.weights import WeightReader, Weights, as_weights, require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.formats.gp.model import Inducing, LatentGP

# GPyTorch's default lower bound on a noise. Old versions did not save their bounds.
_NOISE_FLOOR = 1e-4
# Bounds, priors, and N-PPAC's second name for the kernel inside `covar_module`.
_NOT_PARAMETERS = r"_constraint\.|_prior[._]|^base_kernel\.|variational_params_initialized$"


def is_gp(file: File) -> bool:
    if not (is_torch_file(file) or is_pickle(file)):
        return False
    try:
        return mentions(file, "raw_lengthscale", within=1 << 20)
    except BadInput:
        return False


def read_model(file: File) -> LatentGP:
    state = _State(_find_weights(read_pickle(file), file), file)
    if state.has("variational_strategy."):
        model = _variational(state)
    elif "covar_module.task_covar_module.raw_var" in state.weights:
        model = _multitask(state)
    else:
        model = _independent(state)
    state.finish(_NOT_PARAMETERS)
    return model


def _find_weights(saved: Any, file: File) -> Weights:
    """The state_dict itself, or one in a dictionary, perhaps beside that of its likelihood."""
    parts = {"": saved, **saved} if isinstance(saved, dict) else {}
    states = {str(name): as_weights(part) for name, part in parts.items() if isinstance(part, dict)}
    models = [state for state in states.values() if any(key.endswith("raw_lengthscale") for key in state)]
    if len(models) != 1:
        raise BadInput(
            f"{file} holds a Gaussian process, but not as one state_dict. "
            "Save it with torch.save(model.state_dict(), path)."
        )
    likelihoods = [state for name, state in states.items() if "likelihood" in name and state is not models[0]]
    return {f"likelihood.{key}": value for state in likelihoods for key, value in state.items()} | models[0]


class _State(WeightReader):
    def __init__(self, weights: Weights, file: File) -> None:
        super().__init__(
            weights,
            f"{file} is a kind of Gaussian process that Rollscope does not know",
            "It reads multitask, batch-independent and variational GPs with a constant mean and one Matérn "
            "or RBF kernel. Evaluate others as a live policy, with rollscope.evaluate.",
        )
        self.learnt = {key: value for key, value in weights.items() if not re.search(_NOT_PARAMETERS, key)}
        self.parameters = sum(value.size for value in self.learnt.values() if value.dtype.kind == "f")
        require_finite(self.learnt, file)

    def take(self, key: str) -> np.ndarray:
        return super().take(key).astype(np.float64)

    def constrained(self, key: str, floor: float = 0.0) -> np.ndarray:
        """A raw parameter through its constraint's default transform."""
        raw = self.take(key)
        low = np.asarray(self.weights.get(f"{key}_constraint.lower_bound", floor), np.float64)
        high = np.asarray(self.weights.get(f"{key}_constraint.upper_bound", np.inf), np.float64)
        if np.isfinite(low).all() and np.isfinite(high).all():
            return low + (high - low) * np.exp(-np.logaddexp(0, -raw))
        if np.isfinite(high).all():
            return high - np.logaddexp(0, -raw)
        return low + np.logaddexp(0, raw) if np.isfinite(low).all() else raw


def _kernel(state: _State, prefix: str) -> tuple[np.ndarray, np.ndarray]:
    """Lengthscales [batch, 1 or inputs] and output scales [batch] of a kernel, scaled or not."""
    scales = np.ones(1)
    if f"{prefix}.raw_outputscale" in state.weights:
        scales, prefix = state.constrained(f"{prefix}.raw_outputscale").ravel(), f"{prefix}.base_kernel"
    lengthscales = state.constrained(f"{prefix}.raw_lengthscale")
    if not (lengthscales > 0).all():
        raise state.mismatch("a lengthscale is not positive")
    return lengthscales.reshape(-1, lengthscales.shape[-1]), scales


def _constants(state: _State, count: int) -> np.ndarray:
    def constant(prefix: str) -> np.ndarray:
        if f"{prefix}.raw_constant" in state.weights:
            return state.constrained(f"{prefix}.raw_constant", -np.inf).ravel()
        return state.take(f"{prefix}.constant").ravel()

    if not state.has("mean_module."):
        return np.zeros(count)
    if state.has("mean_module.base_means."):
        return np.concatenate([constant(f"mean_module.base_means.{task}") for task in range(count)])
    return np.broadcast_to(constant("mean_module"), count)


def _noise(state: _State, actions: int) -> np.ndarray | None:
    if not state.has("likelihood."):
        return None
    noise = np.zeros((actions, actions))
    # `noise_covar.raw_noise` is the old name of `raw_task_noises`, and a single-output likelihood's.
    for key in ("likelihood.raw_noise", "likelihood.raw_task_noises", "likelihood.noise_covar.raw_noise"):
        if key in state.weights:
            noise += np.diag(np.broadcast_to(state.constrained(key, _NOISE_FLOOR).ravel(), actions))
    if "likelihood.task_noise_covar_factor" in state.weights:
        factor = state.take("likelihood.task_noise_covar_factor")
        noise += factor @ factor.T
    return noise


def _exact_noise(state: _State, actions: int) -> np.ndarray:
    noise = _noise(state, actions)
    if noise is None or np.linalg.eigvalsh(noise)[0] <= 0:
        raise state.mismatch("its likelihood has no learned noise")
    return noise


def _multitask(state: _State) -> LatentGP:
    lengthscales, scale = _kernel(state, "covar_module.data_covar_module")
    factor = state.take("covar_module.task_covar_module.covar_factor")
    if factor.ndim != 2 or len(lengthscales) != 1 or len(scale) != 1:
        raise state.mismatch("it is a batch of multitask GPs")
    tasks = scale * (factor @ factor.T + np.diag(state.constrained("covar_module.task_covar_module.raw_var")))
    noise = _exact_noise(state, len(tasks))
    root = np.linalg.cholesky(noise)
    scales, rotation = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, tasks).T))
    offset = _constants(state, len(tasks))
    return LatentGP(
        "multitask",
        lengthscales,
        scales,
        (root @ rotation).T,
        offset,
        noise,
        state.parameters,
        factor.shape[1],
    )


def _independent(state: _State) -> LatentGP:
    lengthscales, scales = _kernel(state, "covar_module")
    widths = [
        value.size for key, value in state.learnt.items() if key.endswith(("constant", "noises", "noise"))
    ]
    actions = max(len(lengthscales), len(scales), *widths)
    noise = _exact_noise(state, actions)
    variances = np.diag(noise)
    if np.count_nonzero(noise) > actions:
        raise state.mismatch("its outputs are independent but their noise is not")
    mixing, offset = np.diag(variances**0.5), _constants(state, actions)
    return LatentGP("independent", lengthscales, scales / variances, mixing, offset, noise, state.parameters)


def _variational(state: _State) -> LatentGP:
    prefix = "variational_strategy.base_variational_strategy"
    if f"{prefix}.inducing_points" not in state.weights:
        prefix = "variational_strategy"
    if f"{prefix}.updated_strategy" not in state.weights or not state.take(f"{prefix}.updated_strategy"):
        raise state.mismatch("its variational strategy is not the whitened VariationalStrategy")
    points = state.take(f"{prefix}.inducing_points")
    size = points.shape[-2]
    mean = state.take(f"{prefix}._variational_distribution.variational_mean").reshape(-1, size)
    latents = len(mean)
    if f"{prefix}._variational_distribution._variational_stddev" in state.weights:
        root = state.take(f"{prefix}._variational_distribution._variational_stddev")[..., None] * np.eye(size)
    else:
        root = np.tril(state.take(f"{prefix}._variational_distribution.chol_variational_covar"))
    mixing = np.eye(latents)
    if "variational_strategy.lmc_coefficients" in state.weights:
        mixing = state.take("variational_strategy.lmc_coefficients")
    lengthscales, scales = _kernel(state, "covar_module")
    if len(lengthscales) not in (1, latents) or lengthscales.shape[1] not in (1, points.shape[-1]):
        raise state.mismatch("its lengthscales do not fit its inducing points")
    inducing = Inducing(
        np.broadcast_to(points, (latents, *points.shape[-2:])),
        mean,
        root.reshape(latents, size, size),
        _jitter(state.weights, state.weights[f"{prefix}.inducing_points"].dtype),
    )
    offset, noise = _constants(state, latents) @ mixing, _noise(state, mixing.shape[1])
    scales = np.broadcast_to(scales, latents)
    return LatentGP(
        "variational", lengthscales, scales, mixing, offset, noise, state.parameters, None, inducing
    )


def _jitter(weights: Weights, dtype: np.dtype[Any]) -> float:
    """It was 1e-3 in every GPyTorch that still named the mean `constant`, and now goes by the precision."""
    if "mean_module.constant" in weights:
        return 1e-3
    return 1e-6 if dtype == np.float64 else 1e-4
