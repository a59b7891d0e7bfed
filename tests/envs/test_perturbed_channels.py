"""Noise, delay and random actions, against a plain loop that does them by hand."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rollscope.envs.perturbations import applying
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from tests.envs.perturbing import SEED, differ, make, some_actions, stream, trace

CONTINUOUS = ("Hopper-v5", "AdroitHandDoor-v1", "FetchReach-v4", "cheetah-run", "Pendulum-v1")
DISCRETE = ("CartPole-v1", "LunarLander-v3")
LEVELS = {"obs-noise": 2.0, "action-noise": 0.4, "random-action": 0.5, "action-delay": 2, "obs-delay": 3}
CASES = [(env_id, name) for env_id in (*CONTINUOUS, "LunarLanderContinuous-v3") for name in LEVELS]
CASES += [(env_id, name) for env_id in DISCRETE for name in LEVELS if name != "action-noise"]
CASES += [("Taxi-v4", name) for name in ("random-action", "action-delay", "obs-delay")]
CASES += [("ALE/Pong-v5", name) for name in ("obs-noise", "obs-delay")]

clean = cache(make)


def late(steps, until_then=None):
    past = []

    def delay(value):
        past.append(value)
        return past[-1 - steps] if len(past) > steps else past[0] if until_then is None else until_then

    return delay


def noisy_sight(spread, space):
    keys = list(space) if isinstance(space, spaces.Dict) else [None]
    streams = {key: stream("obs-noise", part) for part, key in enumerate(keys)}

    def noisy(value, key=None):
        if isinstance(value, dict):
            return {key: noisy(part, key) for key, part in value.items()}
        moved = value + spread * streams[key].standard_normal(value.shape)
        return (np.clip(np.rint(moved), 0, 255) if value.dtype == np.uint8 else moved).astype(value.dtype)

    return noisy


def noisy_hand(share, space):
    noise, spread = stream("action-noise"), share * (space.high.astype(float) - space.low) / 2
    return lambda action: np.float32(np.clip(noise.normal(action, spread), space.low, space.high))


def slipping(chance, space):
    coins, choices = stream("random-action"), stream("random-action", 1)

    def slip(action):
        if isinstance(space, spaces.Discrete):
            other = int(choices.random() * space.n)
        else:
            other = np.float32(choices.uniform(space.low, space.high))
        return other if coins.random() < chance else action

    return slip


def by_hand(name, env):
    level, space = LEVELS[name], env.action_space
    return {
        "obs-noise": lambda: {"see": noisy_sight(level, env.observation_space)},
        "obs-delay": lambda: {"see": late(level)},
        "action-noise": lambda: {"act": noisy_hand(level, space)},
        "random-action": lambda: {"act": slipping(level, space)},
        "action-delay": lambda: {"act": late(level, np.zeros(space.shape, np.float32) if space.shape else 0)},
    }[name]()


@pytest.mark.parametrize(("env_id", "name"), CASES)
def test_each_equals_a_plain_loop(env_id, name):
    env = clean(env_id)
    actions = some_actions(env, 14)
    perturbed = applying.perturb(env_id, env, {name: LEVELS[name]})
    trace(perturbed, actions[:5], seed=SEED + 1)  # of which nothing may be left
    played = trace(perturbed, actions)
    np.testing.assert_array_equal(played, trace(env, actions, **by_hand(name, env)))
    assert differ(played, trace(env, actions))


def test_together_they_keep_their_order_and_their_own_draws():
    """600 steps go beyond the numbers that a stream draws ahead."""
    env = clean("Pendulum-v1")
    hand = {name: next(iter(by_hand(name, env).values())) for name in LEVELS}
    actions = some_actions(env, 600)
    expected = trace(
        env,
        actions,
        act=lambda action: hand["action-delay"](hand["action-noise"](hand["random-action"](action))),
        see=lambda observation: hand["obs-delay"](hand["obs-noise"](observation)),
    )
    np.testing.assert_array_equal(trace(make("Pendulum-v1", LEVELS), actions), expected)


class Echo(gym.Env):
    """It keeps the actions that reach it. Its observation and its mask change in place."""

    observation_space = spaces.Dict(
        count=spaces.Box(0, 1e6, (1,)), cell=spaces.Discrete(10**6), action_mask=spaces.Box(0, 1, (2,))
    )

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.got = []
        self.now = {"count": np.zeros(1, np.float32), "cell": 0, "action_mask": np.float32([1, 0])}
        return self.now, {}

    def step(self, action):
        self.got.append(action)
        self.now["count"] += 1
        self.now["cell"] += 1
        self.now["action_mask"][:] = 1 - self.now["action_mask"]
        return self.now, 0.0, False, False, {}


def received(space, levels, actions):
    env = applying.perturb("Echo", Echo(space), levels)
    env.reset(seed=SEED)
    for action in actions:
        env.step(action)
    return env.unwrapped.got


def test_a_random_action_replaces_every_part_at_once_and_is_uniform():
    space = spaces.Tuple(
        [
            spaces.Box(2, 4, (1,)),
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([2, 4]),
            spaces.MultiBinary(1),
        ]
    )
    own = np.float32([2]), 0, np.array([0, 0]), np.int8([0])
    got = received(space, {"random-action": 0.3}, [own] * 2000)
    assert all(map(space.contains, got))
    rows = np.array([np.concatenate(action, axis=None) for action in got])
    replaced = rows[:, 0] != 2
    assert replaced.mean() == pytest.approx(0.3, abs=0.03)
    assert not rows[~replaced, 1:].any()
    assert rows[replaced].mean(axis=0) == pytest.approx([3, 0, 0.5, 1.5, 0.5], abs=0.1)
    assert [len(set(column)) for column in rows.T[1:]] == [3, 2, 4, 2]


def test_until_the_first_action_arrives_zero_is_clipped_to_the_space():
    space = spaces.Dict(
        gas=spaces.Box(np.float32([1, -3]), np.float32([2, 3])), gear=spaces.Discrete(3, start=1)
    )
    got = received(space, {"action-delay": 1}, [{"gas": np.float32([2, 2]), "gear": 3}] * 2)
    assert [(one["gas"].tolist(), one["gear"]) for one in got] == [([1, 0], 1), ([2, 2], 3)]


def test_codes_get_no_noise_and_a_mask_of_actions_stays_true():
    env = applying.perturb("Echo", Echo(spaces.Discrete(2)), {"obs-noise": 0.01, "obs-delay": 2})
    env.reset(seed=SEED)
    for step in range(1, 6):
        seen = env.step(0)[0]
        assert seen["cell"] == max(step - 2, 0)
        assert 0 < abs(seen["count"][0] - seen["cell"]) < 0.05
        assert seen["action_mask"].tolist() == [1 - step % 2, step % 2]


def test_actions_without_bounds_have_no_range_to_draw_from():
    env = Echo(spaces.Box(-np.inf, np.inf, (1,)))
    assert applying.obstacles("Echo", env, list(LEVELS)).keys() == {"action-noise", "random-action"}


@pytest.mark.parametrize(
    ("env_id", "steps", "frames"),
    [
        ("CartPole-v1", [Step("frame_stack", {"n_stack": 2})], lambda rows: rows.reshape(6, 2, 4)),
        ("PongNoFrameskip-v4", [Step("deepmind_atari")], lambda rows: rows.reshape(6, -1, 4).swapaxes(1, 2)),
    ],
)
def test_a_frame_keeps_its_noise_in_the_policys_stack(env_id, steps, frames):
    noisy, plain = (trace(make(env_id, levels, steps), [0] * 5)[:, :-1] for levels in ({"obs-noise": 3}, {}))
    noisy, plain = map(frames, (noisy, plain))
    np.testing.assert_array_equal(noisy[1:, -2], noisy[:-1, -1])
    assert (noisy - plain)[:, -1].std() == pytest.approx(3, rel=0.3)


def test_noise_that_a_picture_would_round_away_is_refused():
    with pytest.raises(BadInput, match=r"obs-noise=0\.05 would be rounded away.*at least 0\.2"):
        applying.perturb("ALE/Pong-v5", clean("ALE/Pong-v5"), {"obs-noise": 0.05})
