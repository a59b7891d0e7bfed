"""The user's own code that a run was played with, and what to say where that is missing."""

from __future__ import annotations

import shlex

from rollscope.checkpoints.permission import Function, needs_code, require_permission
from rollscope.checkpoints.registry import formats
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.formats.own_code import sources
from rollscope.plugins import registration
from rollscope.plugins.loading import loaded_plugins
from rollscope.store.runs import OwnCode, Run


def own_code_of(format: str, env: EnvSpec, in_script: bool) -> OwnCode:
    """`in_script` says that the run is played in the caller's own process."""
    is_plugged = catalogue.match(env.id).task.family == user_envs.NAME
    needs_script = (is_plugged and not registration.is_from_plugin(env.id)) or registration.is_from_script(
        format, bool(env.preprocessing)
    )
    return "script" if in_script and needs_script else "plugin" if is_plugged else ""


def is_from_script(run: Run) -> bool:
    is_live = run.source.is_live or run.spec.env.id.endswith(user_envs.LIVE_SUFFIX)
    return is_live or run.own_code == "script"


def require_environment(run: Run) -> None:
    """A catalogued namesake of a plugin's environment is another task."""
    try:
        family = catalogue.match(run.spec.env.id).task.family
    except BadInput:
        family = None
    if family is None or (run.own_code == "plugin" and family != user_envs.NAME):
        raise _missing(run, f"The environment {run.spec.env.id}")


def require_format(run: Run) -> None:
    format = run.source.format
    require_permission(format, run.name)
    if function := Function.of(format):
        _require_same_function(run, function)
    if not run.source.is_live and not needs_code(format) and all(one.name != format for one in formats()):
        raise _missing(run, f"The format {format}")


def _require_same_function(run: Run, function: Function) -> None:
    """So that nothing is queued in vain. A worker then checks every file that the function uses."""
    name = sources.PREFIX + function.file.name
    if run.progress and "+" not in run.versions.get(name, ""):
        sources.require_unchanged(run.versions, {name: sources.digest(function.file)})


def _missing(run: Run, what: str) -> BadInput:
    if is_from_script(run):
        return BadInput(f"{what} was part of the Python script that made this run. Go on from that script.")
    if absent := [name for name in run.plugins if name not in loaded_plugins()]:
        flags = shlex.join(word for name in absent for word in ("--plugin", name))
        return BadInput(f"{what} came from a plugin that is not loaded here. Start Rollscope with {flags}.")
    return BadInput(
        f"{what} came from a plugin that is missing here. Install it, or start Rollscope with --plugin."
    )
