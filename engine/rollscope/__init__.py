"""Evaluate reinforcement-learning checkpoints.

    import rollscope

    result = rollscope.evaluate(rollscope.load("ppo-CartPole-v1"), episodes=100)

The names in `__all__` are the whole public interface. They are imported on first use, which keeps the
command line quick to start.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollscope.api import compare, evaluate, load
    from rollscope.errors import BadInput, RollscopeError, RunFailed
    from rollscope.registration import register_env, register_format, register_wrapper

__all__ = [
    "BadInput",
    "RollscopeError",
    "RunFailed",
    "compare",
    "evaluate",
    "load",
    "register_env",
    "register_format",
    "register_wrapper",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rollscope' has no attribute {name!r}")
    home = "registration" if name.startswith("register_") else "errors" if name[0].isupper() else "api"
    return getattr(import_module(f"rollscope.{home}"), name)


def __dir__() -> list[str]:
    return list(__all__)
