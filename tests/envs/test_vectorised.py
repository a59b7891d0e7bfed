"""Episodes played together equal those of Gymnasium's own `step`, bit for bit."""

import mujoco
import numpy as np
import pytest

import rollscope
from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec, Step
from rollscope.envs.vectorised import choosing
from rollscope.envs.vectorised.choosing import VECTORISERS, vectoriser_for
from rollscope.rollout.loop import play
from rollscope.store.folder import Store
from tests import driving


class Restless:
    """Random actions, some beyond the bounds. It keeps all that the loop shows it."""

    def __init__(self, space, spoil=lambda step, actions: actions):
        self.space, self.spoil = space, spoil

    def start(self, streams):
        self.seen = []
        return streams

    def act(self, observations, previous_actions, previous_rewards, streams):
        self.seen.append(observations.tobytes() + previous_rewards.tobytes())
        shape = self.space.shape
        actions = streams.normal(*shape) if shape else (streams.uniform(1)[:, 0] > 0.5).astype(int)
        return self.spoil(len(self.seen), actions), streams


def facts(episode):
    arrays = (episode.actions, episode.rewards, episode.flags)
    return {
        **vars(episode),
        **{
            name: None if array is None else (array.dtype, array.shape, array.tobytes())
            for name, array in zip(("actions", "rewards", "flags"), arrays, strict=True)
        },
    }


def make(env_id, count):
    return [catalogue.make(EnvSpec(env_id)) for _ in range(count)]


def both_ways(env_id, policy, count, horizon):
    envs = make(env_id, count)
    together = play(envs, policy, 7, horizon=horizon, width=count + 2, vectorise=VECTORISERS[env_id])
    alone = play(envs, policy, 7, horizon=horizon, width=count + 2)
    assert list(map(facts, together)) == list(map(facts, alone))
    assert not any(episode.error for episode in alone)
    return alone


@pytest.mark.parametrize("env_id", VECTORISERS)
def test_random_play_is_gymnasiums(env_id):
    envs = make(env_id, 4 if "Door" in env_id else 12)
    policy = Restless(envs[0].action_space)
    alone, seen = play(envs, policy, 3, horizon=120, width=14), policy.seen
    together = play(envs, policy, 3, horizon=120, width=14, vectorise=VECTORISERS[env_id])
    assert list(map(facts, together)) == list(map(facts, alone))
    assert policy.seen == seen
    assert not any(episode.error for episode in alone)
    if env_id.startswith(("CartPole", "Hopper", "Walker2d")):
        assert len({episode.length for episode in alone if episode.terminated}) > 3


@pytest.mark.parametrize(
    ("path", "env_id", "count", "least_return"),
    [
        ("sb3/ppo-CartPole-v1", "CartPole-v1", 25, 500),
        ("sb3/sac-HalfCheetah-v3", "HalfCheetah-v4", 4, 9000),
        ("sb3/trpo-Hopper-v3", "Hopper-v4", 4, 3000),
        ("dapg/door-v0.pickle", "AdroitHandDoor-v1", 4, 2000),
    ],
)
def test_whole_episodes_of_trained_policies_are_gymnasiums(
    fixtures, cache, path, env_id, count, least_return
):
    policy = driving.build(load([fixtures / path]), EnvSpec(env_id), cache)
    episodes = both_ways(env_id, policy, count, catalogue.match(env_id).task.horizon)
    assert max(episode.total_reward for episode in episodes) >= least_return


def test_a_cart_that_leaves_the_track_ends_as_in_gymnasium():
    class Drifting:
        def start(self, streams):
            return None

        def act(self, observations, previous_actions, previous_rewards, state):
            lean = np.resize([0.05, -0.05], len(observations))
            return (observations[:, 2] + 0.3 * observations[:, 3] > lean).astype(int), state

    episodes = both_ways("CartPole-v1", Drifting(), 4, 500)
    assert all(episode.terminated and episode.length > 80 for episode in episodes)


@pytest.mark.parametrize(
    ("env_id", "value", "message"),
    [
        ("CartPole-v1", 2, "failed at step 3"),
        ("CartPole-v1", -1, "failed at step 3"),
        ("HalfCheetah-v5", np.nan, "non-finite action at step 3"),
        ("HalfCheetah-v5", 1e30, "non-finite reward at step 3"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_bad_action_costs_its_own_episode_alone(env_id, value, message, monkeypatch, tmp_path):
    def spoil(step, actions):
        if step == 3:
            actions[1] = value
        return actions

    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to a file
    envs = make(env_id, 4)
    policy = Restless(envs[0].action_space, spoil)
    alone = play(envs, policy, 0, horizon=6)
    together = play(envs, policy, 0, horizon=6, vectorise=VECTORISERS[env_id])
    assert [facts(one) | {"error": None} for one in together] == [
        facts(one) | {"error": None} for one in alone
    ]
    for episodes in (alone, together):
        assert [message in (one.error or "") for one in episodes] == [False, True, False, False]


def test_a_simulator_error_costs_its_own_episode_alone(monkeypatch):
    envs, step = make("Swimmer-v5", 4), mujoco.mj_step

    def fragile(model, data, nstep):
        if data is envs[2].data:
            raise mujoco.FatalError("out of memory")
        step(model, data, nstep)

    monkeypatch.setattr(mujoco, "mj_step", fragile)
    policy = Restless(envs[0].action_space)
    together = play(envs, policy, 0, horizon=5, vectorise=VECTORISERS["Swimmer-v5"])
    assert list(map(facts, together)) == list(map(facts, play(envs, policy, 0, horizon=5)))
    assert [episode.length for episode in together] == [5, 5, 0, 5]


def test_only_stock_tasks_of_checked_releases_step_together(monkeypatch):
    monkeypatch.setattr(choosing, "is_checked", lambda simulator: simulator != "gymnasium-robotics")
    assert vectoriser_for(EnvSpec("CartPole-v1"), 25) is VECTORISERS["CartPole-v1"]
    assert vectoriser_for(EnvSpec("CartPole-v1", {"sutton_barto_reward": True}), 25) is None
    assert vectoriser_for(EnvSpec("CartPole-v1", preprocessing=(Step("time_feature"),)), 25) is None
    assert vectoriser_for(EnvSpec("AdroitHandDoor-v1"), 25) is None


def test_a_stored_run_is_gymnasiums(data_dir):
    """Through the workers, with a last shard that is not full."""
    run = rollscope.evaluate("baseline:random", "Hopper-v5", episodes=30, workers=1)
    env, store = catalogue.make(EnvSpec("Hopper-v5")), Store(data_dir)
    for seed in range(30):
        episode = store.episodes.get(run.id, seed)
        env.reset(seed=seed)
        steps = [env.step(action) for action in episode.actions]
        assert episode.rewards.tolist() == [step[1] for step in steps]
        assert [step[2] for step in steps] == [False] * (episode.length - 1) + [True]
