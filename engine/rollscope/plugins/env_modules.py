"""Ids of the form `module:Env-v0`, which name the code that registers them."""

from __future__ import annotations

import sys

from rollscope.envs.families.packages import is_catalogued
from rollscope.errors import BadInput
from rollscope.plugins import registration
from rollscope.plugins.loading import load_plugins


def load_env_module(env_id: str | None) -> None:
    """Loads the id's module as a plugin, so that workers do too.

    Only for an id that the operator typed, on the command line or in Python: this runs the code it names.
    """
    module, _, name = (env_id or "").strip().rpartition(":")
    if not module or is_catalogued(module) or module in sys.modules:
        return
    if not all(word.isidentifier() for word in module.split(".")) or module.endswith(".py"):
        raise BadInput(
            f"{env_id} must begin with the name of a module, as my_envs:{name} does. "
            f"For a file, give --plugin FILE.py --env {name}."
        )
    try:
        load_plugins([module])
    except BadInput as error:
        cause = error.__cause__
        if isinstance(cause, ModuleNotFoundError) and f"{module}.".startswith(f"{cause.name}."):
            raise BadInput(
                f"{env_id} needs the module {module}, which is neither installed nor in the working "
                "directory. Install it, or add its folder to PYTHONPATH."
            ) from error
        raise
    registration.note_plugins_envs(name, f"{module}:{name}")
