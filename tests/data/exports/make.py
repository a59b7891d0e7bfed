"""Writes cartpole-format-1.zip. The committed file is never made again: every later version must open it."""

import sys
import tempfile
from pathlib import Path

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope.store.runs import Gate
from rollscope.workspace.exporting import export
from rollscope.workspace.workspace import Workspace
from tests.working import start

if __name__ == "__main__":
    checkpoint = load([Path(__file__).parents[3] / "checkpoints" / "cartpole-weak"])
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, workers=1) as workspace:
        run = start(
            workspace, checkpoint, Request(episodes=5, horizon=150, success="return:100", gate=Gate(50))
        )
        workspace.jobs.play(run.id)
        workspace.results.annotate(run.id, "Stopped early, on purpose.")
        result = workspace.results.get(run.id)
        workspace.recorder.video(result.run, result.showcase()["worst"])
        export([(workspace, result.run)], Path(sys.argv[1]), with_checkpoint=False)
        print(run.id, result.returns.tolist(), result.showcase())
