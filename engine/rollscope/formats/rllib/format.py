"""Finds RLlib's training runs, and describes the chosen policy."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.files.damage import reading
from rollscope.formats.rllib.beside import companions_on_disk
from rollscope.formats.rllib.choosing import ChosenSave, choose, offer_others
from rollscope.formats.rllib.description import FRAMEWORK, describe
from rollscope.formats.rllib.layout import Trial, trials_in
from rollscope.formats.rllib.module_files import read_modules
from rollscope.formats.rllib.policy_files import read_policies, read_worker
from rollscope.formats.rllib.roles import SETTINGS, Role
from rollscope.formats.rllib.saved import Config, Contents, SavedPolicy, Spoilt
from rollscope.formats.rllib.serialised import as_dict, class_name, read_params
from rollscope.formats.rllib.unconfigured import with_settings

_EXPERIMENT_FILE = re.compile(r"(experiment_state|basic-variant-state)-.*\.json|tuner\.pkl")


class RLlib(Format):
    name = "rllib"
    title = FRAMEWORK
    upload = "a Tune experiment or trial folder, or a checkpoint folder with the trial's params.pkl"
    extras = "statistics"
    owns_its_folders = True

    def find(self, bundle: Bundle) -> list[Found]:
        trials = trials_in(bundle)
        saved = [trial for trial in trials if trial.saves]
        if not saved and (empty := next(filter(_is_rllib, trials), None)):
            raise BadInput(
                f"{empty.path} is an RLlib trial without a checkpoint. Add its checkpoint folder, or train "
                "with checkpoint_at_end=True or a checkpoint frequency."
            )
        marked = {file.name.parent for file in bundle if _EXPERIMENT_FILE.fullmatch(file.name.name)}
        siblings: dict[PurePosixPath, list[Trial]] = defaultdict(list)
        for trial in saved:
            siblings[trial.path.parent].append(trial)
        paths, found = {trial.path for trial in saved}, []
        for folder, group in siblings.items():
            if len(group) > 1 and folder not in paths and (folder in marked or _share_a_task(group)):
                found.append(Found(folder, tuple(file for trial in group for file in trial.files)))
            else:
                found += [Found(trial.path, trial.files) for trial in group]
        return found

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        trials = [trial for trial in trials_in(bundle) if trial.saves]
        if not trials:
            raise BadInput("No RLlib checkpoint is among these files. Add its checkpoint folder.")
        choice = choose(trials, questions)
        if choice is None:
            return Reading.blocked(Card(FRAMEWORK, "several trials", None, None, 0))
        pending = Card(FRAMEWORK, "not read yet", None, None, 0, snapshots=choice.snapshots)
        params = read_params(choice.trial.params)
        try:
            with reading(choice.save.path):
                contents = _contents(choice, params, questions)
                name = _choose_policy(contents, questions)
                saved = contents.policies[name]() if name is not None else None
            if saved is not None:
                _require_finite(saved)
        except Spoilt as error:
            offer_others(choice, error, questions)
            return Reading.blocked(pending)
        is_open = any(one.value is None for one in questions.settings if one.key != "connectors")
        if saved is not None and not saved.has_config:
            saved = with_settings(saved, questions)
        if saved is None or saved.needs or is_open:
            return Reading.blocked(replace(pending, needs=saved.needs if saved else ()))
        return describe(saved, contents, choice, questions)

    def beside(self, path: Path) -> Iterable[Path]:
        return companions_on_disk(path)


def _contents(choice: ChosenSave, params: Config | None, questions: Questions) -> Contents:
    save = choice.save
    if save.having(Role.WORKER):
        return read_worker(save, params)
    if save.having(Role.POLICY):
        return read_policies(save, params)
    contents = read_modules(save, params, questions)
    if not contents.policies:
        raise Spoilt(
            f"{save.path if save.path.name else 'This RLlib checkpoint'} holds no weights (checkpoint-N, "
            "policy_state.pkl or module_state.pkl). Give its whole folder or a zip of it, since loose files "
            "of one name replace each other, or wait until training has finished writing it."
        )
    return contents


def _require_finite(saved: SavedPolicy) -> None:
    try:
        require_finite(saved.named_weights, saved.file)
    except BadInput as error:
        raise Spoilt(str(error)) from error


def _choose_policy(contents: Contents, questions: Questions) -> str | None:
    names = sorted(contents.policies)
    if len(names) == 1 and names[0] == "default_policy":
        return names[0]
    default, origin = (names[0] if len(names) == 1 else None), "the only policy"
    agent = as_dict(contents.config.get("env_config")).get("agent_id")
    if len(names) > 1 and f"policy_{agent}" in names:
        default, origin = f"policy_{agent}", "agent_id in env_config"
    help = "The policy that plays, of those that were trained together."
    return questions.ask("policy", help, names, default=default, origin=origin)


def _params(trial: Trial) -> Config:
    with suppress(BadInput):
        return read_params(trial.params) or {}
    return {}


def _is_rllib(trial: Trial) -> bool:
    """Tune writes the same files for any kind of training."""
    params = _params(trial)
    return "env" in params and bool(trial.logs or params.keys() & SETTINGS)


def _share_a_task(trials: Sequence[Trial]) -> bool:
    """Trials side by side are one experiment if their rewards can be compared."""
    if any(file.name.parent != trial.path for trial in trials for file in trial.params):
        return False
    tasks = {
        (class_name(params.get("env")), str(as_dict(params.get("env_config")).get("game")))
        for params in map(_params, trials)
    }
    return len(tasks) == 1 and tasks.pop()[0] is not None
