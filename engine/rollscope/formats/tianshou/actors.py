"""The actors: for discrete actions, deterministic ones, and Gaussian ones."""

from __future__ import annotations

import re
from typing import Any, Literal

from gymnasium import Space, spaces

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.tianshou.action_mapping import ask_mapping
from rollscope.formats.tianshou.networks import Reader, Trunk, outputs_of
from rollscope.formats.tianshou.saved import Saved
from rollscope.policies.distributions import SAC_LOG_STD, Categorical, Gaussian, from_first_action
from rollscope.policies.network import Network

Kind = Literal["discrete", "deterministic", "either", "on-policy", "soft"]
_SOFT = r"critic[12s]\.|critic_old\."
_TITLES = {
    "discrete": "Actor for discrete actions",
    "deterministic": "DDPG or TD3",
    "either": "Actor",
    "on-policy": "On-policy Gaussian actor",
    "soft": "SAC",
}


class Actor:
    def __init__(self, named: Reader, trunk: Trunk) -> None:
        root = named.saved.root
        is_gaussian = named.has(f"{root}mu.")
        self._head = named.head(f"{root}{'mu' if is_gaussian else 'last'}")
        self._width = outputs_of(self._head)
        self._layers = [
            *trunk.layers,
            *named.ending(trunk, seems_linear=outputs_of(trunk.layers) == self._width),
        ]
        self._deviation = named.head(f"{root}sigma") if named.has(f"{root}sigma.") else None
        self._gaussian = None
        if is_gaussian:
            log_std: Any = "layers" if self._deviation else named.take(f"{root}sigma_param")
            self._gaussian = Gaussian(log_std, SAC_LOG_STD)
        self._kind = _gaussian_kind(named) if is_gaussian else _plain_kind(named.saved)
        self._mapping = None if self._kind == "discrete" else ask_mapping(named, self._kind, trunk.activation)

    @property
    def title(self) -> str:
        return _TITLES[self._kind]

    @property
    def actions(self) -> Layout:
        shape = {"discrete": Layout.discrete, "either": Layout.flat}.get(self._kind, Layout.box)
        return shape(self._width)

    def network(self, space: Space[Any]) -> Network:
        if isinstance(space, spaces.Discrete):
            return Network((), self._layers, self._head, [Categorical(), *from_first_action(space)])
        if self._mapping is None or not isinstance(space, spaces.Box):
            raise BadInput(f"Tianshou's actors do not act in {space}. Choose the environment of training.")
        distribution = self._mapping.stages(space, self._gaussian)
        return Network((), self._layers, self._head, distribution, deviation=self._deviation)


def kinds_of(saved: Saved) -> tuple[str, ...]:
    """Those that the network may be, as a `Construction` names them."""
    if not saved.has("preprocess."):
        return ("net",)
    if saved.has("embed_model."):
        return ("implicit",)
    if saved.has("mu."):
        return (kind,) if (kind := _shown_kind(saved)) else ("soft", "on-policy")
    return ("discrete", "deterministic") if (kind := _plain_kind(saved)) == "either" else (kind,)


def _plain_kind(saved: Saved) -> Kind:
    """The discrete and the deterministic actor have the same layers, but other critics."""
    if actor := saved.modules.get(saved.root):
        return "discrete" if ".discrete." in actor.name else "deterministic"
    lasts = [key for key in saved.weights if re.search(r"(^|\.)critic1?\.last\.model\.\d+\.weight$", key)]
    if not lasts:
        return "either"
    is_single = len(saved.weights[lasts[-1]]) == 1
    return "deterministic" if is_single and saved.names(r"actor_old\.") else "discrete"


def _shown_kind(saved: Saved) -> Kind | None:
    if policy := saved.policy:
        return "soft" if re.search("SAC|REDQ|CQL", policy.short_name) else "on-policy"
    if saved.names(r"critic\w*\."):
        return "soft" if saved.names(_SOFT) else "on-policy"
    return None


def _gaussian_kind(named: Reader) -> Kind:
    if kind := _shown_kind(named.saved):
        return kind
    kinds = ["sac", "on-policy"] if named.saved.has("sigma.") else ["on-policy", "sac"]
    help = "Without its critics, the file does not show whether SAC squashed this actor's actions."
    answer = named.questions.ask("algorithm", help, kinds, likely=kinds[:1], unlikely=kinds[1:]) or kinds[0]
    return "soft" if answer == "sac" else "on-policy"
