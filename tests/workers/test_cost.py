"""What `auto` chooses on a machine with a GPU."""

from dataclasses import replace

import pytest

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.formats.mlagents.format import MLAgents
from rollscope.formats.onnx_policy.format import OnnxFormat
from rollscope.jobs.planning import Request
from rollscope.workers import cost
from rollscope.workers.cost import gpu_pays
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]
CHEETAH, PONG, DOOR = "HalfCheetah-v5", "PongNoFrameskip-v4", "AdroitHandDoor-v1"


@pytest.mark.parametrize(
    ("workload", "parameters", "format", "env", "expected"),
    [
        ("small", 73_484, "sb3", CHEETAH, False),
        ("small", 15e6, "sb3", CHEETAH, False),
        ("small", 17e6, "sb3", CHEETAH, True),
        ("small", 17e6, "sb3", "Pendulum-v1", False),
        ("convolution", 1.69e6, "sb3", PONG, False),
        ("convolution", 29e6, "sb3", PONG, False),
        ("convolution", 31e6, "sb3", PONG, True),
        ("planner", 1e6, "tdmpc2", CHEETAH, True),
        ("python", 1e9, "function", CHEETAH, False),
        ("small", 1e9, OnnxFormat.name, CHEETAH, False),
        ("small", 1e9, MLAgents.name, CHEETAH, False),
    ],
)
def test_a_network(workload, parameters, format, env, expected):
    card = Card("", "", None, None, int(parameters), workload=workload)
    assert gpu_pays(card, format, catalogue.match(env).task, False) == expected


@pytest.mark.parametrize(
    ("solves", "stochastic", "expected"),
    [
        ((6_729,), False, False),
        ((10_500,), False, True),
        ((4_200,), True, False),
        ((4_500,), True, True),
        ((6_729,) * 28, False, True),
    ],
)
def test_a_gaussian_process(solves, stochastic, expected):
    card = Card("GPyTorch", "", None, None, 100, workload="kernel", solves=solves)
    assert gpu_pays(card, "gp", catalogue.match(DOOR).task, stochastic) == expected


def test_only_the_policy_and_its_task_decide(workspace, monkeypatch):
    monkeypatch.setattr(workspace.executors, "count_gpus", lambda: 1)
    checkpoint = load([EXAMPLES / "gp-pendulum"])
    requests = Request(episodes=1, horizon=1), Request(episodes=1_000_000, horizon=10_000)
    assert {workspace.jobs.plan(replace(checkpoint), one).spec.device for one in requests} == {"cpu"}
    # As if the measured process had been tiny, which makes this one large.
    monkeypatch.setattr(cost, "_POINTS", 10)
    assert {workspace.jobs.plan(replace(checkpoint), one).spec.device for one in requests} == {"cuda:0"}
