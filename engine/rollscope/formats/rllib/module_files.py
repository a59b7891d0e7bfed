"""Checkpoints of the RLModule API: a tree of components, each with its constructor's arguments and state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gymnasium import Space, spaces

from rollscope.checkpoints.card import Need
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import as_weights
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import File
from rollscope.formats.rllib import serialised
from rollscope.formats.rllib.constructors import (
    PIPELINES,
    Constructor,
    algorithm_constructor,
    constructors_in,
    module_constructor,
    only_file,
    pipeline_constructor,
)
from rollscope.formats.rllib.layout import Save, policy_folder
from rollscope.formats.rllib.network import history_length
from rollscope.formats.rllib.policy_files import unknown_connector
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.saved import Config, Contents, SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name, merged, read_state
from rollscope.policies.inputs import Recall, Stack
from rollscope.policies.stages import Stage, Stages

# These only move data between episodes, batches and tensors.
_PLUMBING = frozenset(
    {
        "AddObservationsFromEpisodesToBatch",
        "AddStatesFromEpisodesToBatch",
        "AddTimeDimToBatchAndZeroPad",
        "AgentToModuleMapping",
        "BatchIndividualItems",
        "GetActions",
        "ListifyDataForVectorEnv",
        "ModuleToAgentUnmapping",
        "NormalizeAndClipActions",
        "NumpyToTensor",
        "RemoveSingleTsTimeRankFromBatch",
        "TensorToNumpy",
        "UnBatchToIndividualItems",
        "WriteObservationsToEpisodes",
    }
)
_BEFORE, _AFTER = PIPELINES


@dataclass(frozen=True)
class _Connectors:
    observation_space: Space[Any] | None
    """The environment's, before the connectors."""
    inputs: Stages = ()
    needs: tuple[Need, ...] = ()
    warnings: tuple[Notice, ...] = ()


def read_modules(save: Save, params: Config | None, questions: Questions) -> Contents:
    files = save.having(Role.MODULE)
    folders = {file.name.parent for file in files}
    files = [file for file in files if not any(file.name.parent == one.parent != one for one in folders)]
    algorithm = algorithm_constructor(save)
    # Before components had constructors of their own, the algorithm's state held its configuration.
    state = {} if algorithm else next(map(read_state, save.having(Role.ALGORITHM)), {})
    config = merged(params or {}, algorithm.settings if algorithm else as_dict(state.get("config")))

    def read(file: File) -> SavedPolicy:
        weights = as_weights(read_state(file))
        module = module_constructor(save, file)
        if module is None:
            message = f"{file} holds weights but no settings. Add the class_and_ctor_args.pkl of its folder."
            return SavedPolicy(file, weights, config, {}, None, needs=(Need("params", message),))
        settings = module.settings
        catalog = class_name(settings.get("catalog_class") or settings.get("catalog_class_path"))
        is_stock = not catalog or catalog.startswith("ray.rllib.algorithms.")
        observation_space = serialised.space(settings.get("observation_space"), module.file)
        connectors = _connectors(save, config, file, observation_space, questions)
        return SavedPolicy(
            file,
            weights,
            config,
            as_dict(settings.get("model_config") or settings.get("model_config_dict")),
            algorithm.name if algorithm else module.name,
            connectors.observation_space,
            serialised.space(settings.get("action_space"), module.file),
            connectors.inputs,
            module_class=module.name if is_stock else catalog,
            needs=connectors.needs,
            warnings=connectors.warnings,
        )

    # The learner's copy comes last, and so wins over an env runner's.
    policies = {_module_id(file, save): partial(read, file) for file in files}
    counts = (serialised.steps_in(serialised.small_pickle(file)) for file in save.having(Role.COUNTERS))
    return Contents(policies, config, max((count for count in counts if count is not None), default=None))


def _module_id(file: File, save: Save) -> str:
    folder = policy_folder(file)
    if folder != save.path:
        return folder.name
    return file.name.stem if len(save.having(Role.MODULE)) > 1 else "default_policy"


def _pieces(save: Save, pipeline: Constructor | None) -> list[Constructor]:
    """The connectors that change something, in order."""
    if pipeline is None:
        return []
    pieces = [
        Constructor(pipeline.file, class_name(name) or "", args, kwargs)
        for name, args, kwargs in pipeline.kwargs.get("connectors") or ()
    ]
    if not pieces:
        # Ray 2.35 lists none, and keeps neither their order nor their settings. Each has a folder, though.
        home = pipeline.file.name.parent
        folders = {file.name.parent for file in save.having(Role.CONSTRUCTOR)} - {home}
        inside = sorted(folder for folder in folders if folder.parent == home)
        pieces = [
            replace(one, file=pipeline.file) for folder in inside for one in constructors_in(save, folder)
        ]
        if not pieces:
            raise BadInput(
                f"{pipeline.file} has lost its connectors' folders, without which this version of Ray does "
                "not show what they were. Give the checkpoint's folder, or a zip of it."
            )
    return [one for one in pieces if one.short_name not in _PLUMBING or not one.name.startswith("ray.rllib.")]


