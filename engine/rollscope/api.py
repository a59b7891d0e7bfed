"""The Python API. What it returns wraps the engine's own objects, so that those stay free to change."""

from __future__ import annotations

import atexit
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.analysis import comparison as comparing
from rollscope.analysis.explanation import Explanation, hunt_sentence, hunted_failures
from rollscope.analysis.json_output import (
    checkpoint_document,
    comparison_document,
    episode_rows,
    explanation_document,
    run_document,
)
from rollscope.analysis.numbers import number
from rollscope.analysis.result import Result, Summary
from rollscope.analysis.sweep import headline
from rollscope.checkpoints import checkpoint as checkpoints
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.errors import BadInput, Notice
from rollscope.files.seed_lists import read_seeds
from rollscope.formats.live import live_checkpoint
from rollscope.jobs.own_code import is_from_script
from rollscope.jobs.planning import Request
from rollscope.plugins import live_envs, registration
from rollscope.plugins.env_modules import load_env_module
from rollscope.plugins.loading import load_plugins
from rollscope.store.folder import data_folder
from rollscope.workspace import Code, Order, allow_code
from rollscope.workspace.paths import load as load_paths
from rollscope.workspace.workspace import Workspace

_Path = str | os.PathLike[str]
_workspaces: dict[tuple[Path, int | None, bool, str | None], Workspace] = {}
_opening = threading.Lock()
# Runs in this process share its environments and its global random generators, so threads take turns.
_in_this_process = threading.RLock()


