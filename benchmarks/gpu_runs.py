"""Whole commands on a GPU and on the CPU's cores: `python -m benchmarks.gpu_runs`.

Unlike `benchmarks.gpu`, it needs Rollscope's libraries and the real checkpoints. It is what `auto` rests on.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

from benchmarks.gpu_networks import tdmpc2_state
from rollscope.workers.pool import default_workers


def _works(fixtures: Path, scratch: Path) -> dict[str, tuple[object, ...]]:
    torch.manual_seed(0)
    layers = (nn.Conv2d(4, 32, 8), nn.Conv2d(32, 64, 4), nn.Conv2d(64, 64, 3), nn.Linear(3136, 512))
    named = zip((0, 2, 4, 7, 9), (*layers, nn.Linear(512, 6)), strict=True)
    nature = {f"network.{at}.{key}": value for at, one in named for key, value in one.state_dict().items()}
    torch.save(nature, pong := scratch / "dqn_atari.cleanrl_model")
    torch.save({"model": tdmpc2_state(512)}, planner := scratch / "tdmpc2.pt")
    return {
        "SAC on HalfCheetah, 100 episodes": (fixtures / "sb3/sac-HalfCheetah-v3",),
        "Door GP, 100 episodes": (fixtures / "gp/door",),
        "Door GP, 100 sampled episodes": (fixtures / "gp/door", "--stochastic"),
        "Nature network on Pong, 50 games": (pong, "--env", "PongNoFrameskip-v4", "--episodes", 50),
        "Planner, 10 episodes of 20 steps": (planner, "--env", "HalfCheetah-v5", "--horizon", 20),
    }


def _seconds(scratch: Path, *words: object) -> str:
    """Of a new process with an empty cache: in all, and the rollout's share."""
    with tempfile.TemporaryDirectory(dir=scratch) as data:
        command = [sys.executable, "-m", "rollscope_dashboard", "eval", *words, "--data-dir", data, "--json"]
        started = time.perf_counter()
        ended = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        spent = time.perf_counter() - started
    if ended.returncode:
        raise RuntimeError(ended.stderr[-2000:])
    return f"{spent:.1f} ({json.loads(ended.stdout)['timing']['rollout_s']:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixtures", type=Path, default=Path("../shared/fixtures"))
    parser.add_argument("--only", default="", help="part of a work's name")
    given, cores = parser.parse_args(), default_workers()
    places = {
        "cuda": ("--device", "cuda:0"),
        **{f"{count} CPU workers": ("--device", "cpu", "--workers", count) for count in sorted({2, cores})},
    }
    print(f"Seconds in all (in the rollout).\n\n| Work | {' | '.join(places)} |\n|---{'|---' * len(places)}|")
    with tempfile.TemporaryDirectory() as folder:
        for name, words in _works(given.fixtures, Path(folder)).items():
            if given.only in name:
                cells = (_seconds(Path(folder), *words, *place) for place in places.values())
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
