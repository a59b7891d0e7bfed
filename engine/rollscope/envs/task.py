"""What the catalogue knows about an environment without building it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rollscope.envs.spaces import Layout
from rollscope.errors import Notice

if TYPE_CHECKING:
    import gymnasium as gym


@dataclass(frozen=True)
class Variant:
    """The spaces that a task has under some arguments.

    Arguments that the user leaves out are filled in from the one variant that fits the policy.
    """

    observations: Layout
    actions: Layout
    args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    id: str
    family: str
    build: Callable[[Mapping[str, Any], bool], gym.Env[Any, Any]]
    """Takes the arguments, and whether `render()` must give RGB frames.

    The loop enforces the horizon, so the environment needs no time limit. `reset(seed=…)` must decide the
    whole episode, rendering must not change it, and `metadata["render_fps"]` is the steps per second.
    """
    horizon: int | None
    variants: tuple[Variant, ...] = ()
    """The default first. Empty where the spaces are unknown until it is built."""
    success: str | None = "none"
    """The rule by which its flag is usually read: "none" without a flag, None where that is unknown."""
    reusable: bool = False
    """Only where the catalogue's test shows that a used instance plays like a fresh one."""
    reward_threshold: float | None = None
    episodes: int = 100
    simulators: tuple[str, ...] = ("gymnasium",)
    """The distributions whose versions decide its episodes."""
    needs_gl: bool = False
    single: bool = False
    """`build` always returns the same object, so episodes are played one at a time."""
    maker: Callable[[], Callable[..., Any]] | None = None
    """Gives the class or function that takes the arguments, whose signature says what kind each is."""
    fingerprint: str = ""
    """Tells apart the Python objects that go by this id."""
    own_limit: Callable[[Mapping[str, Any]], int | None] | None = None
    """For a task that ends its episodes itself: its horizon under some arguments. May import its package."""


@dataclass(frozen=True)
class Match:
    """The task that a name stands for."""

    task: Task
    args: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that the name implies."""
    notices: tuple[Notice, ...] = ()
    horizon: int | None = None
    """The name's own time limit, where that is not the task's."""


class Family(ABC):
    """Related tasks. Listing and matching must not import their simulator."""

    is_optional = False
    """Its package is installed apart, so a plugin may have registered its ids in another way."""

    @abstractmethod
    def tasks(self) -> Sequence[Task]: ...

    def match(self, name: str) -> Match | None:
        """Override to accept other names, or to refuse one with a `BadInput` that says why."""
        return next((Match(task) for task in self.tasks() if task.id == name), None)
