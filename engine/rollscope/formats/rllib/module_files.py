"""Checkpoints of the RLModule API: a tree of components, each with its constructor's arguments and state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from gymnasium import Space, spaces

from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import File
from rollscope.files.text import read_json
from rollscope.formats.card import Need
from rollscope.formats.questions import Questions
from rollscope.formats.rllib import serialised
from rollscope.formats.rllib.inputs import Input, Recall, Stack
from rollscope.formats.rllib.layout import Save, policy_folder
from rollscope.formats.rllib.network import history_length
from rollscope.formats.rllib.policy_files import unknown_connector
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.saved import Config, Contents, SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name, merged, read_state
from rollscope.formats.weights import as_weights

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
_BEFORE, _AFTER = "env_to_module_connector", "module_to_env_connector"


@dataclass(frozen=True)
class _Made:
    """What a `class_and_ctor_args.pkl` says."""

    file: File
    name: str
    args: Sequence[Any]
    kwargs: Config

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


def read_modules(save: Save, params: Config | None, questions: Questions) -> Contents:
    files = save.having(Role.MODULE)
    folders = {file.name.parent for file in files}
    files = [file for file in files if not any(file.name.parent == one.parent != one for one in folders)]
    algorithm = next((one for one in _made_in(save, save.path) if not _is_module(one)), None)
    saved_config = (
        (algorithm.args[0] if algorithm.args else algorithm.kwargs.get("config")) if algorithm else {}
    )
    # Before components had constructors of their own, the algorithm's state held its configuration.
    state = {} if algorithm else next(map(read_state, save.having(Role.ALGORITHM)), {})
    config = merged(params or {}, as_dict(saved_config or state.get("config")))

    def read(file: File) -> SavedPolicy:
        weights = as_weights(read_state(file))
        module = next(filter(_is_module, _made_in(save, file.name.parent)), None) or _described(save, file)
        if module is None:
            message = f"{file} holds weights but no settings. Add the class_and_ctor_args.pkl of its folder."
            return SavedPolicy(file, weights, config, {}, None, needs=(Need("params", message),))
        # In earlier versions the arguments are one RLModuleConfig.
        made = as_dict(module.args[0] if module.args else module.kwargs.get("config")) or module.kwargs
        catalog = class_name(made.get("catalog_class") or made.get("catalog_class_path"))
        is_stock = not catalog or catalog.startswith("ray.rllib.algorithms.")
        seen = serialised.space(made.get("observation_space"), module.file)
        inputs, seen, needs, warnings = _connectors(save, config, file, seen, questions)
        return SavedPolicy(
            file,
            weights,
            config,
            as_dict(made.get("model_config") or made.get("model_config_dict")),
            algorithm.name if algorithm else module.name,
            seen,
            serialised.space(made.get("action_space"), module.file),
            inputs,
            module_class=module.name if is_stock else catalog,
            needs=needs,
            warnings=warnings,
        )

    # The learner's copy comes last, and so wins over an env runner's.
    policies = {_module_id(file, save): partial(read, file) for file in files}
    runner = _file(save, save.path / "env_runner" / "state.pkl")
    return Contents(policies, config, serialised.steps_in(read_state(runner)) if runner else None)


def _module_id(file: File, save: Save) -> str:
    folder = policy_folder(file)
    if folder != save.path:
        return folder.name
    return file.name.stem if len(save.having(Role.MODULE)) > 1 else "default_policy"


def _is_module(made: _Made) -> bool:
    first = as_dict(made.args[0] if made.args else made.kwargs.get("config"))
    return "inference_only" in {**made.kwargs, **first}


def _made_in(save: Save, folder: PurePosixPath) -> Iterator[_Made]:
    for file in save.having(Role.CONSTRUCTOR):
        if file.name.parent == folder:
            state = read_state(file)
            yield _Made(file, class_name(state["class"]) or "", *state["ctor_args_and_kwargs"])


def _described(save: Save, weights: File) -> _Made | None:
    """What the first RLModule checkpoints have in place of a constructor's arguments."""
    file = _file(save, policy_folder(weights) / "rl_module_metadata.json")
    if file is None:
        return None
    spec = read_json(file)["module_spec_dict"]
    return _Made(file, spec["module_class"], (), spec["module_config"])


def _file(save: Save, name: PurePosixPath) -> File | None:
    return next((file for file in save.files if str(file).lower() == str(name).lower()), None)


def _pipeline(save: Save, name: str) -> _Made | None:
    """An algorithm without a local env runner keeps its connectors at the top."""
    folders = (save.path / "env_runner" / name, save.path / name)
    return next((made for folder in folders for made in _made_in(save, folder)), None)


