"""Builds showcase.zip: the examples' runs and videos, which a server shows from its first second.

python checkpoints/recipes/build_showcase.py
"""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from rollscope.jobs.planning import Request
from rollscope.workspace import Batch, Order, Workspace
from rollscope.workspace.examples import add_examples
from rollscope.workspace.exporting import export

# The first screen shows where this one fails, which takes more episodes than the usual 100.
EPISODES = {"fetch-reach": 400}


def main() -> None:
    with TemporaryDirectory() as folder, Workspace(folder) as workspace:
        orders = [
            Order(entry.id, Request(episodes=EPISODES.get(entry.name)))
            for entry in add_examples(workspace.library, with_paths=False)
        ]
        batch = workspace.submit(orders, Batch("The examples")).batch
        for run in workspace.store.runs.of_batch(batch):
            workspace.jobs.play(run.id)
            result = workspace.results.get(run.id)
            kinds = workspace.explainer.explain(result).kinds
            telling = [seed for kind in kinds for seed in (kind.example_seed, kind.similar_success)]
            for seed in {*result.showcase().values(), *(one for one in telling if one is not None)}:
                workspace.recorder.video(result.run, seed)
        runs = [(workspace, run) for run in workspace.store.runs.of_batch(batch)]
        export(runs, Path(__file__).resolve().parents[1] / "showcase.zip", with_checkpoint=False)


if __name__ == "__main__":
    main()
