"""Finds d3rlpy's agents and the snapshots of one training, and describes and builds the chosen one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.card import Card, Doubt, Need, Recorded, Snapshot
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot
from rollscope.checkpoints.weights import require_finite
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import USE_OWN_CODE, BadInput, Notice
from rollscope.files.bundle import Bundle, File, file_at, nearest
from rollscope.files.links import is_file
from rollscope.files.text import read_text
from rollscope.formats.d3rlpy.algorithms import acting_of
from rollscope.formats.d3rlpy.encoders import Reader
from rollscope.formats.d3rlpy.saved import PARAMS, Config, is_d3, is_params, is_saved_model, read_saved
from rollscope.formats.d3rlpy.scalers import action_scaler, observation_scaler
from rollscope.formats.d3rlpy.unconfigured import ask_config
from rollscope.policies.inputs import ChannelsFirst, Flatten
from rollscope.policies.network import Input, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.stats.agreement import Sample

_SNAPSHOT = re.compile(r"model_(\d{1,15})\.(d3|pt)")
# The logs of evaluations, as the library names them online, and as its examples do offline.
_LOGS = ("evaluation.csv", "environment.csv")
_ATARI_SCREEN = (84, 84)
_UNCONFIGURED = Doubt(
    "Training may have had other scalers or activations than were set.", f"Add its {PARAMS}."
)


class D3rlpy(Format):
    name = title = "d3rlpy"
    upload = "the .d3 file, or the .pt of save_model with its params.json"

    def find(self, bundle: Bundle) -> list[Found]:
        runs: dict[PurePosixPath, list[File]] = defaultdict(list)
        for file in filter(_is_agent, bundle):
            runs[file.name.parent if _SNAPSHOT.fullmatch(file.name.name) else file.name].append(file)
        found = []
        for path, files in runs.items():
            beside = [file for file in bundle if file.name.parent == files[0].name.parent]
            logs = [file for file in beside if file.name.name in _LOGS and path != files[0].name]
            name = path if len(files) > 1 and path.name else max(files, key=_step).name
            found.append(Found(name, (*files, *_params_among(beside, files[0]), *logs)))
        return found

    def beside(self, path: Path) -> Iterable[Path]:
        with suppress(OSError):
            if is_file(path) and _is_agent(file_at(path)):
                names = [
                    PARAMS,
                    path.with_suffix(".json").name,
                    *(_LOGS if _SNAPSHOT.fullmatch(path.name) else ()),
                ]
                return [path.with_name(name) for name in names]
        return ()

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        agents = {str(_step(file)): file for file in sorted(filter(_is_agent, bundle), key=_step)}
        file = choose_snapshot(questions, agents) if len(agents) > 1 else next(iter(agents.values()))
        saved = read_saved(file, next(iter(nearest(filter(is_params, bundle), file.name)), None))
        config = saved.config or ask_config(saved.weights, questions)
        if config is None:
            need = Need(
                "params", f"{file} holds only weights. Add the {PARAMS} from its training's log folder."
            )
            return Reading.blocked(Card(self.title, "unknown", None, None, 0, needs=(need,)))
        if not all(isinstance(size, int) for size in config.observation_shape):
            raise BadInput(f"{file} takes several observations at once, in a custom encoder. {USE_OWN_CODE}")
        named = Reader(file.name.name, saved, config)
        algorithm, acting, parameters = acting_of(named)
        require_finite(named.taken, file)
        named.require_sizes()
        normalisation, scaler = observation_scaler(named)
        action_scaler(named, None)
        shape, is_picture = config.observation_shape, len(config.observation_shape) == 3
        observations = Layout.box(*shape[1:], shape[0]) if is_picture else Layout.flat(*shape)
        actions = Layout.discrete(config.actions) if acting.is_discrete else Layout.box(config.actions)
        steps = _picture_steps(config, acting.is_discrete, questions) if is_picture else ()

        def build(setup: Setup) -> Policy:
            network = (setup.stochastic and acting.sampled) or acting.best
            taken = Input([ChannelsFirst() if is_picture else Flatten(setup.observation_space)], scaler)
            scaled = [] if acting.is_discrete else action_scaler(named, setup.action_space)
            setup = replace(setup, stochastic=setup.stochastic or acting.always_draws)
            return NetworkPolicy(replace(network, inputs=[taken], to_environment=scaled), setup)

        details = [("Saved by", f"version {saved.version}")] if saved.version else []
        if acting.always_draws:
            details.append(("Best action", f"chosen from {config.params['n_action_samples']} sampled ones"))
        card = Card(
            self.title,
            algorithm,
            observations,
            actions,
            parameters,
            guess_env([bundle.full_path(file)], observations, actions, steps=steps),
            normalisation,
            steps,
            tuple(details),
            warnings=tuple(_warnings(steps)),
            snapshots=tuple(Snapshot(step, None) for step in agents) if len(agents) > 1 else (),
            workload="convolution" if is_picture else "small",
            records=tuple(_records(bundle, _step(file))),
            doubts=() if saved.config else (_UNCONFIGURED,),
        )
        return Reading(card, build, Inputs(file, normalises_itself=bool(scaler)))


def _is_agent(file: File) -> bool:
    return is_d3(file) or is_saved_model(file)


def _step(file: File) -> int:
    match = _SNAPSHOT.fullmatch(file.name.name)
    return int(match[1]) if match else -1


def _params_among(beside: Sequence[File], agent: File) -> list[File]:
    """The one that is named after the agent, or else the only one."""
    found = [file for file in beside if is_params(file)]
    found = [file for file in found if file.name.stem == agent.name.stem] or found
    return found if len(found) == 1 else []


def _picture_steps(config: Config, is_discrete: bool, questions: Questions) -> tuple[Step, ...]:
    steps, frames = [Step("channels_last")], config.params.get("n_frames", 1)
    if is_discrete and config.observation_shape[1:] == _ATARI_SCREEN:
        help = "Whether the agent was trained behind d3rlpy's Atari wrapper."
        if questions.choose("atari", help, ("on", "off"), "on", "the observations' shape") == "on":
            steps, frames = [Step("sb3_atari", {"terminal_on_life_loss": False})], config.observation_shape[0]
    return (*steps, *([Step("frame_stack", {"n_stack": frames})] if frames > 1 else []))


def _warnings(steps: Sequence[Step]) -> Iterator[Notice]:
    if any(step.name == "sb3_atari" for step in steps):
        message = (
            "The observations' shape suggests the usual Atari preprocessing, so that was used. Unlike "
            "d3rlpy's own wrapper, it presses FIRE to start a game."
        )
        yield Notice("preprocessing-inferred", message)


def _records(bundle: Bundle, step: int) -> Iterator[Recorded]:
    """A log's rows are the epoch, the step and a mean return. A damaged log counts as missing."""
    for log in bundle.named(*_LOGS):
        with suppress(BadInput, ValueError):
            if row := re.search(rf"^\d+,{step},(\S+)", read_text(log), re.MULTILINE):
                origin = f"the evaluation at step {step:,} in {log.name.name}"
                yield Recorded(Sample(float(row[1]), None, None), origin, "evaluation")
