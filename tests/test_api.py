import random
import re
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch

import rollscope
from rollscope import api
from rollscope.formats.live import live_checkpoint
from rollscope.workspace.workspace import Workspace
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]


@pytest.fixture(autouse=True)
def closed_afterwards(registries):
    yield
    while api._workspaces:
        api._workspaces.popitem()[1].close()


def by_hand(model, env_id, count, prepare=lambda observation: observation):
    """The loop of Stable-Baselines3's documentation."""
    env, returns = gym.make(env_id), []
    for seed in range(count):
        (observation, _), state, done = env.reset(seed=seed), None, False
        returns.append(0)
        while not done:
            action, state = model.predict(prepare(observation), state, deterministic=True)
            observation, reward, *endings, _ = env.step(action)
            returns[-1], done = returns[-1] + reward, any(endings)
    return pytest.approx(returns, rel=1e-9)


def test_load_evaluate_and_compare():
    strong = rollscope.evaluate(rollscope.load(EXAMPLES / "cartpole-strong"), episodes=10, workers=1)
    weak = rollscope.evaluate(EXAMPLES / "cartpole-weak", episodes=10, workers=1)
    (pair,) = rollscope.compare(strong, weak.id).pairs
    assert pair["return_difference"] == pytest.approx((strong.returns - weak.returns).mean())
    assert pair["better"] == strong.id and "cartpole-strong on CartPole-v1" in repr(strong)
    with Workspace() as workspace:
        assert [run.id for run in workspace.store.runs.all()] == [strong.id, weak.id]


def test_a_loaded_checkpoint_says_what_it_is_and_needs():
    (weights,) = (EXAMPLES / "gp-pendulum").glob("*.pt")
    checkpoint = rollscope.load(weights, kernel="rbf")
    (kernel,) = [one for one in checkpoint.to_dict()["settings"] if one["key"] == "kernel"]
    assert kernel["value"] == "rbf" and re.search("Needed: .*demonstrations", repr(checkpoint))
    with pytest.raises(rollscope.BadInput, match="argument of its own"):
        rollscope.load([weights])


def test_an_interval_unpacks(toys):
    low, high = rollscope.evaluate(lambda _: [0], "Counter", episodes=4).summary.return_ci
    assert (low, high) == pytest.approx((0.4457, 4.5543), abs=1e-4)


def test_functions_that_make_different_tasks_are_not_ranked():
    def on(env_id):
        return rollscope.evaluate(lambda _: 0, lambda: gym.make(env_id), episodes=6, horizon=20)

    cartpole = on("CartPole-v1")
    assert cartpole.to_dict()["env"] == "CartPole-v1 (Python)"
    assert not rollscope.compare(cartpole, on("Acrobot-v1")).pairs[0]["ranked"]
    assert rollscope.compare(cartpole, on("CartPole-v1")).pairs[0]["ranked"]


def test_a_recurrent_model_carries_its_state():
    from sb3_contrib import RecurrentPPO

    model = RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", seed=0, policy_kwargs={"lstm_hidden_size": 8})
    assert rollscope.evaluate(model, "Pendulum-v1", episodes=2).returns == by_hand(model, "Pendulum-v1", 2)


def test_a_model_gets_the_normalisation_that_it_trains_with():
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env("Pendulum-v1"))
    env.obs_rms.mean += 3
    model = PPO("MlpPolicy", env, seed=0)
    expected = by_hand(model, "Pendulum-v1", 1, env.normalize_obs)
    assert rollscope.evaluate(model, "Pendulum-v1", episodes=1).returns == expected


def test_state_is_carried_without_episode_start(toys):
    class Counting:
        def predict(self, observation, state=None, mask=None, deterministic=False):
            return [state or 0], (state or 0) + 0.25

    assert rollscope.evaluate(Counting(), "Counter", episodes=3).returns.tolist() == [1, 2.25, 3.75]
    assert rollscope.evaluate(lambda state: [state[1] / 4], "Counter", episodes=3).returns[2] == 3.75


@pytest.mark.parametrize("stochastic", [False, True])
def test_an_agent_that_takes_tensors_is_told_when_an_episode_starts(toys, stochastic):
    calls = []

    class Agent:
        @torch.no_grad()
        def act(self, obs, t0=False, eval_mode=False, task=None):
            calls.append((int(obs.to("cpu")[1]), t0, eval_mode))
            return torch.zeros(1)

    rollscope.evaluate(Agent(), "Counter", episodes=2, stochastic=stochastic)
    assert calls == [(step, step == 0, not stochastic) for step in (0, 0, 1)]


def test_a_module_is_evaluated_as_it_is_now(toys):
    network = torch.nn.Linear(2, 1)
    for bias in (0.0, 0.5):
        network.load_state_dict({"weight": torch.zeros(1, 2), "bias": torch.tensor([bias])})
        assert rollscope.evaluate(network, "Counter", episodes=1).returns[0] == 1 + bias


def test_global_draws_repeat_and_leave_training_s_own_alone(toys):
    def draws():
        return random.random(), np.random.random(), torch.rand(()).item()  # noqa: NPY002

    def seed(value):
        random.seed(value), np.random.seed(value), torch.manual_seed(value)  # noqa: NPY002

    returns = []
    for value in (1, 2):
        seed(value)
        returns.append(rollscope.evaluate(lambda _: [sum(draws())], "Counter", episodes=6).returns.tolist())
        after = draws()
        seed(value)
        assert after == draws()
    assert returns[0] == returns[1] and returns[0][0] != returns[0][5]


def test_an_environment_as_an_id_an_instance_or_a_function():
    path, instance = EXAMPLES / "cartpole-weak", gym.make("CartPole-v1")
    instance.close = lambda: pytest.fail("it is the caller's to close")
    expected = rollscope.evaluate(path, episodes=4, workers=1).returns.tolist()
    for env in (instance, lambda: gym.make("CartPole-v1")):
        assert rollscope.evaluate(path, env, episodes=4).returns.tolist() == expected


def test_a_live_policy_s_video_is_drawn_by_a_worker():
    result = rollscope.evaluate(lambda _: np.zeros(1), "InvertedPendulum-v5", episodes=1, horizon=2)
    assert result.video(0).stat().st_size > 1000


def test_a_policy_that_raises_is_reported_with_its_own_error(toys):
    result = rollscope.evaluate(lambda observation: observation.missing, "Counter", episodes=2)
    assert result.summary.errors == 2 and "'numpy.ndarray' object has no attribute 'missing'" in repr(result)


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (3, "CartPole-v1", "not a policy"),
        (abs, None, "names no environment"),
        (abs, 3, "not an environment"),
        (abs, lambda: gym.make("Nothing-v0"), "could not be built"),
        (abs, gym.make_vec("CartPole-v1"), "single environment"),
    ],
)
def test_bad_input(policy, env, message):
    with pytest.raises(rollscope.BadInput, match=message):
        rollscope.evaluate(policy, env)


def test_a_number_is_no_success_rule():
    with pytest.raises(rollscope.BadInput, match="return:X"):
        rollscope.evaluate(abs, "CartPole-v1", success=475)


def test_threads_do_not_mix_up_their_policies_or_environments():
    policies = [lambda o: int(o[2] + 0.5 * o[3] > 0), lambda o: 0] * 2

    def returns(policy):
        return rollscope.evaluate(policy, "CartPole-v1", episodes=3).returns.tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(returns, policies)) == list(map(returns, policies))
    assert live_checkpoint(policies[0]) != live_checkpoint(policies[1])
