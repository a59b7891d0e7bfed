"""What a plugin calls to add environments, their facts, wrappers and formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from rollscope.checkpoints import registry as formats
from rollscope.envs.facts import naming
from rollscope.envs.families import user_envs
from rollscope.envs.preprocessing import registry as wrappers
from rollscope.errors import BadInput
from rollscope.plugins.loading import is_loading_plugin
from rollscope.plugins.user_formats import PluggedFormat

_outside_plugins: set[str] = set()
_plugins_envs: set[str] = set()
_scripts_facts: set[str] = set()


def register_env(
    env_id: str, make: Callable[..., Any], *, horizon: int | None = None, success: str | None = None
) -> None:
    """Adds an environment. `make` gets the environment's arguments, and `render_mode` if it takes one.

    `success` is its default rule. Without one, a success flag is read at the last step if there is one.
    """
    _check(env_id, make)
    if horizon is not None and not (isinstance(horizon, Integral) and horizon >= 1):
        raise BadInput(f"The horizon of {env_id} cannot be {horizon!r}. Give a whole number from 1.")
    user_envs.register_env(env_id, make, horizon=horizon and int(horizon), success=success)
    (_plugins_envs.add if is_loading_plugin() else _plugins_envs.discard)(env_id)


def register_wrapper(name: str, wrapper: Callable[..., Any]) -> None:
    """Supplies `wrapper(env, **args)` for checkpoints whose configuration names `name`."""
    _check(name, wrapper)
    wrappers.register_wrapper(name, wrapper)
    _note(name)


def register_facts(
    env_id: str,
    read: Callable[[Any], Mapping[str, Any]] | None = None,
    *,
    observations: Sequence[str] = (),
    actions: Sequence[str] = (),
) -> None:
    """Adds facts to an environment's episodes, and names the entries of its observations and actions.

    `read` takes the unwrapped environment and returns numbers by name. It is called after the reset and
    after the last step.
    """
    _check(env_id, read or dict)
    for names in (observations, actions):
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise BadInput(f"{names!r:.80} cannot be the names for {env_id}. Give a list of texts.")
    naming.REGISTERED[env_id] = naming.OwnFacts(read, tuple(observations), tuple(actions))
    (_scripts_facts.discard if is_loading_plugin() else _scripts_facts.add)(env_id)


def register_format(name: str, pattern: str, load: Callable[[Path], Any], *, env: str | None = None) -> None:
    """Makes each file that matches the glob `pattern` a checkpoint, ahead of the built-in formats.

    `load(path)` returns a policy as `evaluate` takes one. It is called in the workers.
    """
    _check(name, load)
    formats.register_format(PluggedFormat(name, pattern, load, env))
    _note(name)


def extends_checkpoints() -> bool:
    """Whether anything was registered that workers, which only load plugins, would lack."""
    return bool(_outside_plugins or _scripts_facts)


def note_plugins_envs(*env_ids: str) -> None:
    """For ids that a plugin gave to Gymnasium's registry instead of `register_env`."""
    _plugins_envs.update(env_ids)


def is_from_plugin(env_id: str) -> bool:
    return env_id in _plugins_envs


def is_from_script(format: str, has_wrappers: bool) -> bool:
    """Whether the running script registered this format, or wrappers that a checkpoint may name."""
    own_wrappers = _outside_plugins - {one.name for one in formats.formats()}
    return format in _outside_plugins or (has_wrappers and bool(own_wrappers))


def _check(name: object, function: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise BadInput(f"{name!r} cannot be registered as a name. Give the name first, as text.")
    if not callable(function):
        raise BadInput(
            f"{name} is registered with a {type(function).__name__}, which cannot be called. "
            "Give the class or function itself."
        )


def _note(name: str) -> None:
    if not is_loading_plugin():
        _outside_plugins.add(name)
