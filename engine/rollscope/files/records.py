"""Inert stand-ins for the classes, functions and objects that a pickle or YAML file names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Global:
    """A reference to a class or function, such as `torch.nn.modules.activation.ReLU`. Never imported."""

    name: str

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(eq=False, repr=False)
class Record:
    """What would have been an object: the name that was called, and all that was handed to it."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)
    """The entries, if the class derives from dict."""
    elements: list[Any] = field(default_factory=list)
    """The elements, if the class derives from list or set."""

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def attributes(self) -> dict[str, Any]:
        """The object's attributes, from its `__dict__` and its slots."""
        parts = self.state if isinstance(self.state, tuple) else (self.state,)
        return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}

    # The unpickler fills containers through these three.
    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, value: Any) -> None:
        self.elements.append(value)

    add = append

    def __repr__(self) -> str:
        return f"Record({self.name})"
