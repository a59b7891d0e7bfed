"""The names that NumPy and torch have for the types of numbers."""

from __future__ import annotations

from typing import Any

from rollscope.formats.mlp.loops.values import Library
from rollscope.policies.programs.operations import TYPES

TYPE_NAMES = {
    "float": "float64", "double": "float64", "float_": "float64", "int": "int64", "long": "int64",
    "int_": "int64", "intp": "int64", "bool_": "bool", "half": "float16", "byte": "uint8", "ubyte": "uint8",
    "FloatTensor": "float32", "Tensor": "float32", "DoubleTensor": "float64", "LongTensor": "int64",
    "IntTensor": "int32", "ByteTensor": "uint8", **{name: name for name in TYPES},
}  # fmt: skip

OF_A_NUMBER = "<class>"
"""Begins the name of a scalar's class. Unlike an array's type, that is not equal to Python's `float`."""


def type_name(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) else dtype.name
    return "float32" if name == "torch.float" else TYPE_NAMES[name.rpartition(".")[2]]


def are_the_same(first: Library, second: Library) -> bool:
    """By their last names, and for an array's type by any of its names."""
    names = [one.name.rpartition(".")[2] for one in (first, second)]
    is_a_class = any(one.name.startswith(OF_A_NUMBER) for one in (first, second))
    if not is_a_class and set(names) <= TYPE_NAMES.keys() and not set(names).isdisjoint(TYPES):
        return type_name(first) == type_name(second)
    return names[0] == names[1]
