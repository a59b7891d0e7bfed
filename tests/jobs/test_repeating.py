import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from tests.working import EXAMPLES, bits, played, start, wait_until

pytest_plugins = ["tests.working"]
POLICIES = [
    {"path": EXAMPLES / "gp-pendulum", "env": None, "horizon": 30},
    {"path": EXAMPLES / "cartpole-weak", "env": None, "horizon": 30, "stochastic": True},
    {"path": "baseline:random", "env": "BipedalWalker-v3", "horizon": 10},
]


@pytest.mark.parametrize("settings", POLICIES, ids=["gp", "sampled", "box2d"])
def test_workers_length_and_extension_change_no_bit(workspace, settings, monkeypatch):
    whole = bits(workspace, played(workspace, episodes=60, **settings).run)
    assert len({episode[1] for episode in whole}) > 50

    monkeypatch.setattr(workspace.executors.playing, "workers", 1)
    short = played(workspace, episodes=7, **settings).run
    assert bits(workspace, short) == whole[:7]
    workspace.jobs.extend(short.id, 60)
    workspace.jobs.play(short.id)
    assert bits(workspace, short) == whole


def test_sampled_actions_differ_from_the_likeliest(inline):
    settings = {"path": EXAMPLES / "cartpole-weak", "env": None, "episodes": 5}
    assert bits(inline, played(inline, **settings).run) != bits(
        inline, played(inline, stochastic=True, **settings).run
    )


def test_a_cancelled_run_keeps_whole_shards_and_can_be_finished(workspace, tmp_path):
    go = tmp_path / "go"
    request = Request("Counter", {"wait_for": str(go), "at": 30}, episodes=60)
    workspace.start_queue()
    run = start(workspace, load(["baseline:random"]), request)
    wait_until(lambda: workspace.results.get(run.id).summary.played)
    workspace.jobs.cancel([run.id])
    wait_until(lambda: workspace.store.runs.get(run.id).status == "cancelled")
    cut = workspace.results.get(run.id)
    assert cut.seeds.tolist() == list(range(25)) and "after 25 of 60" in cut.warnings[0].message

    go.touch()
    workspace.extend([run.id])
    wait_until(lambda: workspace.store.runs.get(run.id).status == "done")
    undisturbed = start(workspace, load(["baseline:random"]), request)
    wait_until(lambda: workspace.store.runs.get(undisturbed.id).status == "done")
    assert bits(workspace, run) == bits(workspace, undisturbed) and not workspace.results.get(run.id).warnings


def test_an_environment_on_the_global_generator_repeats_and_varies(inline, toys):
    class Careless(toys.Counter):
        def step(self, action):
            return super().step([np.random.random()])  # noqa: NPY002

    rollscope.register_env("Careless", lambda: Careless(steps=1))
    first, second = (played(inline, env="Careless", episodes=50).returns for _ in range(2))
    assert first.tolist() == second.tolist() and len(set(first)) == 50


def test_an_environment_that_fails_to_close_keeps_its_episodes(inline):
    class Stuck(gym.Wrapper):
        def close(self):
            raise OSError("the window is gone")

    rollscope.register_env("Stuck", lambda: Stuck(gym.make("CartPole-v1")))
    assert played(inline, env="Stuck", episodes=2).complete


@pytest.mark.parametrize("value", [object(), float("inf"), (0.7, float("nan"))])
def test_an_argument_that_the_store_would_change_is_refused(inline, value):
    with pytest.raises(rollscope.BadInput, match="cannot be stored"):
        played(inline, env="Pendulum-v1", env_args={"g": value})
