"""Hunts, and the sets of seeds that come of them."""

import pytest

from rollscope.analysis.comparison import compare
from rollscope.analysis.experiment import by_task
from rollscope.errors import BadInput
from rollscope.workspace import Workspace, export, import_runs
from tests.working import bits, played, toy_file

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.usefixtures("planted")


def hunted(workspace, run, episodes):
    workspace.play(workspace.explainer.hunt(run, episodes).id)
    return workspace.explainer.hunt_of(run)


def test_a_hunt_finds_rare_failures_and_they_become_a_regression_test(command, planted, tmp_path):
    task = ("--env", "Planted", "--env-arg", "cause=rare")
    before = command("eval", "baseline:zero", *task, "--episodes", 300, "--json").json
    hunt = command("explain", before["run"], "--hunt", 50, "--json").json["hunt"]
    # Chance would find half of one.
    assert hunt["played"] == 50 and len(hunt["failing_seeds"]) >= 10
    assert all(seed >= 300 and planted.fails("rare", seed) for seed in hunt["failing_seeds"])
    summaries = {one["run"]: one["summary"] for one in command("runs", "--json").json["runs"]}
    assert summaries[before["run"]] == before["summary"]
    assert (summaries[hunt["run"]]["success_rate"], summaries[hunt["run"]]["mean_return"]) == (None, None)
    assert command("explain", before["run"], "--json").json["hunt"] is None
    assert "The hunt played 50 fresh seeds" in command("explain", before["run"], "--hunt", 50).out

    assert command("export", before["run"], "--output", tmp_path / "failing.txt").status == 0
    test = (*task, "--seeds", tmp_path / "failing.txt", "--min-success", 1, "--json")
    same, mended = (
        command("eval", policy, *test) for policy in ("baseline:zero", toy_file(tmp_path / "a.toy", 1))
    )
    own = [seed for seed in range(300) if planted.fails("rare", seed)]
    assert [one["seed"] for one in same.json["episodes"]] == own + hunt["failing_seeds"]
    assert (same.status, same.json["summary"]["successes"], mended.status) == (1, 0, 0)
    assert "chosen-seeds" in [one["code"] for one in mended.json["warnings"]]
    assert command("eval", "baseline:zero", *test, "--episodes", 5).status == 2


def test_a_hunt_that_is_cut_short_goes_on_to_the_same_episodes(inline):
    whole, cut = (played(inline, env="Planted", episodes=50).run for _ in range(2))

    def interrupt(stored, progress, activity):
        if stored:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        inline.play(inline.explainer.hunt(cut, 60).id, interrupt)
    assert len(inline.explainer.hunt_of(cut).seeds) == 25
    assert bits(inline, hunted(inline, cut, 60).run) == bits(inline, hunted(inline, whole, 60).run)


def test_a_hunt_follows_its_run(inline, tmp_path):
    result = played(inline, env="Planted", episodes=50)
    hunt = hunted(inline, result.run, 10)
    assert not hunt.successes.any()
    inline.results.rejudge([result.run.id], "return:0")
    assert inline.explainer.hunt_of(result.run).successes.all()
    export([(inline, inline.results.run(result.run.id))], tmp_path / "run.zip")
    with Workspace(tmp_path / "other", inline=True) as other:
        import_runs(other, tmp_path / "run.zip")
        assert bits(other, other.explainer.hunt_of(result.run).run) == bits(inline, hunt.run)
    inline.results.delete(result.run.id)
    assert inline.results.all() == []


def test_chosen_seeds_are_never_ranked_with_a_sample(inline):
    sample = played(inline, env="Planted", episodes=10)
    chosen, alike, other = (played(inline, env="Planted", seeds=seeds) for seeds in ([7, 2], [2, 7], [2, 8]))
    assert bits(inline, chosen.run) == [bits(inline, sample.run)[seed] for seed in (2, 7)]
    assert [len(group) for group in by_task([sample, chosen, alike, other]).values()] == [1, 2, 1]
    assert "not ranked, because their seeds differ" in compare([sample, chosen]).verdict
    for refused, message in (
        (lambda: compare([sample, hunted(inline, sample.run, 3)]), "is a hunt"),
        (lambda: inline.extend([chosen.run.id], 9), "plays a set of seeds"),
        (lambda: inline.explainer.hunt(chosen.run, 3), "played chosen seeds"),
        (lambda: inline.explainer.hunt(sample.run, 10**6), "from 1 to 2,000"),
    ):
        with pytest.raises(BadInput, match=message):
            refused()