@dataclass(frozen=True, repr=False, eq=False)
class LoadedCheckpoint:
    """A checkpoint that has been read, for `evaluate`."""

    _checkpoint: checkpoints.Checkpoint

    def to_dict(self) -> dict[str, Any]:
        """What `rollscope inspect --json` prints."""
        return checkpoint_document(self._checkpoint)

    def __repr__(self) -> str:
        card = self._checkpoint.card
        lead = f"{self._checkpoint.path}: {card.framework} {card.algorithm}"
        lead += f" for {card.env.id}" if card.env else ""
        return "\n".join([lead, *(f"Needed: {blocker}" for blocker in card.blockers)])


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A finished run. It is also stored, so the dashboard shows it."""

    _result: Result
    _workspace: Workspace = field(compare=False)
    _live: checkpoints.Checkpoint | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return self._result.run.id

    @property
    def summary(self) -> Summary:
        return self._result.summary

    @property
    def returns(self) -> np.ndarray:
        """Of the played episodes, in order of seed."""
        return self._result.returns.copy()

    @property
    def facts(self) -> dict[str, np.ndarray]:
        """By key, a value for each of `returns`. It is NaN where an episode lacks that fact."""
        return {key: values.copy() for key, values in self._result.facts.items()}

    @property
    def episodes(self) -> list[dict[str, Any]]:
        return episode_rows(self._result)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self._result.warnings

    def video(self, seed: int) -> Path:
        """Records the episode with this seed, or finds its recording."""
        return self._workspace.recorder.video(self._result.run, seed).path

    def to_dict(self) -> dict[str, Any]:
        """What `rollscope eval --json` prints."""
        return run_document(self._result)

    def __repr__(self) -> str:
        result = self._result
        subject = f"{result.run.name} on {result.run.spec.env.label}"
        lead = f"{subject}: {headline(result)}, {self.summary.played} played"
        lines = [
            f"Training recorded {number(one.returns.mean)} ({one.origin})." for one in result.run.card.records
        ]
        return "\n".join([lead, *lines, *(f"Warning: {notice.message}" for notice in self.warnings)])


@dataclass(frozen=True, repr=False)
class ComparedRuns:
    _comparison: comparing.Comparison

    @property
    def verdict(self) -> str:
        return self._comparison.verdict

    @property
    def pairs(self) -> list[dict[str, Any]]:
        return self.to_dict()["pairs"]

    def to_dict(self) -> dict[str, Any]:
        """What `rollscope compare --json` prints."""
        return comparison_document(self._comparison)

    def __repr__(self) -> str:
        return self.verdict


@dataclass(frozen=True, repr=False)
class ExplainedRun:
    _explained: Explanation
    _hunt: Result | None
    _notices: Sequence[Notice]

    @property
    def conditions(self) -> list[dict[str, Any]]:
        return self.to_dict()["conditions"]

    @property
    def kinds(self) -> list[dict[str, Any]]:
        return self.to_dict()["kinds"]

    @property
    def hunt(self) -> dict[str, Any] | None:
        return self.to_dict()["hunt"]

    @property
    def failing_seeds(self) -> list[int]:
        """The run's and the hunt's, for `evaluate(..., seeds=...)`."""
        return sorted([*self._explained.failing_seeds, *(hunted_failures(self._hunt) if self._hunt else ())])

    def to_dict(self) -> dict[str, Any]:
        """What `rollscope explain --json` prints."""
        return explanation_document(self._explained, self._hunt, self._notices)

    def __repr__(self) -> str:
        document = self.to_dict()
        lines = [
            document["text"],
            *self._explained.shares,
            *([hunt_sentence(self._hunt)] if self._hunt else []),
        ]
        return "\n".join([*lines, *(f"Warning: {one['message']}" for one in document["warnings"])])


def load(*paths: _Path, trust: bool = False, **settings: Any) -> LoadedCheckpoint:
    """One checkpoint: a file, a folder, an archive, a file with its companions, or `baseline:random`.

    `settings` are those of `--set`, such as `kernel="matern12"`. `trust=True` lets an installed framework
    load the files, and `policy="FILE.py:NAME"` has your own function do so. Both run code.
    """
    load_plugins()
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise BadInput("load takes paths, each as an argument of its own: rollscope.load(model, companion).")
    # The setting of that name chooses among the policies of a multi-agent run.
    names_code = ".py:" in str(settings.get("policy")) or callable(settings.get("policy"))
    code = _allow(settings.pop("policy") if names_code else None, trust)
    return LoadedCheckpoint(_read(paths, {key: str(value) for key, value in settings.items()}, None, code))


def evaluate(
    checkpoint: Any = None,
    env: Any = None,
    *,
    policy: Any = None,
    trust: bool = False,
    episodes: int | None = None,
    seed: int = 0,
    seeds: Iterable[int] | _Path | None = None,
    horizon: int | None = None,
    success: str | None = None,
    stochastic: bool = False,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    name: str | None = None,
    data_dir: _Path | None = None,
    ignore_record: bool = False,
) -> Evaluation:
    """Plays seeded episodes, and stores the run.

    `checkpoint` is one from `load` or its path, a function from an observation to an action, or an object
    with `predict` or `act`. Without it, `policy` is any of those. Beside a path, `policy` and `trust` are as
    for `load`. `env` is an id, an environment, or a function that makes one. `ray` is the
    address of a Ray cluster to play on. A result that the checkpoint's training record contradicts raises
    `BadInput`, unless `ignore_record` is set. `seeds` is a list or a file of exactly the seeds to play.
    """
    load_plugins()
    load_env_module(env if isinstance(env, str) else None)
    if checkpoint is None:
        checkpoint, policy = policy, None
    subject = _subject(checkpoint, policy, trust, data_dir)
    arguments = dict(env_args or {})
    is_named = env is None or isinstance(env, str)
    inline = not is_named or _needs_this_process(subject, env)
    workspace, rule = _workspace(data_dir, workers, inline, ray), None if success is None else str(success)
    with _in_this_process if inline else nullcontext():
        env_id = env if is_named else live_envs.register(env, arguments)
        request = Request(
            env_id, arguments, episodes, seed, horizon, rule, stochastic, str(device), None, ignore_record
        )
        order = Order(subject, replace(request, seeds=_seeds(seeds)), name or "")
        (run,) = workspace.submit([order]).runs
        workspace.play(run.id)
    result = workspace.results.get(run.id)
    if result.withheld:
        raise BadInput(result.withheld.message.replace("--ignore-record", "ignore_record=True"))
    return Evaluation(result, workspace, subject if result.run.source.is_live else None)


def explain(run: Evaluation | str, *, hunt: int | None = None, data_dir: _Path | None = None) -> ExplainedRun:
    """Says under which starts an evaluation, or a stored run, fails, and in which ways.

    `hunt` also plays that many fresh seeds, picked as the likeliest to fail.
    """
    if not isinstance(run, Evaluation | str):
        raise BadInput("explain takes a result of rollscope.evaluate, or the id of a stored run.")
    load_plugins()
    if isinstance(run, Evaluation):
        workspace, id, live = run._workspace, run.id, run._live
    else:
        workspace, id, live = _workspace(data_dir), run, None
        if is_from_script(workspace.results.run(id)) or registration.extends_checkpoints():
            workspace = _workspace(data_dir, inline=True)
    stored, explainer = workspace.results.run(id), workspace.explainer
    with _in_this_process:
        notices = explainer.try_gathering(stored)
        explained = explainer.explain(workspace.results.get(stored.id))
        if hunt is not None:
            workspace.play(explainer.hunt(stored, hunt, live).id)
    return ExplainedRun(explained, None if hunt is None else explainer.hunt_of(stored), notices)


def compare(*runs: Evaluation | str, data_dir: _Path | None = None) -> ComparedRuns:
    """Compares two or more evaluations, or stored runs by their ids."""
    if not all(isinstance(run, Evaluation | str) for run in runs):
        raise BadInput("compare takes the results of rollscope.evaluate, or the ids of stored runs.")
    results = [
        run._result if isinstance(run, Evaluation) else _workspace(data_dir).results.get(run) for run in runs
    ]
    return ComparedRuns(comparing.compare(results))


def _subject(given: Any, policy: Any, trust: bool, data_dir: _Path | None) -> checkpoints.Checkpoint:
    if isinstance(given, str | os.PathLike):
        return _read([given], {}, data_dir, _allow(policy, trust))
    if policy is not None:
        raise BadInput("policy= names the function that loads a path. Give that path as the first argument.")
    return given._checkpoint if isinstance(given, LoadedCheckpoint) else live_checkpoint(given)


def _seeds(given: Any) -> list[int] | None:
    if isinstance(given, str | os.PathLike):
        return read_seeds(os.fspath(given))
    if not isinstance(given, Iterable | None):
        raise BadInput("seeds takes a list of seeds, or a file of them. For the first of a row, use seed.")
    return None if given is None else list(given)


def _allow(policy: Any, trust: Any) -> Code:
    if not isinstance(trust, bool):
        raise BadInput(f"trust cannot be {trust!r:.40}. Give True or False.")
    if not isinstance(policy, str | None):
        raise BadInput(
            'Workers import the function that loads, so name it as text: policy="FILE.py:NAME". To play in '
            "this process, call it yourself: rollscope.evaluate(load(path), env)."
        )
    return allow_code(policy, trust)


def _read(
    paths: Sequence[_Path], answers: Mapping[str, str], data_dir: _Path | None, code: Code
) -> checkpoints.Checkpoint:
    try:
        checkpoint = load_paths(paths, answers, data_dir, code)
        _ = checkpoint.card  # so that a file that cannot be read is reported here
    except BadInput as error:
        message = re.sub(r"--policy (\S+:\w+)", r'policy="\1"', str(error)).replace("--trust", "trust=True")
        raise BadInput(message) from error.__cause__
    return checkpoint


def _workspace(
    data_dir: _Path | None, workers: int | None = None, inline: bool = False, ray: str | None = None
) -> Workspace:
    """Kept until the program ends, so that a second call finds its workers warm."""
    key = data_folder(data_dir), workers, inline, ray
    with _opening:
        if key not in _workspaces:
            _workspaces[key] = Workspace(key[0], workers, inline, ray=ray)
            atexit.register(_workspaces[key].close)
    return _workspaces[key]


def _needs_this_process(subject: checkpoints.Checkpoint, env_id: str | None) -> bool:
    """What was registered by the running script, and not by a plugin, does not exist in a worker."""
    if subject.format == checkpoints.LIVE:
        return True
    hint = subject.card.env
    try:
        family = catalogue.match(env_id or (hint.id if hint else "")).task.family
    except BadInput:
        return False
    return family == user_envs.NAME or registration.extends_checkpoints()
