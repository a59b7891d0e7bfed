"""An episode's facts are those that a plain loop over its environment sees."""

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.envs import catalogue
from rollscope.envs.facts.naming import names_for
from rollscope.envs.spec import EnvSpec, Step
from rollscope.errors import BadInput
from rollscope.policies.baselines import BaselinePolicy
from rollscope.rollout.loop import play
from tests.working import played

pytest_plugins = ["tests.working"]


def facts_of(envs, horizon, names=None):
    policy = BaselinePolicy(envs[0].action_space, random=True)
    episodes = play(envs, policy, 3, horizon=horizon, names=names)
    assert not any(one.error for one in episodes)
    return [(one, one.facts.as_dict()) for one in episodes]


def test_a_walker_s_facts_are_gymnasium_s(inline):
    result, env = played(inline, "baseline:random", "Hopper-v5", episodes=5), gym.make("Hopper-v5")
    for row, seed in enumerate(result.seeds.tolist()):
        first = env.reset(seed=seed)[0]
        steps = [env.step(action) for action in inline.results.episode(result.run.id, seed).actions]
        heights = [first[0], *(step[0][0] for step in steps)]
        expected = {
            "start.torso_height": heights[0],
            "end.torso_height": heights[-1],
            "min.torso_height": min(heights),
            "max.torso_height": max(heights),
            "info.reward_ctrl": sum(float(step[4]["reward_ctrl"]) for step in steps),
            "end.x_position": steps[-1][4]["x_position"],
            "max.x_velocity": max(step[4]["x_velocity"] for step in steps),
        }
        assert {key: result.facts[key][row] for key in expected} == expected


def test_names_hold_beneath_the_preprocessing():
    def gathered(*steps):
        envs = [catalogue.make(EnvSpec("Pendulum-v1", preprocessing=steps)) for _ in range(2)]
        names = names_for(catalogue.match("Pendulum-v1").task, envs[0])
        return [facts for _, facts in facts_of(envs, 150, names)]

    plain = gathered()
    assert "max.pole_angular_velocity" in plain[0]
    assert gathered(Step("time_feature"), Step("history", {"horizon": 3})) == plain


class Untidy(gym.Env):
    """Seed s lasts 50 s steps. It changes its dictionary and its arrays in place."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(
        camera=gym.spaces.Box(0, 255, (40, 40), np.uint8),
        level=gym.spaces.Discrete(9),
        place=gym.spaces.Box(-np.inf, np.inf, (2,), np.float64),
    )

    def reset(self, *, seed=None, options=None):
        self.last, self.place, self.info = 50 * seed, np.zeros(2), {}
        return self.observe(), {"goal": [1, seed], "name": "text", "Wind Speed": np.float32(0.5)}

    def step(self, action):
        self.place += 1, -2
        step = int(self.place[0])
        self.info.update(place=self.place, terms={"speed": 0.5, "note": "x"}, broken=np.nan, success=False)
        self.info.update(picture=np.zeros((9, 9)), episode={"t": 1.0}, crashed=step == 140)
        return (
            self.observe(),
            0,
            step == self.last,
            False,
            self.info | {"late": 7} if step == 160 else self.info,
        )

    def observe(self):
        return {"camera": np.zeros((40, 40), np.uint8), "level": 4, "place": self.place}


def test_whatever_an_environment_puts_in_its_info():
    (_, short), (_, long) = facts_of([Untidy(), Untidy()], 1000)
    assert {key: value for key, value in short.items() if key.startswith("start.")} == {
        **{"start.obs[0]": 4, "start.obs[1]": 0, "start.obs[2]": 0},
        **{"start.goal[0]": 1, "start.goal[1]": 3, "start.wind_speed": 0.5},
    }
    assert {key: value for key, value in long.items() if key.startswith("info.")} == {
        **{"info.place[0]": 200 * 201 / 2, "info.place[1]": -200 * 201, "info.terms.speed": 100},
        **{"info.crashed": 1, "info.late": 7, "info.broken": 0},
    }
    assert (short["end.obs[1]"], short["min.obs[2]"], short["max.place[0]"]) == (150, -300, 150)
    assert (long["max.crashed"], long["end.crashed"], long["end.late"]) == (1, 0, 7)
    assert "end.late" not in short and "end.broken" not in long


def test_a_plugin_adds_facts_to_a_catalogued_task(inline):
    rollscope.register_facts("CartPole-v1", lambda env: {"tip": env.state[0] + np.sin(env.state[2])})
    facts = played(inline, env="CartPole-v1", episodes=6).facts
    for part in ("start", "end"):
        expected = facts[f"{part}.cart_position"] + np.sin(facts[f"{part}.pole_angle"])
        assert facts[f"{part}.tip"] == pytest.approx(expected, abs=1e-6)


def test_a_plugin_names_observations_and_is_told_of_its_mistakes(inline):
    rollscope.register_facts("Counter", observations=["Its seed", "steps"])
    assert played(inline, episodes=3, seed=7).facts["end.steps"].tolist() == [3, 4, 5]
    rollscope.register_facts("Counter", lambda env: env.nothing)
    with pytest.raises(BadInput, match=r"facts of Counter could not be read\. AttributeError"):
        played(inline, episodes=1)
    with pytest.raises(BadInput, match="Give a list of texts"):
        rollscope.register_facts("Counter", observations="seed")
