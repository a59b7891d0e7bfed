"""Checks that what the user's own code returns is an action, and says how to make one of what is not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.envs.actions import is_composite, pack
from rollscope.errors import BadInput


def as_numbers(output: Any) -> np.ndarray | None:
    """None for what is no array, tensor, number or regular list of those."""
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        output = (output.double() if output.is_floating_point() else output).numpy()
    elif isinstance(output, list | tuple):
        output = [as_numbers(part) for part in output]
    try:
        array = np.asarray(output)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def action_from(output: Any, space: Space[Any]) -> np.ndarray:
    if is_composite(space):
        return pack(space, output, action_from)
    numbers, shape = as_numbers(output), space.shape or ()
    if numbers is not None and numbers.size == np.prod(shape) and _is_within(numbers.reshape(shape), space):
        return numbers.reshape(shape)
    what, fix = _diagnosis(output, numbers, space)
    raise BadInput(f"The policy returned {what}, but the environment takes {_wanted(space)}. {fix}")


def _is_within(action: np.ndarray, space: Space[Any]) -> bool:
    """Continuous actions reach the environment as they are, and the loop reports non-finite ones."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = space.start
        high = low + (space.n if isinstance(space, spaces.Discrete) else space.nvec)
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.int64(0), np.int64(2)
    else:
        return True
    return bool(((action >= low) & (action < high) & (action // 1 == action) | ~np.isfinite(action)).all())


def _wanted(space: Space[Any]) -> str:
    if isinstance(space, spaces.Discrete):
        return f"one whole number from {space.start} to {space.start + space.n - 1}"
    if isinstance(space, spaces.Box):
        return f"numbers of shape {list(space.shape)}"
    return f"an action in {space}"


def _change(advice: str, ending: str) -> str:
    return f"{advice}, as in: return lambda observation: network(observation){ending}"


def _diagnosis(output: Any, numbers: np.ndarray | None, space: Space[Any]) -> tuple[str, str]:
    """What the output is, and the change that makes it an action."""
    if output is None:
        return "None", "End the function that acts with: return action"
    if hasattr(output, "log_prob"):
        return f"a {type(output).__name__} distribution", _change("Take its likeliest action", ".mode")
    if isinstance(output, Mapping):
        key = next((key for key in output if "act" in str(key)), next(iter(output), "action"))
        return f"a dictionary of {list(output)!r:.100}", _change("Pick the action from it", f"[{key!r}]")
    if isinstance(output, tuple) and output:
        first = as_numbers(output[0])
        ending = ".mode" if hasattr(output[0], "log_prob") else ""
        ending = ending if first is None else _remedy(first, space)[1]
        return f"a tuple of {len(output)}", _change("If the first part decides, use it", f"[0]{ending}")
    if numbers is None:
        return f"a {type(output).__name__}", "Return a number, an array or a tensor."
    shown = np.array2string(numbers.ravel(), precision=3, threshold=6, separator=", ")
    what = shown.strip("[]") if numbers.size == 1 else f"{numbers.size} numbers, {shown}"
    advice, ending = _remedy(numbers, space)
    otherwise = "Check that this is its environment, and convert its output as the training script did."
    return what, _change(advice, ending) if ending else otherwise


def _remedy(numbers: np.ndarray, space: Space[Any]) -> tuple[str, str]:
    size, scores = int(np.prod(space.shape or ())), "If they are logits or Q-values, take the largest"
    if isinstance(space, spaces.Discrete) and numbers.size == space.n:
        return scores, ".argmax()" + (f" + {space.start}" if space.start else "")
    if isinstance(space, spaces.MultiDiscrete) and numbers.size == size * space.nvec.max():
        return scores, f".reshape({size}, -1).argmax(-1)"
    is_binary = isinstance(space, spaces.MultiBinary) or (isinstance(space, spaces.Discrete) and space.n == 2)
    if is_binary and numbers.size == size and (numbers // 1 != numbers).any():
        return "Compare a probability with 0.5, or a logit with 0", " > 0.5"
    if isinstance(space, spaces.Box) and numbers.size == 2 * size:
        return "If the means come first and their deviations follow, keep the means", f"[..., :{size}]"
    return "", ""
