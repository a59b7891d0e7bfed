"""Finds TD-MPC2's files, and chooses among the agents that one run saved.

A run is `logs/<task>/<seed>/<experiment>/`, with `eval.csv` and `models/{<step>,final}.pt`. A file under any
other name, such as the published `<task>-<seed>.pt`, stands alone.
"""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.card import Snapshot
from rollscope.checkpoints.format import Found
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.snapshots import choose_snapshot, highest
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.pickles import is_torch_file, mentions
from rollscope.files.tables import read_table

_LOG, _MODELS, _FINAL = "eval.csv", "models", "final"


def _is_agent(file: File) -> bool:
    return is_torch_file(file) and all(mentions(file, name) for name in ("_dynamics.", "_Qs.", "_pi."))


def _saved_as(file: File) -> str | None:
    """The step or "final", if the file has the name that the logger gives."""
    stem = file.name.stem.lower()
    return stem if stem == _FINAL or (stem.isascii() and stem.isdigit()) else None


def _is_damaged_agent(file: File) -> bool:
    """Such a file stays with its run, so that an earlier agent never silently stands in for it."""
    return file.name.suffix.lower() == ".pt" and _saved_as(file) is not None and not is_torch_file(file)


def log_beside(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    return [folder.parent / _LOG] if folder.name == _MODELS else []


def find_runs(bundle: Bundle) -> list[Found]:
    folders: dict[PurePosixPath, list[File]] = defaultdict(list)
    for file in filter(_is_agent, bundle):
        folders[file.name.parent].append(file)
    others: dict[PurePosixPath, list[File]] = defaultdict(list)
    for file in bundle if folders else ():
        others[file.name.parent].append(file)

    found = []
    for folder, agents in folders.items():
        run = folder.parent if folder.name == _MODELS and folder.parent not in folders else folder
        logs = [file for file in others[run] if file.name.name.lower() == _LOG]
        series = [file for file in agents if _saved_as(file)]
        if series:
            damaged = filter(_is_damaged_agent, others[folder])
            found.append(Found(run if run.name else series[-1].name, (*series, *damaged, *logs)))
        own_logs = logs if len(agents) == 1 else []
        found += [Found(file.name, (file, *own_logs)) for file in agents if not _saved_as(file)]
    return found


def choose_saved(bundle: Bundle, questions: Questions) -> tuple[File, int | None, tuple[Snapshot, ...]]:
    """The chosen agent, the steps that it was trained for, and the run's agents if there are several."""
    agents = [file for file in bundle if _is_agent(file) or _is_damaged_agent(file)]
    if not agents:
        raise BadInput("There is no TD-MPC2 agent among these files. Add its final.pt.")
    rewards = _evaluations(bundle)
    files = {_saved_as(file) or file.name.name: file for file in agents}
    steps: dict[str, int | None] = {name: int(name) for name in sorted(filter(str.isdecimal, files), key=int)}
    # The final agent does not record its step. The last evaluation is the nearest that is known.
    last_evaluated = max(rewards, default=-1)
    final_step = last_evaluated if last_evaluated >= max(map(int, steps), default=0) else None
    steps |= {name: final_step if name == _FINAL else None for name in files if name not in steps}
    if len(steps) == 1:
        return agents[-1], next(iter(steps.values())), ()
    file, step = choose_snapshot(
        questions,
        {name: (files[name], step) for name, step in steps.items()},
        best=highest({name: rewards.get(step) for name, step in steps.items() if step is not None}),
        best_by=f"the reward in {_LOG}",
        best_needs=_LOG,
    )
    return file, step, tuple(Snapshot(*pair) for pair in steps.items())


def _evaluations(bundle: Bundle) -> dict[int, float]:
    """The reward by step. A damaged log must not stop an evaluation, so it counts as missing."""
    for file in bundle.named(_LOG):
        try:
            if table := read_table(file, {"step", "episodereward"}.issubset):
                rows = zip(table.numbers("step"), table.numbers("episode_reward"), strict=True)
                return {int(step): float(reward) for step, reward in rows if math.isfinite(step)}
        except BadInput:
            continue
    return {}
