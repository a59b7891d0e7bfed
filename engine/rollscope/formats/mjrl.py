"""mjrl's pickled `MLP` and `LinearPolicy` objects, such as the policies of DAPG."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Card, EnvHint
from rollscope.checkpoints.env_names import guess_env, guess_env_by_sizes
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.numbered import Series
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import WeightReader, require_finite
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.records import Global, Record
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.text import read_json
from rollscope.policies.activations import Activation, activation_name
from rollscope.policies.distributions import Gaussian, bounds
from rollscope.policies.inputs import Flatten
from rollscope.policies.layers import Affine, Clip, Normalise, perceptron
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup

# A job's folder holds job_config.json, iterations/{policy_N,best_policy}.pickle and logs/log.csv.
_ITERATIONS = Series("policy")
_BEST, _LOG = "best_policy.pickle", "logs/log.csv"
# The second is the model-based trainer's.
_CONFIGS = ("job_config.json", "job_data.json")
_POLICIES = {"MLP": "Gaussian MLP", "LinearPolicy": "Gaussian linear policy"}
# Before FCNetwork, each policy had a network class of its own with the same arithmetic.
_NETWORKS = ("FCNetwork", "MuNet", "LinearModel")
_TRANSFORMS = ("in_shift", "in_scale", "out_shift", "out_scale")
_HANDS = {name.lower(): f"AdroitHand{name}-v1" for name in ("Door", "Hammer", "Pen", "Relocate")}
_HANDS["pen"] = "pen-v0"  # mjrl's pen has 100 steps, and its successor 200.


@dataclass(frozen=True)
class _Job:
    env: EnvHint | None = None
    repeats: int = 1
    """For how many of the environment's steps each action was held."""


class Mjrl(Format):
    name = "mjrl"
    title = "mjrl"
    upload = "the pickled policy (best_policy.pickle, policy_N.pickle), or the job's folder"

    def find(self, bundle: Bundle) -> list[Found]:
        trainings = _ITERATIONS.trainings(filter(_is_policy, bundle))
        for path, files in list(trainings.items()):
            best = path.with_name(_BEST)
            if files[0].name.name.startswith("policy_") and _ITERATIONS.number(files[0]) >= 0:
                files += trainings.pop(best, [])
        found = []
        folders = [path.parent for path in trainings]
        for path, files in trainings.items():
            job = path.parent.parent if path.parent.name == "iterations" else path.parent
            records = [file for name in (*_CONFIGS, _LOG) if (file := bundle.get(job / name))]
            whole_job = len(files) > 1 and job.name and folders.count(path.parent) == 1
            found.append(Found(job if whole_job else path, (*files, *records)))
        return found

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saved = [file for file in bundle if _is_policy(file)]
        best = next((file for file in saved if file.name.name == _BEST), None)
        file, snapshots = _ITERATIONS.choose(saved, questions, best)
        policy, job = read_pickle(file), _read_job(bundle)
        network = _network(policy, file)
        named = WeightReader(dict(_weights(network, file)), f"{file} is not one of mjrl's own policies")
        layers = [
            named.dense(key.removesuffix(".weight")) for key in named.weights if key.endswith(".weight")
        ]
        transforms = {name: network.attributes[name] for name in _TRANSFORMS}
        # `get_action` samples with this copy, not with the trainable `log_std`.
        log_std = policy.attributes["log_std_val"]
        parameters = named.finish() + log_std.size
        require_finite(named.taken | {"log_std": log_std} | transforms, file)
        between = _activation(network.attributes.get("nonlinearity", Global("torch.tanh")))
        observations, actions = Layout.flat(layers[0].inputs), Layout.box(layers[-1].outputs)
        widths = ", ".join(str(layer.outputs) for layer in layers[:-1])
        in_shift, in_scale, out_shift, out_scale = transforms.values()
        normalised = in_shift.any() or (in_scale != 1).any()

        def build(setup: Setup) -> Policy:
            normalise = Normalise(in_shift, in_scale.astype(np.float32) + 1e-8)
            described = Network(
                [Input([Flatten(setup.observation_space)])],
                [normalise, *perceptron(layers, [Activation(between)]), Affine(out_scale, out_shift)],
                distribution=[Gaussian(log_std)],
                to_environment=[Clip(*bounds(setup.action_space))],
            )
            return NetworkPolicy(described, setup)

        card = Card(
            "mjrl",
            _POLICIES[policy.short_name],
            observations,
            actions,
            parameters,
            job.env or _guess_env(bundle.full_path(file), observations, actions),
            normalisation="shift and scale, saved in the policy" if normalised else "none",
            preprocessing=(Step("frame_skip", {"skip": job.repeats}),) if job.repeats > 1 else (),
            details=(("Hidden layers", f"{widths} ({between})" if widths else "none"),),
            snapshots=snapshots,
        )
        return Reading(card, build)

    def beside(self, path: Path) -> Iterable[Path]:
        folder = path if path.is_dir() else path.parent
        return [folder.parent / name for name in (*_CONFIGS, _LOG)] if folder.name == "iterations" else []


def _is_policy(file: File) -> bool:
    """A pickle names its outermost class first."""
    try:
        return (is_pickle(file) or is_torch_file(file)) and mentions(file, "mjrl.policies.", within=256)
    except BadInput:
        return False


def _unsupported(file: File, what: str) -> BadInput:
    return BadInput(
        f"{file} holds {what}, but only mjrl's own MLP and LinearPolicy are supported. "
        "Pickle one of those alone, or export the policy to ONNX."
    )


def _network(policy: Any, file: File) -> Record:
    if not isinstance(policy, Record) or policy.short_name not in _POLICIES:
        raise _unsupported(file, f"a {policy.short_name if isinstance(policy, Record) else 'container'}")
    network = policy.attributes.get("model")
    if not isinstance(network, Record):
        raise _unsupported(file, f"a fork's {policy.short_name}, with layers of its own")
    if network.short_name not in _NETWORKS:
        raise _unsupported(file, f"a {network.short_name}")
    return network


def _weights(module: Record, file: File, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """As `state_dict` would name them."""
    own = {**module.attributes.get("_parameters", {}), **module.attributes.get("_buffers", {})}
    yield from ((prefix + key, np.asarray(value)) for key, value in own.items() if value is not None)
    for name, child in module.attributes.get("_modules", {}).items():
        if child.short_name not in ("ModuleList", "Linear"):
            raise _unsupported(file, f"a network with a {child.short_name} layer")
        yield from _weights(child, file, f"{prefix}{name}.")


def _activation(function: Global | Record) -> str:
    if isinstance(function, Record) and function.name == "builtins.getattr":
        return activation_name(function.args[1])
    return activation_name(function.short_name)


def _read_job(bundle: Bundle) -> _Job:
    for file in bundle.named(*_CONFIGS):
        refuse_placeholder(file)
        settings = read_json(file)
        settings = settings if isinstance(settings, dict) else {}
        env, repeats = settings.get("env", settings.get("env_name")), settings.get("act_repeat", 1)
        if not isinstance(repeats, int | float) or repeats < 1 or repeats % 1:
            raise BadInput(f"{file} has act_repeat={repeats!r:.40}. Give it a whole number from 1.")
        return _Job(EnvHint(env, file.name.name) if isinstance(env, str) else None, int(repeats))
    return _Job()


def _guess_env(path: PurePosixPath, observations: Layout, actions: Layout) -> EnvHint | None:
    named = guess_env([path], observations, actions, _HANDS)
    return named or guess_env_by_sizes(_HANDS.values(), observations, actions)


FORMAT = Mjrl()
