"""Dict and Tuple actions and text observations, from the policy to the store and back out."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rollscope
from rollscope.envs.actions import pack, step_arguments
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.policies.live_actions import action_from
from rollscope.workspace import Workspace
from rollscope.workspace.exporting import export
from rollscope.workspace.importing import import_runs
from tests.working import bits, played

pytest_plugins = ["tests.working"]

ACTIONS = spaces.Dict(
    [
        ("push", spaces.Box(-1, 1, (2, 1))),
        ("gear", spaces.Discrete(3, start=-1)),
        ("arm", spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(2)])),
    ]
)
ACTION = {"push": [[0.5], [0.25]], "gear": -1, "arm": ([1, 4], [0, 1])}


class Crane(gym.Env):
    """Pays the sum of an action's numbers, and shows that as text and as a picture's brightness."""

    action_space = ACTIONS
    observation_space = spaces.Dict(said=spaces.Text(12), step=spaces.Discrete(9))

    def __init__(self, greeting="hello"):
        self.greeting = greeting

    def reset(self, *, seed=None, options=None):
        self.steps = self.paid = 0
        return {"said": self.greeting, "step": 0}, {}

    def step(self, action):
        assert action in ACTIONS and type(action["gear"]) is int and type(action["arm"]) is tuple
        self.paid = float(action["push"].sum()) + action["gear"] + int(sum(map(np.sum, action["arm"])))
        self.steps += 1
        return {"said": f"{self.paid:.2f}", "step": self.steps}, self.paid, self.steps == 3, False, {}

    def render(self):
        return np.full((32, 32, 3), 20 * abs(self.paid), np.uint8)


@pytest.fixture
def crane(inline):
    rollscope.register_env("Crane", Crane, horizon=5)
    return inline


def test_an_action_survives_being_packed():
    ACTIONS.seed(0)
    samples = [ACTIONS.sample() for _ in range(20)]
    packed = np.stack([pack(ACTIONS, sample, action_from) for sample in samples])
    for sample, again in zip(samples, step_arguments(packed, ACTIONS), strict=True):
        assert again in ACTIONS
        np.testing.assert_array_equal(spaces.flatten(ACTIONS, again), spaces.flatten(ACTIONS, sample))


def test_a_live_policy_reads_text_and_gives_a_dictionary(crane):
    heard = []
    result = rollscope.evaluate(lambda seen: heard.append(seen["said"]) or ACTION, "Crane", episodes=1)
    assert result.returns.tolist() == [3 * 5.75] and heard == ["hello", "5.75", "5.75"]
    assert result.video(0).stat().st_size


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (np.zeros(7), "a dictionary with those keys"),
        ({"push": [0, 0], "gear": 0}, "a dictionary with those keys"),
        ({**ACTION, "arm": [1, 4, 0, 1]}, "a tuple of those parts"),
        ({**ACTION, "gear": 0.7}, "one whole number from -1 to 1"),
    ],
)
def test_what_is_no_action_is_refused(action, message):
    with pytest.raises(BadInput, match=message):
        action_from(action, ACTIONS)


def test_the_baselines_and_their_exports(crane, tmp_path):
    assert played(crane, "baseline:zero", "Crane", episodes=2).returns.tolist() == [0, 0]
    result = played(crane, "baseline:random", "Crane", episodes=30)
    export([(crane, result.run)], tmp_path / "run.npz")
    with np.load(tmp_path / "run.npz") as data:
        parts = [data[f"actions/{path}"] for path in ("push", "gear", "arm/0", "arm/1")]
        assert [(part.shape[1:], part.dtype.name) for part in parts] == [
            *(((2, 1), "float32"), ((), "int64"), ((2,), "int64"), ((2,), "int8"))
        ]
        assert set(parts[1]) == {-1, 0, 1} and set(parts[2][:, 1]) == set(range(5))
        np.testing.assert_allclose(
            sum(part.reshape(90, -1).sum(1) for part in parts), data["rewards"], 0, 1e-6
        )
        assert data["next_observations/said"].tolist() == [f"{paid:.2f}" for paid in data["rewards"]]

    export([(crane, result.run)], tmp_path / "run.zip")
    with Workspace(tmp_path / "elsewhere", inline=True) as other:
        import_runs(other, tmp_path / "run.zip")
        assert bits(other, result.run) == bits(crane, result.run)


def test_text_is_never_cut_short(crane):
    result = played(crane, env="Crane", episodes=1, env_args={"greeting": "x" * 13})
    assert "over 12 characters" in result.outcomes.errors[0]


def test_bare_weights_do_not_fit_text():
    assert not Layout.flat(9).fits(Layout.of(Crane.observation_space))
