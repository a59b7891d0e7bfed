"""How the cost of a sweep grows with its checkpoints, and what exporting a run costs beside playing it."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, Setting, ratios
from benchmarks.timing import cpu_seconds
from rollscope.workspace import Order, Request, Workspace, export, load, size_of, sweep_folder

_EXAMPLE = Path(__file__).parents[1] / "checkpoints" / "cartpole-weak" / "model.zip"
_FEW, _MANY = 100, 1000


def _cpu_time(action: Callable[[], object]) -> float:
    started = cpu_seconds()
    action()
    return cpu_seconds() - started


def _training(folder: Path, count: int) -> Path:
    """What Stable-Baselines3's `CheckpointCallback` leaves. Only the steps differ."""
    folder.mkdir(parents=True)
    with zipfile.ZipFile(_EXAMPLE) as example:
        members = {name: example.read(name) for name in example.namelist()}
    for step in range(1000, 1000 * count + 1, 1000):
        data = json.dumps(json.loads(members["data"]) | {"num_timesteps": step}).encode()
        with zipfile.ZipFile(folder / f"rl_model_{step}_steps.zip", "w") as saved:
            for name, content in (members | {"data": data}).items():
                saved.writestr(name, content)
    return folder


def _swept(workspace: Workspace, folder: Path) -> None:
    batch, _ = sweep_folder(workspace, str(folder), Request("CartPole-v1", episodes=10), {}, None)
    for run in workspace.results.runs(batch):
        workspace.play(run.id)
    workspace.confirm_best(batch)


def sweep(setting: Setting) -> Iterator[Figure]:
    seconds, sizes = {}, {}
    # The first pays for the imports.
    for count in (10, _FEW, _MANY):
        folder = _training(setting.scratch / f"training-{count}", count)
        with Workspace(setting.scratch / f"data-{count}", inline=True) as workspace:
            seconds[count] = _cpu_time(partial(_swept, workspace, folder))
        sizes[count] = size_of(workspace.folder) / 1e6
        yield Figure(f"{count:,} checkpoints", [seconds[count]], "s")
        yield Figure(f"{count:,} checkpoints, data folder", [sizes[count]], "MB")
    for label, totals in (("time", seconds), ("space", sizes)):
        growth = (totals[_MANY] / _MANY) / (totals[_FEW] / _FEW)
        yield Figure(f"{label} for each of {_MANY:,} over each of {_FEW}", [growth], "×", at_most=1.2)


def trajectories(setting: Setting) -> Iterator[Figure]:
    episodes = {"ppo-CartPole-v1": 300, "ppo-LunarLander-v2": 50, "sac-HalfCheetah-v3": 50}
    with Workspace(setting.scratch / "data", workers=1) as workspace:
        for name, count in episodes.items():
            order = Order(load([setting.fixture(f"sb3/{name}")], {}, None), Request(episodes=count))
            playing, exporting = [], []
            for _ in range(1 + setting.repeats):
                (run,) = workspace.submit([order]).runs
                playing.append(_cpu_time(partial(workspace.play, run.id)))
                exporting.append(_cpu_time(partial(export, [(workspace, run)], setting.scratch / "run.npz")))
            yield Figure(f"{name}, export over run", ratios(exporting, playing)[1:], "×", at_most=1.2)
