"""Explanations of runs whose failures have known causes."""

import csv
import json

import numpy as np
import pytest

import rollscope
from rollscope.analysis.comparison import compare
from rollscope.analysis.json_output import comparison_document, explanation_document, run_document
from rollscope.errors import BadInput
from rollscope.stats.conditions import unseen_half
from rollscope.workspace import Workspace, export, import_runs
from tests.compatibility.released import JUDGED, unpack_store
from tests.working import played, toy_file

pytest_plugins = ["tests.working"]
pytestmark = pytest.mark.usefixtures("planted")


def run(workspace, cause="low", shows="flag", episodes=400, path="baseline:zero", **request):
    arguments = {"cause": cause, "shows": shows}
    return played(workspace, path, "Planted", env_args=arguments, episodes=episodes, **request)


def explained(workspace, *arguments, **request):
    return explanation_document(workspace.explainer.explain(run(workspace, *arguments, **request)), None)


def test_a_condition_is_counted_on_episodes_that_the_search_did_not_see(inline, planted):
    document = explained(inline, "corner")
    failed = np.array([planted.fails("corner", seed) for seed in range(400)])
    assert (document["played"], document["failures"], document["hunt"]) == (400, failed.sum(), None)
    (condition,) = document["conditions"]
    low, high = sorted(condition["terms"], key=lambda term: term["fact"])
    assert low == {"fact": "start.obs[3]", "low": None, "high": pytest.approx(0.5, abs=0.04)}
    assert high == {"fact": "start.obs[7]", "low": pytest.approx(0.5, abs=0.04), "high": None}
    starts, unseen = np.array([planted.start_of(seed) for seed in range(400)]), unseen_half(failed)
    holds = (starts[:, 3] < low["high"]) & (starts[:, 7] >= high["low"])
    for side, members in (("inside", unseen & holds), ("outside", unseen & ~holds)):
        assert condition[side] == {"episodes": members.sum(), "failures": failed[members].sum()}
    assert "of episodes where observation" in document["text"]


def test_kinds_part_the_failures_by_what_happened(inline, planted):
    kinds = {
        kind["text"].rpartition(" at ")[0] + kind["text"][-5:]: kind for kind in explained(inline)["kinds"]
    }
    failing = [seed for seed in range(400) if planted.fails("low", seed)]
    assert sorted(kind["seeds"] for kind in kinds.values()) == sorted(
        [seed for seed in failing if seed % 2 == odd] for odd in (0, 1)
    )
    assert kinds["ended with the drift less"]["seeds"][0] % 2 and "ended with the drift more" in kinds
    for kind in kinds.values():
        assert kind["example_seed"] in kind["seeds"] and kind["similar_success_seed"] not in failing


@pytest.mark.parametrize(
    ("cause", "episodes", "finding", "text", "offers_more"),
    [
        ("coin", 400, "independent", "Failure does not depend on the start", False),
        ("coin", 12, "few-failures", "too few failures", True),
        ("never", 30, "no-failures", "no failure in 30 episodes", True),
    ],
)
def test_without_a_condition_it_says_why(inline, cause, episodes, finding, text, offers_more):
    document = explained(inline, cause, episodes=episodes)
    assert (document["conditions"], document["finding"]) == ([], finding) and text in document["text"]
    assert ((document["episodes_wanted"] or 0) > episodes) == offers_more


@pytest.mark.parametrize(
    ("shows", "text"), [("ending", "an early ending"), ("return", "a clearly low return")]
)
def test_without_a_rule_it_says_what_it_takes_for_failure(inline, planted, shows, text):
    document = explained(inline, "low", shows, 120)
    assert document["failing_seeds"] == [seed for seed in range(120) if planted.fails("low", seed)]
    assert document["rule_assumed"] and f"no success rule, so a failure here is {text}" in document["text"]
    assert [term["fact"] for term in document["conditions"][0]["terms"]] == ["start.obs[3]"]
    assert explained(inline, "never", shows, 60)["failures"] == 0


