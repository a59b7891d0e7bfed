"""Finds CleanRL's `runs/<env>__<script>__<seed>__<time>/<script>.cleanrl_model`, and describes one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from rollscope.checkpoints import heads
from rollscope.checkpoints.card import Card, Doubt, EnvHint
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.state_dicts import read_entries, split_statistics
from rollscope.checkpoints.weights import as_weights, count, list_shapes, require_finite
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import USE_OWN_CODE, BadInput, Notice
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.files.pickles import is_torch_file
from rollscope.formats.cleanrl.agents import STATISTICS, Agent, recognise
from rollscope.formats.cleanrl.policy import build_policy
from rollscope.formats.mlp.format import OwnWeights
from rollscope.policies.activations import NAMES

_SUFFIX = ".cleanrl_model"
_EVENTS = "events.out.tfevents.*"
_RUN = re.compile(r"(?P<env>.+?)__(?P<script>.+)__\d+__\d+(\D.*)?")
# An id with a slash makes two folders.
_NAMESPACES = ("ALE", "dm_control")
_DISCRETE = ("logits", "values", "distributions")
_NOT_SAVED = "CleanRL's continuous PPO trains on normalised observations, but does not save the statistics."
_TO_SAVE = "The script must save the wrapper's obs_rms.mean and obs_rms.var."
_INSTEAD = {"none": "this policy gets raw observations", "running": "each episode estimates them anew"}
_AS_IN_THE_SCRIPT = Doubt(
    "The network is played as CleanRL's own script plays it, but yours may have another activation, other "
    "wrappers, or normalised observations.",
    "Check the settings against the script, and add its statistics if it kept any.",
)


class CleanRL(Format):
    name = "cleanrl"
    title = "CleanRL"
    upload = "the run's folder under runs/, or its .cleanrl_model file"

    def find(self, bundle: Bundle) -> list[Found]:
        trainings = COUNTED.trainings(file for file in bundle if _is_agent(bundle, file))
        if not trainings:
            for file in bundle.named(f"*{_SUFFIX}"):
                _refuse(file)
        folders = [path.parent for path in trainings]
        events = bundle.named(_EVENTS)
        found = []
        for path, files in trainings.items():
            whole_run = _RUN.fullmatch(path.parent.name) and folders.count(path.parent) == 1
            logs = [file for file in events if file.name.parent == path.parent]
            found.append(Found(path.parent if whole_run else path, (*files, *logs)))
        return found

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        stated = OwnWeights().stated(found, bundle, sources)
        # What CleanRL's own scripts do is known without following them.
        is_own = stated and _is_marked(bundle.full_path(found.files[0]))
        return replace(stated, unfollowed="") if stated and is_own else stated

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        from rollscope.formats.mlp.loops.reading import ask_loop

        saved = [file for file in bundle if file not in bundle.named(_EVENTS)]
        models = saved if len(saved) == 1 else [file for file in saved if _is_agent(bundle, file)]
        file, snapshots = COUNTED.choose(models, questions)
        entries = read_entries(file)
        agent, inputs = recognise(as_weights(entries)), split_statistics(file, entries)[1]
        if agent is None:
            raise BadInput(f"{file} is not a network of CleanRL's. Add the file that the script saved.")
        require_finite(agent.weights, file)
        path, warnings = bundle.full_path(file), []
        if not (agent.convolutions and _is_marked(path)) and ask_loop(bundle.sorting.stated, questions):
            return OwnWeights().read(bundle, questions)
        stated = questions.heed(bundle.sorting.stated)
        if stated and stated.class_name and _departs(agent, stated):
            return OwnWeights().read(bundle, questions)
        help = "The activation between layers."
        known = (agent.certain and not agent.altered) or _is_marked(path)
        if not known and not agent.certain and not agent.convolutions and _has_another_head(questions):
            return OwnWeights().read(bundle, questions)
        if not known:
            help = (
                f"{file.name.name} has the layers of CleanRL's {agent.algorithm}, which uses "
                f"{agent.activation}, but another script may not."
            )
            message = f"{file.name.name} was taken for CleanRL's {agent.algorithm} by its layers alone."
            warnings.append(Notice("format-guessed", message))
        # Hyperparameters that name another activation than the script's own make it a question.
        known = known and (
            not stated or stated.answers.get("activation", agent.activation) == agent.activation
        )
        default = agent.activation if known else None
        between = questions.ask(
            "activation",
            help,
            NAMES,
            default=default,
            free=bool(stated),
            origin="CleanRL's script",
            likely=() if known else list(dict.fromkeys([agent.activation, "relu", "tanh"])),
            unlikely=() if known else ("leakyrelu", "elu", "gelu", "silu"),
        )
        normalisation = _normalisation(agent, questions)
        inputs = replace(inputs, is_latest=COUNTED.is_latest(file, models), clip=10)
        if normalisation == "saved":
            inputs = Inputs(file, normalises_itself=True, is_latest=inputs.is_latest)
        elif normalisation == "statistics":
            inputs = replace(inputs, required=f"{_NOT_SAVED} {_TO_SAVE}")
        elif agent.output == "gaussian":
            message = f"{_NOT_SAVED} As you chose, {_INSTEAD[normalisation]}."
            warnings.append(Notice("normalisation-not-saved", message))
            inputs = replace(inputs, fit=lambda statistics: "inside", required="")

        atari = bool(agent.convolutions)
        observations = Layout.box(84, 84, 1) if atari else Layout.flat(agent.layers[0].inputs)
        actions = Layout.discrete(agent.actions) if agent.output in _DISCRETE else Layout.box(agent.actions)
        widths = ", ".join(str(layer.outputs) for layer in agent.layers[:-1])
        card = Card(
            "CleanRL",
            _algorithm(agent, entries, path),
            observations,
            actions,
            count(agent.weights),
            _env(entries, path) or guess_env([path], None if atari else observations, actions),
            normalisation=_describe_normalisation(agent, normalisation),
            preprocessing=(Step("sb3_atari"),) if atari else (),
            details=(("Hidden layers", f"three convolutions, then {widths}" if atari else widths or "none"),),
            warnings=tuple(warnings),
            snapshots=snapshots,
            workload="convolution" if atari else "small",
            doubts=(_AS_IN_THE_SCRIPT,),
        )
        return Reading(card, partial(build_policy, agent, between or "", normalisation), inputs)

    def beside(self, path: Path) -> Iterable[Path]:
        return path.parent.glob(_EVENTS) if path.is_file() and _RUN.fullmatch(path.parent.name) else ()


def _departs(agent: Agent, stated: Stated) -> bool:
    """Whether the user's class may be another network than CleanRL's, but for its activation."""
    joints = {value for key, value in stated.answers.items() if key.startswith("after.")}
    is_squashed = agent.output == "gaussian" and any("tanh" in head for head in stated.heads)
    return not agent.certain or joints != {"same"} or is_squashed


def _has_another_head(questions: Questions) -> bool:
    """A continuous actor can have the layers of CleanRL's discrete ones. It then fits no discrete task."""
    likely = ("argmax", "linear", "tanh")
    head = questions.ask(
        "head", heads.HELP, heads.NAMES, default="argmax", origin="CleanRL's layer names", likely=likely
    )
    return head != "argmax"


