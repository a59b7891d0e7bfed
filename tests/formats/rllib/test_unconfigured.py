"""Checkpoints of Ray 1.x without their params, against what that Ray's own sampler did with them."""

from pathlib import Path

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.policies.protocol import Setup, Streams
from tests.data.rllib import toy
from tests.formats.rllib.test_networks import REFERENCE

# Where training departed from RLlib's defaults.
PLAIN = {
    "ray-1.0.1/ppo-tf": {},
    "ray-1.0.1/ppo-torch": {},
    "ray-1.0.1/clipped-torch": {},
    "ray-1.0.1/filter-torch": {},
    "ray-1.0.1/free-log-std-tf": {"activation": "relu"},
    "ray-1.0.1/dqn-dueling-tf": {},
    "ray-1.0.1/dqn-dueling-torch": {},
    "ray-1.0.1/sac-tf": {},
    "ray-1.0.1/sac-torch": {},
    "ray-1.4.1/shared-torch": {},
    "ray-1.13.0/sac-torch": {},
}


@pytest.fixture
def bare(unpack):
    def without_params(name):
        trial = unpack(name)
        for file in list(trial.rglob("params.*")):
            file.unlink()
        return load([trial])

    return without_params


@pytest.mark.parametrize("name", PLAIN)
def test_the_weights_show_the_network(bare, name):
    case, checkpoint = REFERENCE[name], bare(name)
    usual = {one.key: one.likely[0] for one in checkpoint.card.open_settings("scaled")}
    assert "activation" in usual
    env = toy.Toy(case)
    policy = checkpoint.answering(usual | PLAIN[name]).build(
        Setup(env.observation_space, env.action_space, Path())
    )
    seen, state = env.reset()[0], policy.start(Streams([0]))
    for outputs, action in zip(case["outputs"], case["actions"], strict=True):
        np.testing.assert_allclose(policy.outputs(seen[None], None, None, state)[0], outputs, atol=2e-5)
        np.testing.assert_allclose(policy.act(seen[None], None, None, state)[0][0], action, atol=2e-5)
        seen = env.step(action)[0]


@pytest.mark.parametrize(
    "name",
    [
        *(f"ray-1.0.1/{kind}" for kind in ("ppo-tf2", "lstm-tf", "lstm-torch", "vision-tf", "dqn-noisy-tf")),
        "ray-1.13.0/attention-torch",
    ],
)
def test_other_networks_need_their_params(bare, name):
    with pytest.raises(BadInput, match=r"Add the params\.pkl"):
        bare(name).require_ready()