def _connectors(
    save: Save, config: Config, file: File, observation_space: Space[Any] | None, questions: Questions
) -> _Connectors:
    """`observation_space` is the module's own."""
    pipelines = {name: pipeline_constructor(save, name) for name in PIPELINES}
    for piece in _pieces(save, pipelines[_AFTER]):
        raise unknown_connector(piece.file, piece.short_name)
    pipeline = pipelines[_BEFORE]
    lacking = [key for name in PIPELINES if not pipelines[name] for key in (name, f"_{name}")]
    if any(map(config.get, lacking)) or (save.having(Role.FILTER) and pipeline is None):
        message = (
            f"{file} was trained behind connectors that are not among these files. "
            "Add its checkpoint's env_runner folder, if its version of Ray wrote one."
        )
        return _Connectors(observation_space, needs=(Need("normalisation", message),))
    if pipeline is None and "env" not in config:
        help = (
            f"{file.name.name} came without the rest of its checkpoint, which says whether it was trained "
            "behind connectors such as MeanStdFilter. Give the whole checkpoint folder, or confirm that it "
            "had none."
        )
        questions.confirm("connectors", help, "none")
        message = f"{file} came without the rest of its checkpoint and, as you chose, ran without connectors."
        return _Connectors(observation_space, warnings=(Notice("connectors-unknown", message),))
    pieces = _pieces(save, pipeline)
    if pipeline is None or not pieces:
        return _Connectors(observation_space)

    raw = pipeline.args[0] if pipeline.args else pipeline.kwargs.get("input_observation_space")
    observation_space, agent = serialised.space(raw, pipeline.file), None
    is_multi_agent = any(name != "default_policy" for name in config.get("policies") or ())
    if isinstance(observation_space, spaces.Dict) and (
        is_multi_agent or any(one.kwargs.get("multi_agent") for one in pieces)
    ):
        agent = _agent(list(observation_space.keys()), file.name.parent.name, questions)
        observation_space = observation_space[agent] if agent is not None else None
    inputs = [
        step
        for piece in pieces
        if observation_space is not None
        for step in _inputs(save, piece, observation_space, agent)
    ]
    return _Connectors(observation_space, tuple(inputs))


def _agent(agents: Sequence[Any], module: str, questions: Questions) -> Any:
    """The function that maps agents to modules is code, so only a name can tell."""
    names = {str(agent): agent for agent in agents}
    fitting = [name for name in names if module.endswith(name)] if len(names) > 1 else list(names)
    help = "The agent whose connectors, such as its observation filter, feed the policy."
    default = max(fitting, key=len, default=None)
    return names.get(
        questions.ask("agent", help, list(names), default=default, origin="the policy's name") or ""
    )


def _inputs(save: Save, piece: Constructor, observation_space: Space[Any], agent: Any) -> list[Stage]:
    settings = piece.kwargs
    match piece.short_name if piece.name.startswith("ray.rllib.connectors.") else None:
        case "FlattenObservations" if not settings.get("keys_to_remove"):
            return []
        case "MeanStdFilter":
            homes = (piece.file.name.parent / piece.short_name, piece.file.name.parent)
            file = only_file([one for one in save.having(Role.FILTER) if one.name.parent in homes])
            if file is None:
                raise BadInput(
                    f"{piece.file} names a MeanStdFilter, whose statistics are missing. "
                    f"Add {homes[0]}/state.pkl."
                )
            return [serialised.mean_std_filter(read_state(file)[agent], file)]
        case "PrevActionsPrevRewards" | "FrameStacking" | "_FrameStacking" if not settings:
            raise BadInput(
                f"{piece.file} names {piece.short_name}, whose settings this version of Ray "
                "did not save. Read it with your own format: rollscope.register_format in a --plugin."
            )
        case "PrevActionsPrevRewards":
            counts = (history_length(settings.get(f"n_prev_{what}", 0)) for what in ("actions", "rewards"))
            return [Recall(next(counts), next(counts), blank_start=True)]
        case "FrameStacking" | "_FrameStacking" if observation_space.shape:
            frames = history_length(settings.get("num_frames", 1))
            return [Stack(frames, repeat_first=False, channels=observation_space.shape[-1])]
    raise unknown_connector(piece.file, piece.short_name)
