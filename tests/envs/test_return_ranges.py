from contextlib import closing

import pytest

from rollscope.envs import catalogue
from rollscope.envs.return_ranges import return_range
from rollscope.envs.spec import EnvSpec, Step
from rollscope.stats.intervals import Interval


def total(env_id, horizon, seed, act=None):
    with closing(catalogue.make(EnvSpec(env_id))) as env:
        observation, rewards = env.reset(seed=seed)[0], []
        env.action_space.seed(seed)
        for _ in range(horizon):
            action = act(observation) if act else env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            rewards.append(float(reward))
            if terminated or truncated:
                break
    return sum(rewards)


@pytest.mark.parametrize(
    ("env_id", "end"),
    [
        ("CartPole-v1", "high"),
        ("StatelessCartPole", "high"),
        ("Acrobot-v1", "low"),
        ("MountainCar-v0", "low"),
        ("PointGoal-v0", "low"),
        ("FrozenLake-v1", "low"),
        ("FetchPush-v4", "low"),
        ("door-binary-v0", "low"),
        ("AdroitHandDoorSparse-v1", "low"),
        ("MiniGrid-DoorKey-5x5-v0", "low"),
    ],
)
def test_five_random_steps_end_at_the_cap_or_floor(env_id, end):
    assert total(env_id, 5, 1) == pytest.approx(getattr(return_range(EnvSpec(env_id), 5), end))


def test_other_ends_are_reached_or_nearly():
    def ends(env_id, horizon):
        return return_range(EnvSpec(env_id), horizon)

    assert total("Taxi-v4", 9, 0, lambda seen: 5) == ends("Taxi-v4", 9).low
    car = "MountainCarContinuous-v0"
    assert total(car, 9, 0, lambda seen: [1.0]) == pytest.approx(ends(car, 9).low)
    assert 0.85 < total(car, 999, 0, lambda seen: [1.0 if seen[1] > 0 else -1.0]) / ends(car, 999).high < 1
    assert 0.99 < total("cartpole-balance", 2, 0, lambda seen: [0.0]) / ends("cartpole-balance", 2).high <= 1
    assert {total("Blackjack-v1", 9, seed) for seed in range(20)} >= set(ends("Blackjack-v1", 9))
    with closing(catalogue.make(EnvSpec("Pendulum-v1"))) as env:
        env.reset(seed=0)
        env.unwrapped.state[:] = 3.14159265, 8
        assert env.step([2.0])[1] == pytest.approx(ends("Pendulum-v1", 1).low)


def test_what_may_change_the_rewards_makes_the_range_unknown():
    for spec in (
        EnvSpec("CartPole-v1", {"sutton_barto_reward": True}),
        EnvSpec("CartPole-v1", preprocessing=(Step("frame_skip", {"skip": 2}),)),
        EnvSpec("CartPole-v1", preprocessing=(Step("mine.Bonus"),)),
        EnvSpec("CartPole-v1", fingerprint="abc"),
        EnvSpec("FetchReach-v4", {"reward_type": "dense"}),
        EnvSpec("FetchReachDense-v4"),
        EnvSpec("HalfCheetah-v5"),
        EnvSpec("NoSuchTask-v0"),
    ):
        assert return_range(spec, 50) is None
    assert return_range(EnvSpec("FrozenLake-v1", {"is_slippery": False}), 50) == Interval(0, 1)
    assert return_range(EnvSpec("CartPole-v1", perturbations={"mass": 2}), 50) == Interval(1, 50)
    assert return_range(EnvSpec("Pendulum-v1", perturbations={"push": 2}), 50) == Interval(-float("inf"), 0)
