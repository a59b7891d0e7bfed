"""Gives the tensors of a TensorFlow 1 graph their values, as a session does."""

from __future__ import annotations

from typing import Any

from rollscope.formats.mlp.loops.arrays import call_array_function
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.values import FAULTS, UNKNOWN, Deferred, Unknown, settled, unknown_after


def placeholder(dtype: Any, default: Any = UNKNOWN) -> Deferred:
    return Deferred(_unfed, (dtype, default))


def _unfed(_: Any, default: Any) -> Any:
    return default


def run(on: Expressions, fetches: Any, feed: Any) -> Any:
    if not isinstance(feed := settled(feed) if feed else {}, dict):
        return UNKNOWN
    known: dict[Deferred, Any] = {}

    def computed(tensor: Deferred) -> Any:
        if tensor not in feed:
            return tensor.compute(*map(value, tensor.operands))
        if isinstance(given := settled(feed[tensor]), Unknown | bool):
            return given
        dtype = tensor.operands[0] if tensor.compute is _unfed else "float32"
        return call_array_function(on.tape, "array", [given, dtype], {}, is_torch=False)

    def value(one: Any) -> Any:
        on.budget.spend()
        if isinstance(one, list | tuple):
            return (list if isinstance(one, list) else tuple)(map(value, one))
        if isinstance(one, dict):
            return {key: value(part) for key, part in one.items()}
        if isinstance(one, Deferred) and one not in known:
            try:
                known[one] = computed(one)
            except FAULTS as fault:
                known[one] = unknown_after(fault)
        return known[one] if isinstance(one, Deferred) else one

    return value(fetches)
