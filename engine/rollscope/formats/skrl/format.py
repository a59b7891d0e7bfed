"""Finds skrl's runs, and reads one of their checkpoints."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.checkpoints.actors import AS_SAVED, ask_activations, describe_layers
from rollscope.checkpoints.card import Card, Snapshot
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.run_folders import Config, Configs
from rollscope.checkpoints.snapshots import choose_snapshot
from rollscope.checkpoints.weights import WeightReader, require_finite
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, file_at
from rollscope.files.links import is_file
from rollscope.formats.skrl.definitions import acting_model, define
from rollscope.formats.skrl.heads import ask_head
from rollscope.formats.skrl.models import Model
from rollscope.formats.skrl.saves import ACTING, Save, is_part, module_in, tag_in, trainings, weights_of
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Normalise
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import Stages

_CONFIGS = Configs("models", lambda config: any(map(acting_model(config).get, ("network", "hiddens"))))
# Since 2.0 the first takes the observations, and the second a state that is meant for the critic.
_PREPROCESSORS = ("observation_preprocessor", "state_preprocessor")
# The first entry whose modules an agent has is its algorithm.
_ALGORITHMS = {
    "DQN": {"q_network"},
    "TD3": {"target_policy", "critic_1"},
    "DDPG": {"target_policy"},
    "SAC": {"critic_1"},
    "AMP": {"discriminator"},
    "TRPO": {"value_optimizer"},
    "PPO or A2C": {"value"},
    "policy": set(),
}


class Skrl(Format):
    name = title = "skrl"
    upload = "agent_N.pt or best_agent.pt, or the run's folder"

    def find(self, bundle: Bundle) -> list[Found]:
        files = {
            path: [file for save in saves for file in (save.file, *save.parts)]
            for path, saves in trainings(bundle).items()
        }
        return _CONFIGS.found(files, bundle)

    def beside(self, path: Path) -> Iterable[Path]:
        others = path.parent.glob("*") if module_in(path.name) in ACTING else ()
        parts = [one for one in others if is_part(one.name) and tag_in(one.name) == tag_in(path.name)]
        files = [file_at(one) for one in parts if is_file(one)]

        def is_own(file: File) -> bool:
            return bool(trainings([file, *files]))

        has_parts = parts and is_file(path) and is_own(file_at(path))
        return [*(parts if has_parts else ()), *_CONFIGS.on_disk(path, is_own)]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saves = [save for group in trainings(bundle).values() for save in group]
        save, snapshots = _choose(saves, questions)
        file, modules = save.file, save.modules()
        weights = weights_of(next(modules[name] for name in ACTING if name in modules), file)
        model = Model(WeightReader(weights, f"{file} is not a chain of layers", USE_OWN_CODE))
        require_finite(weights, file)
        sizes = [layer.outputs for layer in model.dense]
        config = _CONFIGS.choose(bundle, lambda one: define(acting_model(one)).fits(sizes), questions)
        own = acting_model(config)
        definition = define(own) if own else None
        if definition:
            definition.require_chain(config.origin)
        stated = definition.activations[:-1] if definition else ()
        likely = ("relu", "elu", "tanh")
        layers = model.layers(ask_activations(questions, sum(model.joints), likely, stated, config.origin))
        head = ask_head(model, modules, own, definition, questions)
        normaliser = _preprocessor(modules, file, model.inputs, config, questions)

        def build(setup: Setup) -> Policy:
            assert head is not None
            network = Network(
                [Input([Flatten(setup.observation_space, sort=True)])],
                [*normaliser, *layers],
                model.dense[-1:],
                head.stages(setup.action_space),
                deviation=model.deviation,
            )
            return NetworkPolicy(network, setup)

        observations, actions = Layout.flat(model.inputs), head.actions if head else None
        algorithm = next(name for name, its in _ALGORITHMS.items() if its <= modules.keys())
        card = Card(
            self.title,
            str(config.get("agent", "class", default=algorithm)),
            observations,
            actions,
            model.parameters,
            guess_env([bundle.full_path(file)], observations, actions),
            normalisation="running mean and variance, from its preprocessor" if normaliser else "none",
            details=(describe_layers(model.inputs, [*layers, model.dense[-1]]),),
            snapshots=snapshots,
            step=int(save.tag) if save.tag.isdigit() else None,
            doubts=(AS_SAVED,),
        )
        inputs = Inputs(file, normalises_itself=bool(normaliser), is_latest=save is saves[-1])
        return Reading(card, build, replace(inputs, required=_why_required(save, modules, config)))


def _choose(saves: Sequence[Save], questions: Questions) -> tuple[Save, tuple[Snapshot, ...]]:
    if len(saves) == 1:
        return saves[0], ()
    tagged = {save.tag: save for save in saves}
    chosen = choose_snapshot(questions, tagged, best="best" if "best" in tagged else None)
    return chosen, tuple(Snapshot(tag, int(tag)) for tag in tagged if tag.isdigit())


def _preprocessor(
    modules: Mapping[str, Any], file: File, inputs: int, config: Config, questions: Questions
) -> Stages:
    name = next((name for name in _PREPROCESSORS if name in modules), None)
    if name is None:
        return []
    named = WeightReader(
        weights_of(modules[name], file), f"The {name} of {file} is not a RunningStandardScaler", USE_OWN_CODE
    )
    mean, variance, count = map(named.take, ("running_mean", "running_variance", "current_count"))
    named.finish()
    require_finite(named.taken, file)
    # An agent of 2.0 or later never feeds this one if the environment has no state.
    if name == "state_preprocessor" and (count <= 1).all():
        return []
    if mean.size != inputs:
        raise BadInput(f"{file} normalises {mean.size} numbers, but its model takes {inputs}. {USE_OWN_CODE}")
    given = next(filter(None, (config.part("agent", f"{one}_kwargs") for one in _PREPROCESSORS)), Config({}))
    help = "The size at which the preprocessor clips normalised observations."
    clip = given.get("clip_threshold", default=5)
    clip = questions.number("clip_threshold", help, clip, 0, math.inf, given.origin or "skrl's default")
    epsilon = np.float32(given.get("epsilon", default=1e-8))
    return [Normalise(mean.ravel(), np.sqrt(variance.ravel().astype(np.float32)) + epsilon, clip)]


def _why_required(save: Save, modules: Mapping[str, Any], config: Config) -> str:
    """Why a preprocessor may be missing."""
    if any(name in modules for name in _PREPROCESSORS):
        return ""
    wanted = (
        f"state_preprocessor_{save.tag or 'N'}.pt" if save.tag != "best" else "best_state_preprocessor.pt"
    )
    where = f"skrl keeps it in agent_N.pt, or as {wanted} (observation_preprocessor from 2.0 on)."
    if any(config.get("agent", name) for name in _PREPROCESSORS):
        return f"{config.origin} names a preprocessor, which {save.file.name.name} lacks. {where}"
    if len(modules) == 1 and not config.part("agent"):
        return f"{save.file.name.name} holds the model alone, which may have had a preprocessor. {where}"
    return ""
