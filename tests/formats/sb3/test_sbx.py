"""SBX's zips against the actions that SBX itself gave. `tests/data/sbx/make.py` made both."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rollscope.checkpoints.checkpoint import load
from tests.driving import first_actions
from tests.formats.sb3.saving import TORQUE, VECTOR, Noise, build, sample

DATA = Path(__file__).parents[2] / "data" / "sbx"
# Observations that are noise show nothing about `VecNormalize`.
UNCLEAR = ("sac", "tqc-simba", "td3", "ddpg", "dqn", "crossq")
ENVS = {
    "ppo-choices": Noise(spaces.Discrete(7), spaces.MultiDiscrete([3, 4])),
    "ppo-switches": Noise(actions=spaces.MultiBinary(3)),
    "td3": Noise(spaces.Dict(b=VECTOR, a=TORQUE)),
    "dqn": Noise(actions=spaces.Discrete(5)),
    **dict.fromkeys(("ppo", "sac", "tqc-simba", "ddpg", "crossq"), Noise()),
}


@pytest.mark.parametrize("name", ENVS)
def test_actions_match(name):
    checkpoint, env = (
        load([DATA / f"{name}.zip"], {"statistics": "none"} if name in UNCLEAR else {}),
        ENVS[name],
    )
    assert (checkpoint.card.framework, checkpoint.card.algorithm.lower()) == ("SBX", name.partition("-")[0])
    actions = first_actions(build(checkpoint, env), sample(env.observation_space, 16), 16)
    np.testing.assert_allclose(actions, np.load(DATA / "reference.npz")[name], atol=1e-5)


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_samples_follow_the_librarys_distribution(name):
    checkpoint = load([DATA / f"{name}.zip"], {"statistics": "none"} if name in UNCLEAR else {})
    drawn = first_actions(build(checkpoint, Noise(), stochastic=True), sample(VECTOR, 1).repeat(900, 0), 900)
    expected = np.load(DATA / "reference.npz")[f"{name}.sampled"]
    assert stats.ks_2samp(drawn.round(4), expected.round(4)).pvalue.min() > 1e-3
