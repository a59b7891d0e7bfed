"""A run that must stop after a while keeps what it played, and can be finished in turns."""

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.errors import RunFailed
from rollscope.jobs.planning import Request
from rollscope.rollout.loop import play
from tests.driving import build
from tests.working import EXAMPLES, bits, played, start

pytest_plugins = ["tests.working"]


@pytest.mark.parametrize(
    ("path", "env", "options"),
    [
        (EXAMPLES / "cartpole-weak", None, {"stochastic": True}),
        (EXAMPLES / "gp-pendulum", None, {"horizon": 20}),
        ("baseline:random", "Hopper-v5", {}),
    ],
)
def test_turns_without_any_time_give_the_episodes_of_one_run(inline, path, env, options):
    whole = played(inline, path, env, episodes=12, **options).run
    run = start(inline, load([path]), Request(env, episodes=12, **options))
    for turn in range(1, 12):
        with pytest.raises(RunFailed, match=r"limit of 0 s per run\.$"):
            inline.jobs.play(run.id, seconds=0)
        assert inline.results.get(run.id).seeds.tolist() == list(range(turn))
        inline.jobs.extend(run.id)
    inline.jobs.play(run.id, seconds=0)
    assert inline.results.get(run.id).run.status == "done" and bits(inline, run) == bits(inline, whole)


def test_as_many_episodes_are_finished_as_the_time_paid_for(monkeypatch, tmp_path):
    """Half way through the horizon, that is half of them. The clock here counts steps."""
    clock = iter(range(10**6))
    monkeypatch.setattr("rollscope.rollout.loop.time", type("Time", (), {"monotonic": lambda: next(clock)}))
    spec = EnvSpec("Pendulum-v1")
    envs, policy = [catalogue.make(spec) for _ in range(20)], build(load(["baseline:zero"]), spec, tmp_path)
    episodes = play(envs, policy, 0, horizon=200, seconds=99.5)
    assert [(one.seed, one.length) for one in episodes] == [(seed, 200) for seed in range(10)]


def test_an_episode_that_outlasts_every_limit_is_stopped_with_the_way_out(inline, monkeypatch):
    monkeypatch.setattr("rollscope.jobs.runner._GRACE_S", 0)
    run = start(inline, load(["baseline:zero"]), Request("Pendulum-v1", episodes=2))
    with pytest.raises(RunFailed, match="shorter horizon"):
        inline.jobs.play(run.id, seconds=0)


def test_every_episode_that_is_counted_is_stored(inline):
    run, counts = start(inline, load(["baseline:zero"]), Request("Pendulum-v1", episodes=60)), []

    def interrupt(stored, progress, activity):
        counts.append(stored)
        if stored:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        inline.jobs.play(run.id, interrupt)
    assert inline.results.get(run.id).summary.played == max(counts) == 25
