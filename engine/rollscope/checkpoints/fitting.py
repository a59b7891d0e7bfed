"""Whether an environment has a policy's spaces once the policy's preprocessing is applied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rollscope.envs import catalogue
from rollscope.envs.preprocessing.zoo import CONTACT_FORCES
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.envs.task import Task, Variant

_KEEPING_SIZES = ("frame_skip", "end_on_success", "action_smoothing", "rescale_action", "clip_action")
_EXTENDING_VECTORS = ("time_feature", "history")


def may_fit(
    variant: Variant, observations: Layout | None, actions: Layout | None, steps: Sequence[Step] = ()
) -> bool:
    """True also where the sizes after a step are unknown. Building the environment then settles it."""
    offered: Layout | None = variant.observations
    if offered and offered.kind not in ("box", "dict") and steps and steps[0].name in _EXTENDING_VECTORS:
        return False
    for step in steps:
        offered = offered and _after(step, offered, variant.actions)
    if offered is not None:
        return catalogue.fits(replace(variant, observations=offered), observations, actions)
    # Wrappers change the sizes, but not vectors into images.
    same_kind = observations is None or (len(observations.sizes) > 1) == (len(variant.observations.sizes) > 1)
    return same_kind and catalogue.fits(variant, None, actions)


def with_same_spaces(env_id: str, args: Mapping[str, Any]) -> str:
    """The id whose catalogued spaces are those of this one under these arguments."""
    return env_id.replace("FrozenLake-", "FrozenLake8x8-") if args.get("map_name") == "8x8" else env_id


def any_may_fit(
    tasks: Iterable[Task], observations: Layout | None, actions: Layout | None, steps: Sequence[Step] = ()
) -> bool:
    return any(may_fit(variant, observations, actions, steps) for task in tasks for variant in task.variants)


def joined_parts(layout: Layout, names: Sequence[str]) -> Layout:
    widths = {name: part.width for name, part in layout.parts}
    # Nothing fits a row without numbers.
    return Layout.box(sum(map(widths.__getitem__, names)) if widths.keys() >= set(names) else 0)


def _after(step: Step, layout: Layout, actions: Layout) -> Layout | None:
    """The observations that a step makes of these, or None where only the wrapper itself can tell."""
    if step.name in _KEEPING_SIZES:
        return layout
    if step.name == "flatten":
        return Layout.box(layout.width)
    if step.name == "join_parts":
        return joined_parts(layout, step.args["names"])
    if layout.kind == "dict":
        # The steps that extend a vector extend a goal environment's entry `observation`.
        whole = step.name not in _EXTENDING_VECTORS
        parts = {
            key: _after(step, part, actions) if whole or key == "observation" else part
            for key, part in layout.parts
        }
        known = {key: part for key, part in parts.items() if part}
        return Layout.named(**known) if len(known) == len(parts) else None
    if layout.kind != "box" or not layout.sizes:
        return None
    shape = layout.sizes
    channels_first = len(shape) == 3 and shape[0] == min(shape)
    match step.name, dict(step.args):
        case "channels_last", _:
            return Layout.box(*shape[1:], shape[0]) if channels_first else layout
        case "time_feature", _:
            return Layout.box(layout.width + 1)
        case "history", args if isinstance(length := args.get("horizon", 2), int):
            return Layout.box((layout.width + actions.width) * length)
        case "frame_stack", {"n_stack": int(frames), **rest} if not any(rest.values()):
            axis = 0 if channels_first else len(shape) - 1
            return Layout.box(*shape[:axis], shape[axis] * frames, *shape[axis + 1 :])
        case "script_pace", args:
            return Layout.box(len(shown), *shape) if len(shown := args.get("shown", ())) > 1 else layout
        case "zero_contact_forces", {"width": int(width)}:
            return Layout.box(width) if layout.width == width - CONTACT_FORCES else layout
    return None
