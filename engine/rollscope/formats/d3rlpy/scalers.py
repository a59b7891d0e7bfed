"""The scalers of observations and actions, whose numbers are part of the configuration."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space

from rollscope.formats.d3rlpy.encoders import Reader
from rollscope.policies.distributions import bounds, stretch
from rollscope.policies.layers import Divide, Normalise
from rollscope.policies.stages import Stages


def observation_scaler(named: Reader) -> tuple[str, Stages]:
    config = named.config
    kind, options = config.part("observation_scaler", "scaler")
    match kind:
        case "none":
            return "none", []
        case "pixel":
            return "pixels divided by 255", [Divide(255)]
        case "standard":
            mean, spread = (
                _numbers(named, options[key], config.observation_shape) for key in ("mean", "std")
            )
            return "mean and deviation, in the file", [Normalise(mean, spread + options.get("eps", 0))]
        case "min_max":
            low, high = (
                _numbers(named, options[key], config.observation_shape) for key in ("minimum", "maximum")
            )
            # 1.x maps the range to [0, 1], and 2.x to [-1, 1].
            stage = (
                Normalise(low, high - low)
                if config.is_first_series
                else Normalise((high + low) / 2, (high - low) / 2)
            )
            return "minimum and maximum, in the file", [stage]
    raise named.mismatch(f"the observation scaler {kind!r:.40} is not supported")


def action_scaler(named: Reader, space: Space[Any] | None) -> Stages:
    """`space` is the environment's, once that is known."""
    kind, options = named.config.part("action_scaler")
    match kind:
        case "none":
            return []
        case "bounds":
            return [] if space is None else [stretch(*bounds(space))]
        case "min_max":
            return [
                stretch(
                    *(
                        _numbers(named, options[key], (named.config.actions,))
                        for key in ("minimum", "maximum")
                    )
                )
            ]
    raise named.mismatch(f"the action scaler {kind!r:.40} is not supported")


def _numbers(named: Reader, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, np.float32)
    if not np.isfinite(array).all():
        raise named.mismatch("one of its scalers was never fitted")
    # 1.x keeps an axis for the batch.
    array = array[0] if array.ndim > len(shape) else array
    if np.broadcast_shapes(array.shape, shape) != shape:
        raise named.mismatch("one of its scalers is for other spaces")
    return array