def _pieces(save: Save, pipeline: _Made | None) -> list[_Made]:
    """The connectors that change something, in order."""
    if pipeline is None:
        return []
    pieces = [
        _Made(pipeline.file, class_name(name) or "", args, kwargs)
        for name, args, kwargs in pipeline.kwargs.get("connectors") or ()
    ]
    if not pieces:
        # Ray 2.35 lists none, and keeps neither their order nor their settings. Each has a folder, though.
        folders = {file.name.parent for file in save.having(Role.CONSTRUCTOR)}
        inside = sorted(folder for folder in folders if folder.parent == pipeline.file.name.parent)
        pieces = [replace(made, file=pipeline.file) for folder in inside for made in _made_in(save, folder)]
        if not pieces:
            raise BadInput(f"{pipeline.file.name.parent} lacks its connectors' folders. Copy all of it.")
    return [one for one in pieces if one.short_name not in _PLUMBING or not one.name.startswith("ray.rllib.")]


def _connectors(
    save: Save, config: Config, file: File, seen: Space[Any] | None, questions: Questions
) -> tuple[tuple[Input, ...], Space[Any] | None, tuple[Need, ...], tuple[Notice, ...]]:
    """The inputs, and the observation space before them."""
    for piece in _pieces(save, _pipeline(save, _AFTER)):
        raise unknown_connector(piece.file, piece.short_name)
    pipeline = _pipeline(save, _BEFORE)
    if pipeline is None:
        if any(config.get(key) for name in (_BEFORE, _AFTER) for key in (name, f"_{name}")):
            message = (
                f"{file} was trained behind connectors that are not among these files. "
                "Add its checkpoint's env_runner folder, if its version of Ray wrote one."
            )
            return (), seen, (Need("normalisation", message),), ()
        message = (
            f"{file} came without the rest of its checkpoint, so it ran without connectors such as "
            "MeanStdFilter. Give the whole checkpoint folder if it was trained with any."
        )
        return (), seen, (), () if config else (Notice("connectors-unknown", message),)
    pieces = _pieces(save, pipeline)
    if not pieces:
        return (), seen, (), ()

    raw = pipeline.args[0] if pipeline.args else pipeline.kwargs.get("input_observation_space")
    seen, agent = serialised.space(raw, pipeline.file), None
    is_multi_agent = any(name != "default_policy" for name in config.get("policies") or ())
    if isinstance(seen, spaces.Dict) and (
        is_multi_agent or any(one.kwargs.get("multi_agent") for one in pieces)
    ):
        agent = _agent(list(seen.keys()), file.name.parent.name, questions)
        seen = seen[agent] if agent is not None else None
    inputs = [step for piece in pieces if seen is not None for step in _inputs(save, piece, seen, agent)]
    return tuple(inputs), seen, (), ()


def _agent(agents: Sequence[Any], module: str, questions: Questions) -> Any:
    """The function that maps agents to modules is code, so only a name can tell."""
    names = {str(agent): agent for agent in agents}
    fitting = [name for name in names if module.endswith(name)] if len(names) > 1 else list(names)
    help = "The agent whose connectors, such as its observation filter, feed the policy."
    default = max(fitting, key=len, default=None)
    return names.get(
        questions.ask("agent", help, list(names), default=default, origin="the policy's name") or ""
    )


def _inputs(save: Save, piece: _Made, seen: Space[Any], agent: Any) -> list[Input]:
    settings = piece.kwargs
    match piece.short_name if piece.name.startswith("ray.rllib.connectors.") else None:
        case "FlattenObservations" if not settings.get("keys_to_remove"):
            return []
        case "MeanStdFilter":
            file = _file(save, piece.file.name.parent / piece.short_name / "state.pkl")
            if file is None:
                raise BadInput(
                    f"{save.path} was trained behind a MeanStdFilter, whose statistics are missing. "
                    f"Add {piece.file.name.parent / piece.short_name}/state.pkl."
                )
            return [serialised.mean_std_filter(read_state(file)[agent], file)]
        case "PrevActionsPrevRewards" | "FrameStacking" | "_FrameStacking" if not settings:
            raise BadInput(
                f"{save.path} was trained behind {piece.short_name}, whose settings this version of Ray "
                "did not save. Read it with your own format: rollscope.register_format in a --plugin."
            )
        case "PrevActionsPrevRewards":
            counts = (history_length(settings.get(f"n_prev_{what}", 0)) for what in ("actions", "rewards"))
            return [Recall(next(counts), next(counts), blank_start=True)]
        case "FrameStacking" | "_FrameStacking" if seen.shape:
            frames = history_length(settings.get("num_frames", 1))
            return [Stack(frames, repeat_first=False, channels=seen.shape[-1])]
    raise unknown_connector(piece.file, piece.short_name)
