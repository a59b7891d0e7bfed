"""TD-MPC2's default planner on cartpole-balance, with the trained small model and one of the default size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.figures import Figure, Setting
from benchmarks.product import Product
from benchmarks.tdmpc2_baseline import Baseline
from benchmarks.timing import ROLLSCOPE, Played, race, standings
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec

_TASK, _BASELINE = "cartpole-balance", "the one-episode baseline"
# From the small model's widths to upstream's default ones: the latent, the latent with an action, the rest.
_WIDER = {32: 512, 33: 513, 64: 512}


def _widened(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Untrained, which costs the same."""
    return {
        key: 0.05 * torch.randn([_WIDER.get(size, size) for size in value.shape]) + key.endswith("ln.weight")
        for key, value in state.items()
        if isinstance(value, torch.Tensor) and value.ndim and not key.startswith(("_target", "_detach"))
    }


def _race(setting: Setting, label: str, path: Path, steps: int) -> Iterator[Figure]:
    planner, env = Baseline(torch.load(path)["model"]), catalogue.make(EnvSpec(_TASK))

    def baseline() -> Played:
        planner.reset()
        observation, total = env.reset(seed=0)[0], 0.0
        for _ in range(steps):
            observation, reward, *_ = env.step(planner.act(observation))
            total += float(reward)
        return Played(steps, total)

    planner.act(env.reset(seed=0)[0])
    product = Product(path, setting.scratch / "data", _TASK, episodes=1, horizon=steps)
    costs = race({_BASELINE: baseline, ROLLSCOPE: product}, setting.repeats, tolerance=0.1 * steps + 1)
    for figure in standings(costs, {_BASELINE: 1.25}):
        yield replace(figure, label=f"{label}: {figure.label}")


def planning(setting: Setting) -> Iterator[Figure]:
    torch.manual_seed(0)
    small, wide = setting.fixture(f"tdmpc2/{_TASK}/models/final.pt"), setting.scratch / "wide.pt"
    torch.save({"model": _widened(torch.load(small)["model"])}, wide)
    yield from _race(setting, "width 64", small, steps=30)
    yield from _race(setting, "width 512", wide, steps=3)
