"""Against the toy `Counter`: seed s lasts s % 5 + 1 steps, and a step pays 1 + the action."""

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import baseline
from rollscope.errors import BadInput
from rollscope.policies.protocol import Setup, Streams
from rollscope.rollout.loop import play
from rollscope.workers.devices import choose_device
from tests.working import played

pytest_plugins = ["tests.working"]


class Scripted:
    def __init__(self, choose):
        self.choose, self.inputs = choose, []

    def start(self, streams):
        return 0

    def act(self, observations, previous_actions, previous_rewards, state):
        self.inputs.append((len(observations), previous_actions[0, 0], previous_rewards[0], state))
        return self.choose(observations), state + 1


def test_every_seed_is_played_to_its_own_end(inline):
    result = played(inline, episodes=30, seed=7)
    seeds = range(7, 37)
    assert result.seeds.tolist() == list(seeds)
    assert result.returns.tolist() == result.outcomes.lengths.tolist() == [seed % 5 + 1 for seed in seeds]
    assert result.outcomes.terminated.tolist() == [seed % 2 == 0 for seed in seeds]
    assert result.outcomes.truncated.tolist() == [seed % 2 == 1 for seed in seeds]


def test_the_horizon_truncates_and_does_not_terminate(inline):
    result = played(inline, episodes=5, horizon=3)
    assert result.returns.tolist() == [1, 2, 3, 3, 3]
    assert result.outcomes.terminated.tolist() == [True, False, True, False, False]
    assert (result.summary.terminated, result.summary.truncated) == (2, 3)


def test_the_policy_gets_a_full_batch_with_its_history_and_state(toys):
    policy = Scripted(lambda observations: np.full((4, 1), 0.5))
    (episode,) = play([toys.Counter()], policy, 2, horizon=9, width=4)
    assert policy.inputs == [(4, 0, 0, 0), (4, 0.5, 1.5, 1), (4, 0.5, 1.5, 2)]
    assert episode.actions.dtype == np.float32 and episode.total_reward == 4.5


@pytest.mark.parametrize("key", ["success", "is_success", "goal_achieved"])
def test_success_rules_on_a_finished_run(inline, key):
    result = played(inline, episodes=5, env_args={"flag": key})
    assert (str(result.rule), result.successes.tolist()) == ("final", [True, True, False, False, False])
    for rule, rate in {"any": 1, "steps:2": 0.8, "steps:3": 0, "return:3": 0.6, "none": None}.items():
        inline.results.rejudge([result.run.id], rule)
        assert inline.results.get(result.run.id).summary.success_rate == rate


def test_no_flag_is_no_rate_and_not_a_rate_of_zero(inline):
    silent, asked = played(inline, episodes=3), played(inline, episodes=3, success="any")
    assert silent.summary.success_rate is None and not silent.warnings
    assert asked.summary.success_rate is None
    assert [notice.code for notice in asked.warnings] == ["no-success-flag"]
    with pytest.raises(BadInput, match="no success flag"):
        inline.results.rejudge([silent.run.id], "final")


@pytest.mark.parametrize(
    ("fault", "cause"), [("nan", "non-finite reward"), ("huge", "too large"), ("raise", "gearbox")]
)
def test_an_environment_that_fails_costs_one_episode(inline, fault, cause):
    result = played(inline, episodes=5, env_args={"fault": fault, "at": 4, "flag": "success"})
    assert (result.summary.played, result.summary.errors) == (4, 1)
    assert (result.summary.mean_return, result.summary.success_rate) == (2.5, 0.5)
    assert cause in result.warnings[0].message and not result.complete


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_non_finite_action_costs_one_episode(toys, value):
    policy = Scripted(lambda seen: np.where((seen == [3, 1]).all(axis=1), value, 0.0)[:, None])
    episodes = play([toys.Counter() for _ in range(5)], policy, 0, horizon=9)
    assert [episode.total_reward for episode in episodes] == [1, 2, 3, None, 5]
    assert episodes[3].error == "The policy gave a non-finite action at step 2."


def test_a_non_finite_action_is_not_cast_to_a_discrete_one():
    class Lost(Scripted):
        def act(self, observations, previous_actions, previous_rewards, state):
            return np.array([np.nan]), state

    assert "non-finite" in play([gym.make("CartPole-v1")], Lost(None), 0, horizon=5)[0].error


def test_an_environment_that_never_ends_is_cut_with_a_warning(inline):
    result = played(inline, env="Endless", episodes=1)
    assert result.returns.tolist() == [10_000] and result.summary.truncated == 1
    assert [notice.code for notice in result.warnings] == ["never-ended"]
    assert not played(inline, env="Endless", episodes=1, horizon=20).warnings


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (gym.spaces.Discrete(3, start=-1), {-1, 0, 1}),
        (gym.spaces.MultiDiscrete([2, 4]), {0, 1, 2, 3}),
        (gym.spaces.MultiBinary(2), {0, 1}),
        (gym.spaces.Box(2, 4, (2,), np.int64), {2, 3, 4}),
    ],
)
def test_the_baselines_stay_within_the_space(space, values):
    def actions(name):
        policy = baseline(name).build(Setup(space, space, None))
        return policy.act(None, None, None, policy.start(Streams(range(100))))[0]

    assert set(actions("baseline:random").ravel().tolist()) == values
    assert all(map(space.contains, actions("baseline:random")))
    assert set(actions("baseline:zero").ravel().tolist()) == {max(min(values), 0)}


def test_auto_takes_a_gpu_only_where_it_pays():
    assert [choose_device("auto", pays, lambda: 1) for pays in (False, True)] == ["cpu", "cuda:0"]
    assert choose_device("auto", True, lambda: 0) == "cpu"
    with pytest.raises(BadInput, match="only 1 CUDA device"):
        choose_device("cuda:1", False, lambda: 1)