def test_a_success_rule_can_be_a_threshold_on_a_fact(inline, planted):
    result = run(inline, shows="nothing", episodes=40, success=" Info.Cost ≤ 5")
    assert result.successes.tolist() == [not planted.fails("low", seed) for seed in range(40)]
    assert (str(result.rule), result.rule.meaning) == (
        "info.cost<=5",
        "success if the total cost is at most 5",
    )
    with pytest.raises(BadInput, match=r"no fact end\.drfit\. Did you mean end\.drift"):
        inline.results.rejudge([result.run.id], "end.drfit>0")
    mistyped = run(inline, episodes=3, success="info.cots<1")
    assert mistyped.summary.success_rate is None and [one.code for one in mistyped.warnings] == [
        "no-such-fact"
    ]


def test_facts_are_in_the_exports_and_come_back_from_a_zip(inline, planted, tmp_path):
    result = run(inline, episodes=30)
    costs = [12.0 * planted.fails("low", seed) for seed in range(30)]
    for suffix in ("csv", "json", "zip"):
        export([(inline, result.run)], tmp_path / f"run.{suffix}")
    rows = list(csv.DictReader((tmp_path / "run.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["info.cost"]) for row in rows] == costs
    document = json.loads((tmp_path / "run.json").read_text())
    assert [row["facts"]["info.cost"] for row in document["episodes"]] == costs
    margin = 2.0452 * np.std(costs, ddof=1) / 30**0.5
    assert document["facts"]["info.cost"]["ci"] == pytest.approx(
        np.mean(costs) + np.array([-margin, margin]), 1e-4
    )
    with Workspace(tmp_path / "other", inline=True) as other:
        (copy,) = import_runs(other, tmp_path / "run.zip").runs
        assert run_document(other.results.get(copy))["episodes"] == document["episodes"]


def test_a_released_run_gets_its_facts_by_replay(data_dir, toys):
    unpack_store(data_dir)
    with Workspace(inline=True) as workspace:
        old = workspace.results.get(JUDGED)
        assert workspace.explainer.explain(old).finding == "no-facts"
        assert workspace.explainer.try_gathering(old.run) == []
        replayed = workspace.results.get(JUDGED)
        assert workspace.explainer.explain(replayed).finding == "few-failures"
        assert replayed.returns.tolist() == old.returns.tolist()
    first = [np.random.default_rng(seed).uniform(-0.05, 0.05, 4)[2] for seed in range(5)]
    assert replayed.facts["start.pole_angle"] == pytest.approx(first, abs=1e-8)
    assert (np.abs(replayed.facts["end.pole_angle"]) > np.radians(12)).all()


def test_a_replay_that_differs_gives_no_facts(inline, tmp_path):
    (tmp_path / "bonus").write_text("1")
    result = played(inline, episodes=3, env_args={"bonus_from": str(tmp_path / "bonus")})
    inline.store.database.change("DELETE FROM facts")
    (tmp_path / "bonus").write_text("2")
    (notice,) = inline.explainer.try_gathering(result.run)
    assert "replay of seed 0 differs" in notice.message and not inline.results.get(result.run).facts


def test_a_comparison_says_under_which_starts_one_is_better(inline, planted, tmp_path):
    weak, strong = run(inline, episodes=200), run(inline, episodes=200, path=toy_file(tmp_path / "a.toy", 1))
    (pair,) = comparison_document(compare([weak, strong]))["pairs"]
    (condition,) = pair["conditions"]
    assert condition["better"] == strong.run.id and condition["inside"]["losses"] == 0
    assert condition["terms"] == [{"fact": "start.obs[3]", "low": None, "high": pytest.approx(0.3, abs=0.04)}]
    share = np.mean([planted.fails("low", seed) for seed in range(200)])
    assert pair["facts"]["info.cost"]["difference"] == pytest.approx(12 * share)
    by_chance = run(inline, "coin", episodes=200), run(inline, "coin", episodes=200, path=tmp_path / "a.toy")
    assert comparison_document(compare(by_chance))["pairs"][0]["conditions"] == []


def test_python_explains_and_hunts_with_a_live_policy(planted):
    result = rollscope.evaluate(lambda observation: [0], planted.Planted, episodes=80, horizon=9)
    found = rollscope.explain(result, hunt=20)
    assert "observation 3 starts below" in repr(found) and len(found.hunt["failing_seeds"]) >= 17
    assert rollscope.explain(result, hunt=30).hunt["played"] == 30
    again = rollscope.evaluate(lambda observation: [0], planted.Planted, seeds=found.failing_seeds, horizon=9)
    assert (again.summary.successes, again.summary.success_ci) == (0, None)