def _is_marked(path: PurePosixPath) -> bool:
    return path.suffix.lower() == _SUFFIX or bool(_RUN.fullmatch(path.parent.name))


def _is_agent(bundle: Bundle, file: File) -> bool:
    try:
        agent = recognise(as_weights(read_entries(file)))
    except BadInput:
        return False
    return agent is not None and (agent.stock or _is_marked(bundle.full_path(file)))


def _refuse(file: File) -> None:
    """Says why a file with CleanRL's suffix is of no use, unless the general diagnosis knows better."""
    if is_torch_file(file):
        raise BadInput(
            f"{file} is not the network of CleanRL's PPO, DQN, C51, SAC, TD3 or DDPG: it has "
            f"{list_shapes(as_weights(read_entries(file)), 6) or 'no layers'}. {USE_OWN_CODE}"
        )
    # Flax writes MessagePack, in which this is the key "params".
    if b"\xa6params" in file.head(1 << 16):
        raise BadInput(f"{file} comes from one of CleanRL's JAX scripts. {USE_OWN_CODE}")


def _normalisation(agent: Agent, questions: Questions) -> str:
    if agent.output != "gaussian":
        return "none"
    if all(key in agent.extras for key in STATISTICS):
        return "saved"
    help = "How observations are normalised: by training's statistics, not at all, or anew in each episode."
    return questions.choose("normalisation", help, ["statistics", *_INSTEAD], "statistics")


def _describe_normalisation(agent: Agent, normalisation: str) -> str:
    if agent.output != "gaussian":
        return "none"
    return (
        "mean and variance, saved in the file" if normalisation == "saved" else "used in training, not saved"
    )


def _algorithm(agent: Agent, entries: dict[str, Any], path: PurePosixPath) -> str:
    if agent.output != "deterministic":
        return agent.algorithm
    # The actor is followed by TD3's two critics, or by DDPG's one.
    if "1.fc3.weight" in entries:
        return "TD3" if "2.fc3.weight" in entries else "DDPG"
    named = [name for name in ("TD3", "DDPG") if name in f"{path.parent.name}/{path.name}".upper()]
    return named[0] if len(named) == 1 else agent.algorithm


def _env(entries: dict[str, Any], path: PurePosixPath) -> EnvHint | None:
    if isinstance(entries.get("args.env_id"), str):
        return EnvHint(entries["args.env_id"], "the arguments in the file")
    run = _RUN.fullmatch(path.parent.name)
    if run is None:
        return None
    env_id, namespace = run["env"], path.parent.parent.name
    if "atari_envpool" in run["script"] and env_id.endswith("-v5"):
        # EnvPool's Pong-v5 has no sticky actions and skips frames as the wrappers do, unlike ALE/Pong-v5.
        return EnvHint(f"{env_id.removesuffix('-v5')}NoFrameskip-v4", "the run's folder", guessed=True)
    return EnvHint(f"{namespace}/{env_id}" if namespace in _NAMESPACES else env_id, "the run's folder")
