"""Finds a task by its name or by a policy's spaces, and builds it."""

from __future__ import annotations

import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.envs.facts.naming import Unprocessed, names_for
from rollscope.envs.families import MODULES, user_envs
from rollscope.envs.families.packages import is_catalogued
from rollscope.envs.perturbations import applying
from rollscope.envs.perturbations.channels import OF_OBSERVATIONS
from rollscope.envs.perturbations.kinds import checked, in_effect
from rollscope.envs.preprocessing.registry import preprocess
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.envs.task import Family, Match, Task, Variant
from rollscope.errors import BadInput, RollscopeError, did_you_mean

if TYPE_CHECKING:
    import gymnasium as gym

_ADAPTERS = ("GymV21Environment-v0", "GymV26Environment-v0")


@cache
def families() -> tuple[Family, ...]:
    return tuple(import_module(f"rollscope.envs.families.{module}").FAMILY for module in MODULES)


def tasks() -> list[Task]:
    return [task for family in families() for task in family.tasks()]


def environments() -> list[str]:
    return [task.id for task in tasks()]


def is_listed(name: str) -> bool:
    """Whether it is catalogued or was given to `register_env`, and not merely in Gymnasium's registry."""
    return name in user_envs.REGISTERED or match(name).task.family != user_envs.NAME


def match(name: str) -> Match:
    name = name.strip()
    # What the user registered under a name wins over what the catalogue means by it.
    if name in user_envs.REGISTERED:
        return Match(user_envs.REGISTERED[name])
    if ":" in name:
        return _match_in_module(name)
    if name in _ADAPTERS:
        raise BadInput(
            f"{name} only adapts another environment of the old gym. Import gym and that environment's "
            "package in a --plugin, and choose its own id."
        )
    for family in families():
        # A plugin's `highway-v0` is its own, and so is the one that it registered with the old gym.
        if family.is_optional and (own := user_envs.FAMILY.match(name)):
            return own
        if found := family.match(name):
            return found
    if variant := user_envs.registered_variant(name):
        return Match(variant)
    raise BadInput(
        f"The environment {name!r} is unknown.{did_you_mean(name, [task.id for task in tasks()])} "
        "Choose a catalogued one with --env, or register your own in a --plugin. "
        f"If a package registers it, name that too (--env MODULE:{name:.60})."
    )


def _match_in_module(name: str) -> Match:
    """`module:Env-v0` imports nothing here, since a file or a visitor may have named it."""
    module, _, bare = name.rpartition(":")
    if is_catalogued(module):
        return match(bare)
    if module not in sys.modules:
        raise BadInput(
            f"The environment {name!r} is unknown until {module} is imported, which only you can ask for. "
            "If you trust that module, give this id on the command line (--env), or start Rollscope with "
            f"--plugin {module}."
        )
    found, own = match(bare), user_envs.FAMILY.match(bare)
    if own and found.task.family != user_envs.NAME:
        # It has taken a catalogued id, so only the whole name tells the two apart.
        return Match(replace(own.task, id=name))
    return found


def fits(variant: Variant, observations: Layout | None, actions: Layout | None) -> bool:
    return (observations is None or observations.fits(variant.observations)) and (
        actions is None or actions.fits(variant.actions)
    )


def task_arguments(spec: EnvSpec) -> dict[str, Any]:
    """The arguments that change the task, without those that only pick the spaces that a policy needs."""
    try:
        variants = match(spec.id).task.variants if spec.args else ()
    except BadInput:
        variants = ()
    return {key: value for key, value in spec.args.items() if not any(key in one.args for one in variants)}


def task_label(spec: EnvSpec) -> str:
    """Equal for environments on which scores may be ranked together, whatever a policy needs to see them."""
    # 10 and 10.0 are one value.
    arguments = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in task_arguments(spec).items()
    }
    label = replace(spec, args=arguments).label
    endings = [
        step.args.get("n_successes", 1) for step in spec.preprocessing if step.name == "end_on_success"
    ]
    return f"{label}, ending after {endings[0]} successful steps" if endings else label


def make(spec: EnvSpec, *, render: bool = False) -> gym.Env[Any, Any]:
    """The environment as the policy sees it, without a time limit."""
    found, levels = match(spec.id), checked(spec.perturbations)
    try:
        env = user_envs.LIVE.get((spec.id, spec.fingerprint), found.task).build(
            {**found.args, **spec.args}, render
        )
    except RollscopeError:
        raise
    except Exception as error:
        given = f" with the arguments {dict(spec.args)}. Check them" if spec.args else ""
        raise BadInput(f"{spec.id} could not be built{given}: {error!s:.300}") from error
    if spec.preprocessing:
        is_hidden = bool((names := names_for(found.task, env)).observations or names.derived)
    else:
        is_hidden = not OF_OBSERVATIONS.isdisjoint(in_effect(levels))
    if is_hidden and not Unprocessed.within(env):
        env = Unprocessed(env)
    beneath, above = applying.split(spec.preprocessing)
    env = preprocess(env, found.task, beneath)
    return preprocess(applying.perturb(spec.id, env, levels) if levels else env, found.task, above)


def obstacles(spec: EnvSpec) -> dict[str, str]:
    """For each perturbation that cannot apply to this environment, the sentence by which `make` refuses."""
    beneath, _ = applying.split(spec.preprocessing)
    with closing(make(replace(spec, preprocessing=tuple(beneath), perturbations={}))) as env:
        return applying.obstacles(spec.id, env)
