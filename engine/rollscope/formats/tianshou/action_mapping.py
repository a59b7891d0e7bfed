"""From an actor's outputs to continuous actions. The settings have the names of Tianshou's own arguments."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gymnasium import spaces

from rollscope.errors import BadInput
from rollscope.formats.tianshou.networks import Reader
from rollscope.policies.activations import TANH, Activation
from rollscope.policies.distributions import Gaussian, bounds, stretch
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.stages import Stage

_ON_OFF, _METHODS = ("on", "off"), ("clip", "tanh", "none")


@dataclass(frozen=True)
class ActionMapping:
    is_soft: bool
    unbounded: bool
    max_action: float | None
    """None stands for the environment's first upper bound, which the examples pass."""
    bound_method: str
    scaling: bool

    def stages(self, space: spaces.Box, gaussian: Gaussian | None) -> list[Stage]:
        low, high = bounds(space)
        if (self.scaling or self.max_action is None) and not space.is_bounded():
            raise BadInput(f"Actions cannot be scaled to {space}. Set action_scaling=off and max_action=1.")
        factor = high[0] if self.max_action is None else self.max_action
        stages: list[Stage] = [] if self.unbounded else [TANH, Affine(factor, 0)]
        stages += [gaussian] if gaussian else []
        stages += [TANH] * (self.is_soft + (self.bound_method == "tanh"))
        stages += [Clip(-1, 1)] if self.bound_method == "clip" else []
        return [*stages, stretch(low, high)] if self.scaling else stages


def ask_mapping(named: Reader, kind: str, activation: Activation) -> ActionMapping:
    saved, ask, is_soft = named.saved, named.questions.ask, kind == "soft"
    actor, policy = saved.modules.get(saved.root), saved.policy
    unbounded, max_action = False, None
    if actor:
        unbounded = bool(actor.attributes.get("_unbounded"))
        max_action = float(actor.attributes.get("max_action", actor.attributes.get("_max", 1)))
    elif kind in ("soft", "on-policy"):
        help = "Whether the actor was made with unbounded=True, as in the examples, or ends in a tanh."
        # Among the examples, only on-policy actors with ReLU are bounded.
        usual = 1 if is_soft or activation == TANH else 2
        unbounded = ask("unbounded", help, _ON_OFF, likely=_ON_OFF[:usual], unlikely=_ON_OFF[usual:]) != "off"
    if not actor and not unbounded:
        max_action = _ask_max_action(named)
    method: str | None = "clip"
    if policy:
        state = policy.attributes
        has_space = state.get("action_space") is not None
        method = state["action_bound_method"] if has_space else None
        return ActionMapping(
            is_soft, unbounded, max_action, method or "none", has_space and state["action_scaling"]
        )

    # Before 1.0, a policy that was not given the action space neither bounds nor scales its actions.
    help = "Whether the policy stretched its actions from [-1, 1] to the bounds, as it does by default."
    scaling = (
        ask("action_scaling", help, _ON_OFF, needed_for="scaled", likely=["on"], unlikely=["off"]) != "off"
    )
    if not is_soft:
        help = "How the policy brought its actions into [-1, 1]. Tianshou's default is clip."
        method = ask(
            "action_bound_method",
            help,
            _METHODS,
            default="clip" if scaling else None,
            needed_for="scaled",
            likely=() if scaling else ("none", "clip"),
            unlikely=["tanh"] * (scaling and unbounded),
        )
    return ActionMapping(is_soft, unbounded, max_action, method or "clip", scaling)


def _ask_max_action(named: Reader) -> float | None:
    help = "What multiplies the actor's tanh: the actions' upper bound, as in the examples, or a number."
    choices = ("bound", "1")
    answer = named.questions.ask("max_action", help, choices, free=True, needed_for="scaled", likely=choices)
    if answer in (None, "bound"):
        return None
    try:
        value = float(answer or "")
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise BadInput(f"max_action cannot be {answer!r}. Give bound, or a positive number.")
    return value
