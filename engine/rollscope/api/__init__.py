"""The functions of `import rollscope`."""

from __future__ import annotations

import atexit
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from rollscope.analysis import comparison as comparing
from rollscope.analysis.result import Result
from rollscope.api.returned import ComparedRuns, Evaluation, ExplainedRun, LoadedCheckpoint, StressTest
from rollscope.checkpoints import checkpoint as checkpoints
from rollscope.envs import catalogue
from rollscope.envs.families import user_envs
from rollscope.envs.perturbations.asking import single_levels, wanted_levels
from rollscope.errors import BadInput, RunFailed
from rollscope.files.seed_lists import read_seeds
from rollscope.formats.live import live_checkpoint
from rollscope.jobs.own_code import is_from_script
from rollscope.jobs.planning import Request, check_until, gate_of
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
    min_return: float | None = None,
    min_success: float | None = None,
    gate_on: str = "estimate",
    until: str | None = None,
    perturb: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Plays seeded episodes, and stores the run.

    `checkpoint` is one from `load` or its path, a function from an observation to an action, or an object
    with `predict` or `act`. Without it, `policy` is any of those. Beside a path, `policy` and `trust` are as
    for `load`. `env` is an id, an environment, or a function that makes one. `ray` is the
    address of a Ray cluster to play on. A result that the checkpoint's training record contradicts raises
    `BadInput`, unless `ignore_record` is set. `seeds` is a list or a file of exactly the seeds to play.
    With `until="decided"` it stops once the minimums are met or missed for certain, or at `episodes`.
    `perturb` gives levels by name, such as `{"mass": 1.5, "action-delay": 1}`.
    """
    gate, rule = gate_of(min_return, min_success, gate_on), None if success is None else str(success)
    request = Request(
        None, dict(env_args or {}), episodes, seed, horizon, rule, stochastic, str(device), gate
    )
    request = replace(
        request, ignore_record=ignore_record, seeds=_seeds(seeds), until=until, perturb=single_levels(perturb)
    )
    with _ready(checkpoint, env, policy, trust, request, data_dir, workers, ray) as (
        workspace,
        subject,
        whole,
    ):
        (run,) = workspace.submit([Order(subject, whole, name or "")]).runs
        workspace.play(run.id)
    return _evaluation(workspace.results.get(run.id), workspace, subject)


def stress(
    checkpoint: Any = None,
    env: Any = None,
    *,
    perturb: Mapping[str, Any] | Iterable[str] | str | None = None,
    policy: Any = None,
    trust: bool = False,
    episodes: int | None = None,
    seed: int = 0,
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
    min_return: float | None = None,
    min_success: float | None = None,
    gate_on: str = "estimate",
) -> StressTest:
    """Searches every perturbation that applies for the level that breaks the policy.

    `perturb` narrows that to some names, or gives the levels to play: `{"mass": [0.5, 2], "push": None}`.
    The other arguments are those of `evaluate`.
    """
    wanted = wanted_levels(perturb)
    gate, rule = gate_of(min_return, min_success, gate_on), None if success is None else str(success)
    request = Request(
        None, dict(env_args or {}), episodes, seed, horizon, rule, stochastic, str(device), gate
    )
    request = replace(request, ignore_record=ignore_record)
    with _ready(checkpoint, env, policy, trust, request, data_dir, workers, ray) as (
        workspace,
        subject,
        whole,
    ):
        id = workspace.stresses.start(Order(subject, whole, name or ""), wanted, resumes=True)
        found = workspace.stresses.play(id, live=subject if subject.format == checkpoints.LIVE else None)
    if found.clean.run.status == "failed":
        raise RunFailed(found.clean.run.error)
    return StressTest(found, _evaluation(found.clean, workspace, subject))


@contextmanager
def _ready(
    checkpoint: Any,
    env: Any,
    policy: Any,
    trust: bool,
    request: Request,
    data_dir: _Path | None,
    workers: int | None,
    ray: str | None,
) -> Iterator[tuple[Workspace, checkpoints.Checkpoint, Request]]:
    """Where to play, what, and the request with its environment."""
    load_plugins()
    load_env_module(env if isinstance(env, str) else None)
    if checkpoint is None:
        checkpoint, policy = policy, None
    subject = _subject(checkpoint, policy, trust, data_dir)
    is_named = env is None or isinstance(env, str)
    inline = not is_named or _needs_this_process(subject, env)
    workspace = _workspace(data_dir, workers, inline, ray)
    with _in_this_process if inline else nullcontext():
        env_id = env if is_named else live_envs.register(env, request.env_args)
        yield workspace, subject, replace(request, env=env_id)


def _evaluation(result: Result, workspace: Workspace, subject: checkpoints.Checkpoint) -> Evaluation:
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


def compare(
    *runs: Evaluation | str,
    until: str | None = None,
    episodes: int | None = None,
    data_dir: _Path | None = None,
) -> ComparedRuns:
    """Compares two or more evaluations, or stored runs by their ids.

    With `until="decided"`, two runs play on until one is better for certain, or each has `episodes`.
    """
    if not all(isinstance(run, Evaluation | str) for run in runs):
        raise BadInput("compare takes the results of rollscope.evaluate, or the ids of stored runs.")
    if check_until(until):
        return ComparedRuns(comparing.compare(_played_until_decided(runs, episodes, data_dir)), True)
    if episodes is not None:
        raise BadInput('episodes is the most to play until decided. Give until="decided" with it.')
    results = [
        run._result if isinstance(run, Evaluation) else _workspace(data_dir).results.get(run) for run in runs
    ]
    return ComparedRuns(comparing.compare(results))


def _played_until_decided(
    runs: Sequence[Evaluation | str], budget: int | None, data_dir: _Path | None
) -> list[Result]:
    if len(runs) != 2:
        raise BadInput("Only two runs can play until decided. Give the two that you want told apart.")
    load_plugins()
    homes = [run._workspace if isinstance(run, Evaluation) else _workspace(data_dir) for run in runs]
    if homes[0].folder != homes[1].folder:
        raise BadInput("These runs are stored in two data folders. Evaluate both with the same data_dir.")
    workspace = homes[0]
    stored = [workspace.results.run(run.id if isinstance(run, Evaluation) else run) for run in runs]
    inline = any(map(is_from_script, stored)) or registration.extends_checkpoints()
    workspace = _workspace(workspace.folder, inline=True) if inline else workspace
    live = {run.id: run._live for run in runs if isinstance(run, Evaluation) and run._live}
    with _in_this_process if inline else nullcontext():
        for run in workspace.stopping.decide([run.id for run in stored], budget, live):
            workspace.play(run.id)
    return [workspace.results.get(run.id) for run in stored]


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
