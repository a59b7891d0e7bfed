"""Finds the pickled `MLPActorCritic`s that need no trial. Any other is left to the format of bare weights."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import TypeVar

import numpy as np

from rollscope.checkpoints.actors import describe_layers
from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.sources import sources_of
from rollscope.checkpoints.weights import WeightReader, as_weights, require_finite
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.damage import reading
from rollscope.files.pickled_modules import modules_in, state_dict_of
from rollscope.files.pickles import read_pickle
from rollscope.formats.spinning_up.evidence import is_plain_environment, only_calls_its_layers
from rollscope.policies.activations import Activation
from rollscope.policies.distributions import Categorical, Gaussian
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Dense, perceptron
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup

_Path = TypeVar("_Path", bound=PurePath)
_MODEL = re.compile(r"model(\d*)\.pt")
_ACTIVATIONS = {"torch.nn.modules.activation.Tanh": "tanh", "torch.nn.modules.activation.ReLU": "relu"}
_LINEAR, _IDENTITY = "torch.nn.modules.linear.Linear", "torch.nn.modules.linear.Identity"
_UNCHANGED = Doubt(
    "The scripts may have been changed since they saved the model.",
    "Let torch load it with its class (--trust).",
)


@dataclass(frozen=True)
class _Model:
    kind: str
    """The dotted name of its class."""
    layers: dict[str, Dense]
    activation: Activation
    log_std: np.ndarray | None
    critic: tuple[str, ...]
    parameters: int


class SpinningUp(Format):
    name, title = "spinning_up", "Spinning Up"
    upload = "the project with its pyt_save/model.pt and vars.pkl"

    def beside(self, path: Path) -> Iterable[Path]:
        return filter(None, [_vars_of(path)])

    def find(self, bundle: Bundle) -> list[Found]:
        @cache
        def is_plain(kind: str, path: tuple[str, ...], critic: tuple[str, ...]) -> bool:
            sizes = dict.fromkeys((*path, *critic))
            return only_calls_its_layers(kind, sizes, path, bundle.full_path(file), sources_of(bundle))

        found = []
        for file in bundle:
            if (name := _vars_of(file.name)) and (environment := bundle.get(name)):
                with suppress(BadInput), reading(file.name):
                    model = _read_model(file)
                    if is_plain_environment(environment) and is_plain(
                        model.kind, (*model.layers,), model.critic
                    ):
                        found.append(Found(file.name, (file, environment)))
        return found

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        file = next(one for one in bundle if _MODEL.fullmatch(one.name.name))
        model = _read_model(file)
        first, *_, last = dense = list(model.layers.values())
        layers = perceptron(dense, [model.activation])
        observations = Layout.flat(first.inputs)
        actions = (Layout.discrete if model.log_std is None else Layout.box)(last.outputs)

        def build(setup: Setup) -> Policy:
            # Spinning Up hands a Gaussian's actions to the environment without clipping them.
            choice = Categorical() if model.log_std is None else Gaussian(model.log_std)
            return NetworkPolicy(
                Network([Input([Flatten(setup.observation_space)])], layers, (), [choice]), setup
            )

        card = Card(
            self.title,
            "Actor-critic",
            observations,
            actions,
            model.parameters,
            guess_env([bundle.full_path(file)], observations, actions),
            details=(describe_layers(first.inputs, layers), ("Read from", f"class {model.kind:.200}")),
            doubts=(_UNCHANGED,),
        )
        return Reading(card, build)


def _vars_of(model: _Path) -> _Path | None:
    """The file in which the logger saved the environment together with that model."""
    named = _MODEL.fullmatch(model.name)
    return (
        model.parent.with_name(f"vars{named[1]}.pkl") if named and model.parent.name == "pyt_save" else None
    )


def _read_model(file: File) -> _Model:
    saved = read_pickle(file)
    modules = dict(modules_in(saved))
    named = WeightReader(as_weights(state_dict_of(modules)), f"{file} is not Spinning Up's MLPActorCritic")
    net = "pi.mu_net." if named.has("pi.mu_net.") else "pi.logits_net."
    parts = {path[:-1]: one.name for path, one in modules.items() if path.startswith(net) and path != net}
    kinds = list(parts.values())
    between = kinds[1] if kinds[2:] else ""
    is_stock = kinds == [*[_LINEAR, between] * (len(kinds) // 2 - 1), _LINEAR, _IDENTITY]
    if not is_stock or between not in _ACTIVATIONS or not modules[net].name.endswith(".container.Sequential"):
        raise named.mismatch("its layers are others")
    layers = {name: named.dense(name) for name in list(parts)[::2]}
    log_std = named.take("pi.log_std") if net == "pi.mu_net." else None
    critic = tuple(
        path[:-1] for path, one in modules.items() if path.startswith("v.") and one.name == _LINEAR
    )
    parameters = named.finish(r"^v\.")
    require_finite(named.taken, file)
    return _Model(saved.name, layers, Activation(_ACTIVATIONS[between]), log_std, critic, parameters)
