"""Whole runs, in real workers on a real GPU."""

from pathlib import Path

import pytest
import torch

from rollscope.errors import BadInput
from rollscope.workspace.workspace import Workspace
from tests.working import EXAMPLES, bits, played, run_command

pytestmark = pytest.mark.usefixtures("gpu")
PLANNER = Path(__file__).parents[2] / "data/tdmpc2/episodic.pt"


@pytest.fixture
def machine():
    with Workspace() as workspace:
        yield workspace


@pytest.mark.parametrize(("path", "env"), [(EXAMPLES / "gp-pendulum", None), (PLANNER, "HalfCheetah-v5")])
def test_a_run_repeats_bit_for_bit_whatever_its_length(machine, gpu, path, env):
    short, long = (
        played(machine, path, env, episodes=count, horizon=20, stochastic=True, device=gpu)
        for count in (3, 70)
    )
    assert long.complete and long.run.spec.device == gpu and not long.summary.errors
    assert bits(machine, short.run) == bits(machine, long.run)[:3]


def test_a_served_run_is_the_same_with_one_worker(machine, gpu):
    request = {"episodes": 70, "horizon": 20, "stochastic": True, "device": gpu}
    with Workspace(workers=1) as alone:
        one, many = (
            bits(each, played(each, PLANNER, "HalfCheetah-v5", **request).run) for each in (alone, machine)
        )
    assert one == many


def test_auto(machine):
    assert played(machine, EXAMPLES / "cartpole-weak", None, episodes=1).run.spec.device == "cpu"
    assert played(machine, PLANNER, "HalfCheetah-v5", episodes=1, horizon=2).run.spec.device.startswith(
        "cuda"
    )


def test_a_gpu_that_is_not_there(machine):
    with pytest.raises(BadInput, match="CUDA device"):
        played(machine, PLANNER, "HalfCheetah-v5", device=f"cuda:{torch.cuda.device_count()}")


def test_out_of_memory_narrows_the_shards(gpu):
    words = ("--env", "HalfCheetah-v5", "--episodes", 4, "--horizon", 2, "--set", "num_samples=16384")
    plugin = Path(__file__).with_name("small_gpu.py")
    run = run_command("eval", PLANNER, *words, "--device", gpu, "--plugin", plugin, "--json").json
    assert run["summary"]["played"] == 4 and 1 <= run["shard_width"] < 32
    assert "shards-narrowed" in [warning["code"] for warning in run["warnings"]]
