"""Describes a Stable-Baselines 2 model, and plays it as its `predict` does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.pickled_spaces import rebuild_space
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.checkpoints.weights import Mismatch, count, require_finite
from rollscope.envs.spaces import Layout
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.files.records import Global
from rollscope.formats.sb2.actors import Actor, Family, family_of, read_actor
from rollscope.formats.sb2.saved import Saved, files_of, read_saved
from rollscope.formats.sb2.scripts import stated_by_script
from rollscope.policies.activations import NAMES, TANH, Activation, activation_name, leaky_relu
from rollscope.policies.distributions import SAC_LOG_STD, Categorical, Gaussian, bounds, stretch
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Clip, Dense
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.stages import Stage

_STOCK = re.compile(r"stable_baselines\.\w+\.policies\.(Ln)?MlpPolicy")
_TELLING = re.compile(r"(?i)rms|normali[sz]e|config\.yml$")
_PERHAPS_NORMALISED = Doubt(
    "The file does not say whether training normalised the observations.",
    "If it used VecNormalize, add its statistics.",
    serious=True,
)


class StableBaselines2(Format):
    name = "sb2"
    title = "Stable-Baselines 2"
    upload = "the model's .zip or .pkl, with its statistics if it had any"

    def find(self, bundle: Bundle) -> list[Found]:
        models = filter(None, (files_of(file, bundle) for file in bundle))
        return [Found(files[0].name.parent if files[1:] else files[0].name, files) for files in models]

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        return stated_by_script(PurePosixPath(bundle.origin, found.path), sources)

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        files = next(filter(None, (files_of(file, bundle) for file in bundle)))
        path = bundle.full_path(files[0]).parent if files[1:] else bundle.full_path(files[0])
        saved = read_saved(files)
        seen, chosen = (
            rebuild_space(saved.settings[key], path.name) for key in ("observation_space", "action_space")
        )
        family, actor = family_of(saved), _actor(saved, seen, chosen, path.name)
        between = _ask_activation(saved, family, questions)
        is_alone = not any(_TELLING.search(name) for name in bundle.sorting.extras)
        stated = questions.heed(bundle.sorting.stated)
        if is_alone:
            help = (
                "Whether training left observations as they are. If it used VecNormalize, add its statistics."
            )
            questions.ask("observations", help, ["raw"], likely=["raw"])
        layers = [*(dense for dense, _ in actor.hidden), actor.last]
        weights = {f"{index}.weight": one.weight for index, one in enumerate(layers)}
        weights |= {f"{index}.bias": one.bias for index, one in enumerate(layers) if one.bias is not None}
        require_finite(weights, files[0])
        observations, actions = Layout.of(seen), Layout.of(chosen)
        widths = ", ".join(str(one.outputs) for one in layers[:-1])
        card = Card(
            self.title,
            "Actor-critic" if family == "actor-critic" else family,
            observations,
            actions,
            count(weights),
            guess_env([path], observations, actions),
            normalisation="none in the file",
            details=(("Hidden layers", widths or "none"),),
            doubts=(_PERHAPS_NORMALISED,) * (is_alone and not stated),
        )
        return Reading(
            with_scripts(card, stated),
            lambda setup: NetworkPolicy(_network(saved, actor, between, seen, chosen), setup),
            Inputs(files[0], lambda statistics: "apply", clip=10),
        )


def _actor(saved: Saved, seen: Space[Any], chosen: Space[Any], name: str) -> Actor:
    refusal = f"{name} is a Stable-Baselines 2 model, of which only MLP policies are read, and not"
    if "goal_selection_strategy" in saved.settings or saved.settings.get("normalize_observations"):
        raise BadInput(f"{refusal} HER's, nor DDPG's with normalize_observations. {USE_OWN_CODE}")
    try:
        if not all(isinstance(one, spaces.Box | spaces.Discrete) for one in (seen, chosen)):
            raise Mismatch
        return read_actor(saved, spaces.flatdim(seen), spaces.flatdim(chosen))
    except Mismatch:
        raise BadInput(f"{refusal} its kind of network or spaces. {USE_OWN_CODE}") from None


def _ask_activation(saved: Saved, family: Family, questions: Questions) -> str:
    usual = "tanh" if family == "actor-critic" else "relu"
    given = (saved.settings.get("policy_kwargs") or {}).get("act_fun")
    default = activation_name(given.short_name) if isinstance(given, Global) else None
    # TensorFlow's has another slope than torch's.
    default = leaky_relu(0.2) if default == "leakyrelu" else default
    if given is None and _STOCK.fullmatch(saved.policy):
        default = usual
    answer = questions.ask(
        "activation",
        "What lies between the layers. A policy class of your own may have set it.",
        NAMES,
        default=default,
        origin="the file",
        free=True,
        likely=() if default else list(dict.fromkeys([usual, "relu", "tanh"])),
        unlikely=() if default else ("elu", leaky_relu(0.2)),
    )
    return activation_name(answer or usual)


def _network(saved: Saved, actor: Actor, between: str, seen: Space[Any], chosen: Space[Any]) -> Network:
    family = family_of(saved)
    layers: list[Stage] = [Clip(*saved.settings["observation_range"])] if family == "DDPG" else []
    for dense, norm in actor.hidden:
        layers += [dense, *filter(None, [norm]), Activation(between)]
    distribution: list[Stage] = []
    if isinstance(chosen, spaces.Discrete):
        distribution = [Categorical()]
    elif isinstance(actor.log_std, np.ndarray):
        distribution = [Gaussian(actor.log_std), Clip(*bounds(chosen))]
    else:
        distribution = [Gaussian("layers", SAC_LOG_STD)] if actor.log_std else []
        distribution += [TANH, stretch(*bounds(chosen))]
    deviation = [actor.log_std] if isinstance(actor.log_std, Dense) else None
    return Network([Input([Flatten(seen)])], layers, [actor.last], distribution, deviation=deviation)


FORMAT = StableBaselines2()
