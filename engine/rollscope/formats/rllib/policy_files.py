"""Checkpoints of the Policy API: `checkpoint-N` up to Ray 2.0, and `policy_state.pkl` after it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Need
from rollscope.checkpoints.weights import Weights, as_weights
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.records import Record
from rollscope.formats.rllib import serialised
from rollscope.formats.rllib.layout import Save
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.saved import Config, Contents, SavedPolicy
from rollscope.formats.rllib.serialised import as_dict, class_name, merged, read_state
from rollscope.policies.stages import Stages

_SPEC_FIELDS = ("policy_class", "observation_space", "action_space", "config")
_STOCK_CONNECTORS = ("ObsPreprocessorConnector", "StateBufferConnector", "ViewRequirementAgentConnector")
_STOCK_ACTION_CONNECTORS = ("ConvertToNumpy", "NormalizeActions", "ClipActions", "ImmutableActions")


def read_worker(save: Save, params: Config | None) -> Contents:
    file = save.having(Role.WORKER)[0]
    state = read_state(file, "worker")
    worker = state["worker"]
    config = merged(params or {}, as_dict(worker.get("policy_config")))
    declared = as_dict(as_dict(config.get("multiagent")).get("policies"))
    specs = {**declared, **as_dict(worker.get("policy_specs"))}

    def read(name: str) -> SavedPolicy:
        filters = _filter(worker["filters"].get(name), file)
        policy = _policy(file, worker["state"][name], _spec(specs.get(name)), config, filters, [])
        version = serialised.tune_metadata(save).get("ray_version")
        before_1_3 = str(version).startswith(("0.", "1.0.", "1.1.", "1.2.")) if version else None
        return replace(
            policy,
            has_config=params is not None or bool(config),
            has_defaults="policy_config" in worker,
            before_1_3=policy.before_1_5 and before_1_3,
        )

    counters = as_dict(state.get("train_exec_impl")).get("counters", state.get("counters"))
    policies = {str(name): partial(read, name) for name in worker["state"]}
    return Contents(policies, config, serialised.steps_in(counters))


def read_policies(save: Save, params: Config | None) -> Contents:
    above = next(iter(save.having(Role.ALGORITHM)), None)
    state = read_state(above) if above else {}
    config = merged(params or {}, as_dict(state.get("config")))
    filters = as_dict(as_dict(state.get("worker")).get("filters"))
    files = save.having(Role.POLICY)
    listed = as_dict(state.get("worker")).get("policy_ids") or []

    def read(file: File, name: str) -> SavedPolicy:
        saved = read_state(file, "weights")
        spec = _spec(saved.get("policy_spec"))
        spec["policy_class"] = state.get("algorithm_class") or spec.get("policy_class")
        inputs, needs = _connector_filter(saved, file), []
        # Among several policies, a file that has left its folder cannot be matched with a filter.
        if not inputs and above and name in filters:
            inputs = _filter(filters[name], above)
        wanted = merged(config, as_dict(spec.get("config"))).get("observation_filter") or "NoFilter"
        if not inputs and wanted != "NoFilter":
            message = (
                f"{file} was trained on filtered observations. Add its checkpoint's algorithm_state.pkl."
            )
            needs.append(Need("normalisation", message))
        return _policy(file, saved, spec, config, inputs, needs)

    def name_of(file: File) -> str:
        if save.path not in (file.name, file.name.parent):
            return file.name.parent.name
        if len(files) > 1:
            return file.name.stem
        return str(listed[0]) if len(listed) == 1 else "default_policy"

    policies = {name_of(file): partial(read, file, name_of(file)) for file in files}
    return Contents(policies, config, serialised.steps_in(state.get("counters")))


def _spec(saved: Any) -> dict[str, Any]:
    """A `PolicySpec` has been a tuple, a named tuple, an object and a dict."""
    values = saved.args if isinstance(saved, Record) else saved
    if isinstance(values, list | tuple) and values:
        return dict(zip(_SPEC_FIELDS, values, strict=False))
    return as_dict(saved)


def _policy(
    file: File, state: Any, spec: Config, shared: Config, inputs: Stages, needs: list[Need]
) -> SavedPolicy:
    config = merged(shared, as_dict(spec.get("config")))
    parts = as_dict(state)
    weights = parts.get("weights", parts.get("_state", state))
    epsilon = as_dict(parts.get("_exploration_state")).get("cur_epsilon")
    rewards = dict(_connectors(parts, "agent")).get("ClipRewardAgentConnector")
    seen, done = (spec.get(key) or config.get(key) for key in ("observation_space", "action_space"))
    return SavedPolicy(
        file,
        _arrays(weights),
        config,
        as_dict(config.get("model")),
        class_name(spec.get("policy_class")),
        serialised.space(seen, file),
        serialised.space(done, file),
        inputs,
        reward_range=(rewards["limit"] or 1.0, bool(rewards["sign"])) if rewards else None,
        before_1_5="weights" not in parts,
        epsilon=float(epsilon) if isinstance(epsilon, float | np.floating) else None,
        needs=tuple(needs),
    )


def _arrays(weights: Any) -> Weights | list[np.ndarray]:
    if isinstance(weights, list):
        return [np.asarray(value, np.float32) for value in weights]
    # TensorFlow's scalar variables are not arrays.
    return as_weights({key: np.asarray(v) if isinstance(v, np.generic) else v for key, v in weights.items()})


def _filter(saved: Any, file: File) -> Stages:
    kind = "NoFilter" if saved is None else getattr(saved, "short_name", type(saved).__name__)
    if kind == "NoFilter":
        return ()
    if kind in ("MeanStdFilter", "ConcurrentMeanStdFilter"):
        return (serialised.mean_std_filter(saved, file),)
    raise unknown_connector(file, kind)


def _connectors(state: Config, side: str) -> Iterator[tuple[str, Any]]:
    pipeline = as_dict(state.get("connector_configs")).get(side)
    return ((name, settings) for name, settings in (pipeline[1] if pipeline else ()))


def _connector_filter(state: Config, file: File) -> Stages:
    filters = []
    for name, settings in _connectors(state, "agent"):
        if name.endswith("MeanStdObservationFilterAgentConnector"):
            filters.append(serialised.mean_std_filter(settings, file))
        elif name not in (*_STOCK_CONNECTORS, "ClipRewardAgentConnector"):
            raise unknown_connector(file, name)
    for name, _ in _connectors(state, "action"):
        if name.removesuffix("Connector") not in _STOCK_ACTION_CONNECTORS:
            raise unknown_connector(file, name)
    return tuple(filters)


def unknown_connector(file: File, name: object) -> BadInput:
    return BadInput(
        f"{file} passes observations or actions through {name}, whose code is not in the checkpoint. "
        "Read it with your own format: rollscope.register_format in a --plugin (see docs/plugins.md)."
    )
