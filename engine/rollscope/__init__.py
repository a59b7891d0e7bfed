"""Evaluate reinforcement-learning checkpoints.

    import rollscope

    result = rollscope.evaluate(rollscope.load("ppo-CartPole-v1"), episodes=100)

docs/command-line.md says which names are public. Those in `__all__` are imported on first use, which keeps
the command line quick to start.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollscope.api import compare, evaluate, explain, load
    from rollscope.errors import BadInput, RollscopeError, RunFailed
    from rollscope.plugins.registration import register_env, register_facts, register_format, register_wrapper

__all__ = [
    "BadInput",
    "RollscopeError",
    "RunFailed",
    "compare",
    "evaluate",
    "explain",
    "load",
    "register_env",
    "register_facts",
    "register_format",
    "register_wrapper",
]
_HOMES = {
    **dict.fromkeys(("compare", "evaluate", "explain", "load"), "api"),
    **dict.fromkeys(("BadInput", "RollscopeError", "RunFailed"), "errors"),
    **dict.fromkeys(
        ("register_env", "register_facts", "register_format", "register_wrapper"), "plugins.registration"
    ),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rollscope' has no attribute {name!r}")
    return getattr(import_module(f"rollscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
