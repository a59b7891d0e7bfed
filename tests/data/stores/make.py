"""Writes a data folder and an export of all its runs: `python -m tests.data.stores.make STORE.zip RUNS.zip`.

It made version-1.zip and ../exports/everything-format-1.zip. Those are never made again, since every later
version must open them; a new schema or archive format adds files of its own.
tests/compatibility/test_stored_data.py says what they hold.
"""

import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from rollscope.checkpoints.checkpoint import baseline, find
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of
from rollscope.formats.live import live_checkpoint
from rollscope.jobs.planning import Request
from rollscope.plugins.loading import load_plugins
from rollscope.store.runs import Gate
from rollscope.workspace import Order
from rollscope.workspace.exporting import export
from rollscope.workspace.sweeps import start_sweep
from rollscope.workspace.workspace import Workspace
from tests.working import start_batch

DATA = Path(__file__).parents[1]
EXAMPLES = DATA.parents[1] / "checkpoints"
CARTPOLE = {f"cartpole/{path.name}": path for path in (EXAMPLES / "cartpole-weak").iterdir()}
SCRATCH = tempfile.TemporaryDirectory()


def written(text):
    path = Path(tempfile.mkdtemp(dir=SCRATCH.name), "content")
    path.write_text(text)
    return path


def upload(files):
    """As from a browser, which tells no path. Text stands for a file's content."""
    return bundle_of({name: written(one) if isinstance(one, str) else one for name, one in files.items()})


def add(workspace, files, tags=()):
    (entry,) = workspace.library.add(upload(files)).entries
    return workspace.library.label(entry.id, entry.name, tags)


def fill_library(workspace):
    library, shelf = workspace.library, workspace.store.library
    cartpole = add(workspace, CARTPOLE)
    shelf.label(cartpole.id, "Pôle <weak>", ["ppo", "für später"])
    shelf.remember_env(cartpole.id, EnvSpec("CartPole-v1", {"sutton_barto_reward": False}))

    add(workspace, {"lonely.pt": DATA / "gp" / "gp_task_multitask_0.pt"})
    library.add(upload({"swings.npz": EXAMPLES / "gp-pendulum" / "demonstrations.npz"}))
    swinger = add(
        workspace, {"swinger.pt": EXAMPLES / "gp-pendulum" / "gp_pendulum_matern12_rank1.pt"}, ["gp"]
    )
    library.answer(swinger.id, {"kernel": "matern12"})

    add(workspace, {"planner.pt": DATA / "tdmpc2" / "episodic.pt"})
    add(workspace, {"parts.zip": DATA / "rllib" / "ray-2.9.3" / "dict-torch.zip"})
    model = CARTPOLE["cartpole/model.zip"]
    wrapped = "env_wrapper:\n  - my_lab.wrappers.Scale:\n      factor: 2\n"
    add(workspace, {**CARTPOLE, "cartpole/config.yml": CARTPOLE["cartpole/config.yml"].read_text() + wrapped})
    add(workspace, {f"series/rl_model_{step}_steps.zip": model for step in (500, 1000)})
    library.add(upload({"reward.txt": "100:1.5\n200:2.5\n300:4\n"}))
    return cartpole


def fill_runs(workspace, cartpole):
    runs, jobs = workspace.store.runs, workspace.jobs

    def play_all():
        for run in runs.active():
            with suppress(BadInput):
                jobs.play(run.id)

    def start(name, checkpoint, **request):
        return workspace.submit([Order(checkpoint, Request(**request), name)]).runs[0]

    def toy(name, content):
        return workspace.library.checkpoint(add(workspace, {name: content}).id)

    real = workspace.library.checkpoint(cartpole.id)
    judged = start("judged", real, episodes=5, horizon=150, success="return:100", gate=Gate(50, 0.9, 4, True))
    start("retired", baseline("baseline:zero"), env="Pendulum-v0", episodes=2, seed=7, horizon=20)
    faulty = {"flag": "success", "fault": "raise", "at": 3}
    errors = start("errors", toy("half.toy", "0.5"), env_args=faulty, episodes=5, stochastic=True)
    start("failed", toy("broken.toy", "not a number"), episodes=2)
    jobs.cancel([start("cancelled", baseline("baseline:random"), env="Counter", episodes=9).id])
    crossed = start_batch(
        workspace,
        [cartpole.id, "baseline:zero"],
        Request(episodes=2),
        ["CartPole-v1", "Pendulum-v1"],
        "Crossed",
    )
    saved = find(upload({"training/policy_1000.toy": "0", "training/policy_2000.toy": "1"})).checkpoints
    sweep = start_sweep(workspace, saved, Request(episodes=3), name="training")
    unfinished = start("unfinished", real, episodes=3)
    play_all()
    workspace.confirm_best(sweep)
    play_all()
    live = live_checkpoint(lambda observation: [-0.5])
    jobs.play(start("live", live, env="Counter", episodes=2).id)

    runs.edit(judged.id, notes="Stopped early, on purpose.\n=1+1 & <b>é</b>")
    runs.edit(sweep, notes="The second one is better.")
    runs.update(runs.ids_of_batch(crossed)[0], method="ppo")
    workspace.results.rejudge([errors.id], "steps:2")
    workspace.recorder.video(runs.get(judged.id), 0)
    workspace.recorder.video(runs.get(errors.id), 4)
    workspace.recorder.diagnostics(runs.get(judged.id), 0)
    # As a process leaves it that is killed while it adds episodes.
    jobs.extend(unfinished.id, 5)
    runs.begin(unfinished.id, jobs.liveness.id)


def pack(folder, target):
    kept = [folder / "rollscope.sqlite", *folder.glob("files/*"), *folder.glob("videos/*/*")]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(kept):
            archive.write(path, path.relative_to(folder))


if __name__ == "__main__":
    # By its module's name, which the runs store, and not by its path.
    load_plugins(["tests.toys"])
    with SCRATCH, Workspace(Path(SCRATCH.name, "data"), inline=True) as workspace:
        fill_runs(workspace, fill_library(workspace))
        export([(workspace, run) for run in workspace.store.runs.all()], Path(sys.argv[2]))
        pack(workspace.store.folder, Path(sys.argv[1]))
