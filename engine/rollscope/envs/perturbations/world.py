"""What perturbations need of a simulator, and changes to one that can be taken back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

_ABSENT = object()
_ORIGINALS: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
"""By the object that was changed, since several environments may share one."""


class World(ABC):
    """The physics of one environment. `factors` are multipliers by name, and none of them is 1."""

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def lacks(self) -> dict[str, str]:
        """Why each of the multipliers that would change nothing here would not."""

    @abstractmethod
    def scale(self, factors: Mapping[str, float]) -> None:
        """Before a reset, in a world that is restored."""

    def scale_built(self, factors: Mapping[str, float]) -> None:  # noqa: B027
        """After a reset, for the bodies that it built."""

    def was_rewritten(self) -> bool:
        """Whether the task has itself set something that `scale` had."""
        return any(vars(self.env).get(name) is not value for name, (_, value) in self._changes().items())

    def restore(self) -> None:
        for name, (original, _) in _ORIGINALS.pop(self.env, {}).items():
            if original is _ABSENT:
                delattr(self.env, name)
            else:
                setattr(self.env, name, original)

    @abstractmethod
    def shove(self, speed: float, angle: float) -> None:
        """Adds to the main body's velocity, towards an angle in the horizontal plane."""

    def put(self, **values: Any) -> None:
        """Sets attributes of the environment until `restore`."""
        changes = _ORIGINALS.setdefault(self.env, {})
        for name, value in values.items():
            changes[name] = changes.get(name, [vars(self.env).get(name, _ABSENT)])[0], value
            setattr(self.env, name, value)

    def multiply(self, factor: float, *names: str) -> None:
        self.put(**{name: getattr(self.env, name) * factor for name in names})

    def _changes(self) -> dict[str, Any]:
        return _ORIGINALS.get(self.env, {})


def along_a_line(speed: float, angle: float) -> float:
    """A shove for a body that can only go forwards or back."""
    return speed if angle < np.pi else -speed


def has_constant(method: Any, constant: str | float) -> bool:
    code = getattr(method, "__code__", None)
    return code is not None and constant in (*code.co_names, *code.co_consts)


def with_constants(method: Any, factors: Mapping[Any, float]) -> Any:
    """A copy of a bound method in which globals (by name) and float literals (by value) are multiplied.

    Gymnasium keeps some physics in no attribute. Changing its module would reach every other environment.
    """
    function = method.__func__
    code, names = function.__code__, function.__globals__
    literals = tuple(one * factors.get(one, 1) if type(one) is float else one for one in code.co_consts)
    scaled = {name: names[name] * factor for name, factor in factors.items() if isinstance(name, str)}
    copy = FunctionType(code.replace(co_consts=literals), names | scaled, None, function.__defaults__)
    return MethodType(copy, method.__self__)
