"""Builds showcase.zip: the examples' runs and videos, which a hosted server shows from its first second.

python checkpoints/recipes/build_showcase.py
"""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from rollscope.jobs.planning import Request
from rollscope.workspace import Batch, Workspace, crossing
from rollscope.workspace.examples import add_examples
from rollscope.workspace.exporting import export


def main() -> None:
    with TemporaryDirectory() as folder, Workspace(folder) as workspace:
        ids = [entry.id for entry in add_examples(workspace.library, with_paths=False)]
        batch = workspace.submit(crossing(ids, Request()), Batch("The examples")).batch
        for run in workspace.store.runs.of_batch(batch):
            workspace.jobs.play(run.id)
            result = workspace.results.get(run.id)
            for seed in result.showcase().values():
                workspace.recorder.video(result.run, seed)
        runs = [(workspace, run) for run in workspace.store.runs.of_batch(batch)]
        export(runs, Path(__file__).resolve().parents[1] / "showcase.zip", with_checkpoint=False)


if __name__ == "__main__":
    main()
