"""Finds a task by its name or by a policy's spaces, and builds it."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rollscope.envs.families import MODULES, user_envs
from rollscope.envs.preprocessing.registry import preprocess
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.envs.task import Family, Match, Task, Variant
from rollscope.errors import BadInput, RollscopeError, did_you_mean

if TYPE_CHECKING:
    import gymnasium as gym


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
    for family in families():
        if found := family.match(name):
            return found
    raise BadInput(
        f"The environment {name!r} is unknown.{did_you_mean(name, [task.id for task in tasks()])} "
        "Choose a catalogued one with --env, or register your own in a --plugin."
    )


def fits(variant: Variant, observations: Layout | None, actions: Layout | None) -> bool:
    return (observations is None or observations.fits(variant.observations)) and (
        actions is None or actions.fits(variant.actions)
    )


def task_arguments(spec: EnvSpec) -> dict[str, Any]:
    """The arguments that change the task, without those that only pick the spaces that a policy needs."""
    try:
        variants = match(spec.id).task.variants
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
    label = EnvSpec(spec.id, arguments, fingerprint=spec.fingerprint).label
    endings = [
        step.args.get("n_successes", 1) for step in spec.preprocessing if step.name == "end_on_success"
    ]
    return f"{label}, ending after {endings[0]} successful steps" if endings else label


def make(spec: EnvSpec, *, render: bool = False) -> gym.Env[Any, Any]:
    """The environment as the policy sees it, without a time limit."""
    found = match(spec.id)
    try:
        env = user_envs.LIVE.get((spec.id, spec.fingerprint), found.task).build(
            {**found.args, **spec.args}, render
        )
    except RollscopeError:
        raise
    except Exception as error:
        given = f" with the arguments {dict(spec.args)}. Check them" if spec.args else ""
        raise BadInput(f"{spec.id} could not be built{given}: {error!s:.300}") from error
    return preprocess(env, found.task, spec.preprocessing)
