"""What a user waits for outside the browser, in wall time."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import door
from benchmarks.figures import Figure, Setting, ratios
from benchmarks.product import Product
from benchmarks.timing import wall_seconds

_COMMAND = Path(sys.executable).with_name("rollscope")


def two_workers(setting: Setting) -> Iterator[Figure]:
    product = Product(setting.fixture("sb3/sac-HalfCheetah-v3"), setting.scratch, episodes=100, workers=2)
    product.evaluate(workers=1, horizon=2)
    seconds: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(setting.repeats):
        for workers, samples in seconds.items():
            samples.append(product.evaluate(workers=workers).to_dict()["timing"]["rollout_s"])
    yield Figure("100 HalfCheetah episodes, one worker", seconds[1], "s")
    yield Figure("100 HalfCheetah episodes, two workers", seconds[2], "s")
    yield Figure("two workers over one", ratios(seconds[1], seconds[2]), "×", at_least=1.7)


def help_text(setting: Setting) -> Iterator[Figure]:
    command = [_COMMAND, "--help"]
    show = partial(subprocess.run, command, check=True, capture_output=True)
    yield Figure("rollscope --help", [wall_seconds(show) for _ in range(setting.repeats)], "s", at_most=0.3)


def door_video(setting: Setting) -> Iterator[Figure]:
    checkpoint = setting.fixture("dapg/door-v0.pickle")
    evaluation = Product(checkpoint, setting.scratch, door.ENV, episodes=1 + setting.repeats).first
    first, *others = (partial(evaluation.video, row["seed"]) for row in evaluation.episodes)
    yield Figure("200 steps, starting the worker that draws", [wall_seconds(first)], "s", at_most=5)
    yield Figure("200 steps, another episode", [wall_seconds(video) for video in others], "s", at_most=5)
    yield Figure("the same episode again", [wall_seconds(video) for video in others], "s", at_most=0.1)


def stress(setting: Setting) -> Iterator[Figure]:
    """The whole command, once."""
    options = "--workers", "2", "--data-dir", str(setting.scratch)
    command = [str(_COMMAND), "stress", str(setting.fixture("sb3/sac-HalfCheetah-v3")), *options]
    seconds = wall_seconds(partial(subprocess.run, command, check=True, capture_output=True))
    yield Figure("a full stress test of SAC on HalfCheetah", [seconds], "s", at_most=180)
