"""What the Results tab shows of a run's failures, and what can be done with them."""

import re

import pytest

from rollscope_dashboard.tabs import compare, results
from tests.dashboard.using import User, figure
from tests.working import played, toy_file

pytest_plugins = ["tests.working"]


@pytest.fixture
def user(inline, planted):
    return User(inline)


def seeds_in(table):
    return [int(seed) for seed in re.findall(r'data-row data-scroll="episode">(\d+)<', table)]


def test_the_table_is_sorted_and_filtered_by_facts(user, planted):
    id = played(user.workspace, env="Planted", episodes=100).run.id
    starts = {seed: planted.start_of(seed) for seed in range(100)}
    page = user.see(results, id=id, where="start.obs[9] > 0.5, info.cost>0", sort="-start.obs[9]")
    fitting = [seed for seed, start in starts.items() if start[9] > 0.5 and start[3] < 0.3]
    assert seeds_in(page["table"]) == sorted(fitting, key=lambda seed: -starts[seed][9])[:10]
    assert "Did you mean info.cost" in user.see(results, id=id, where="info.cots>0")["table"]
    assert len({seed % 2 for seed in seeds_in(user.see(results, id=id, kind=1)["table"])}) == 1
    assert "Mean total cost" in page["headline"] and "observation 3 starts below" in page["failures"]
    *_, rate, _, failures = figure(page["maps"], 'Failure where [^"]*')["data"]
    assert (rate["y"][0], rate["y"][-1]) == (1, 0)
    assert failures["customdata"] == [seed for seed, start in starts.items() if start[3] < 0.3]


def test_an_episode_s_info_is_plotted(user, planted):
    id = played(user.workspace, env="Planted", episodes=9).run.id
    seed = next(seed for seed in range(9) if planted.fails("low", seed))
    drawn = figure(user.do(results, "traces", run=id, seed=seed)["html"], "drift")["data"][0]
    assert (drawn["x"], drawn["y"]) == ([1, 2, 3, 4, 5, 6], [step * (-1) ** seed for step in range(1, 7)])


def test_hunting_and_playing_the_failures_with_another_checkpoint(user, tmp_path):
    weak = played(user.workspace, env="Planted", episodes=100).run
    strong = played(user.workspace, toy_file(tmp_path / "strong.toy", 1), "Planted", episodes=100).run
    assert "Under which starts" in user.see(compare, ids=f"{weak.id},{strong.id}")["starts"]
    assert not user.do(results, "hunt", id=weak.id, episodes="10")["problems"]
    page = user.see(results, id=weak.id)
    assert "The hunt played 10 fresh seeds" in page["hunt"]
    hunt = user.see(results, id=user.workspace.explainer.hunt_of(weak).run.id)
    assert "Failures found" in hunt["headline"] and "Success rate" not in "".join(hunt.values())
    count = re.search(r"Play the (\d+) failing seeds", page["hunt"])[1]
    id = user.do(results, "regression", id=weak.id, checkpoint=strong.checkpoint)["go"].rpartition("=")[2]
    headline = user.see(results, id=id)["headline"]
    assert f"{count} of {count}" in headline and "Pass." in headline and "95%" not in headline


def test_an_old_run_offers_its_replay_and_a_rule_on_a_fact_needs_none(user):
    ids = [played(user.workspace, env="Planted", episodes=20).run.id for _ in range(2)]
    user.workspace.store.database.change("DELETE FROM facts")
    assert "Replay it for its facts" in user.see(results, id=ids[0])["failures"]
    user.do(results, "gather", id=ids[0])
    user.do(results, "rule", id=ids[1], rule="fact", threshold="info.cost<99")
    assert not any("Replay it" in user.see(results, id=id)["failures"] for id in ids)
    assert user.workspace.results.get(ids[1]).summary.success_rate == 1
