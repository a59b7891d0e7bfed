"""A stress test on the page."""

import re
from urllib.parse import parse_qs

import pytest

from rollscope_dashboard.tabs import compare, evaluate, results
from tests.dashboard.using import User, figure
from tests.working import played, toy_file

pytest_plugins = ["tests.working"]
TASK = {"env_args": {"steps": 20}, "episodes": 30, "success": "return:33"}


@pytest.fixture
def user(inline):
    return User(inline)


def place_of(reply):
    assert not reply["problems"], reply
    return {key: value for key, (value,) in parse_qs(reply["go"][1:]).items() if key != "tab"}


def test_a_run_is_stressed_watched_and_laid_over_another(user, tmp_path):
    run = played(user.workspace, toy_file(tmp_path / "full.toy", 1), **TASK).run
    other = played(user.workspace, toy_file(tmp_path / "less.toy", 0.75), **TASK).run
    assert 'data-action="stress"' in user.see(results, id=run.id)["heading"]
    place = place_of(user.do(results, "stress", id=run.id, perturb="action-delay arg:steps=10,30"))
    page = user.see(results, **place)
    assert "7 steps of action delay" in page["verdict"] and "seeds 0–24" in page["verdict"]
    assert [
        one["text"] for one in figure(page["picture"], "What breaks it first")["layout"]["annotations"]
    ] == ["breaks at 8 steps"]
    band, line, marks = figure(page["curves"], "Action delay")["data"]
    assert line["y"] == [float(level < 8) for level in line["x"]] and 0.8 < band["y"][-1] < 0.9
    assert marks["marker"]["symbol"] == ["x" if level >= 8 else "circle" for level in line["x"]]
    by_return = figure(user.see(results, **place, metric="return")["curves"], "Argument steps")["data"][1]
    assert (by_return["x"], by_return["y"]) == ([10, 30], [20, 60])
    assert "With 8 steps of action delay" in page["episode"]
    level = re.search(r"level=(\w+)", page["levels"])[1]
    assert "With 3 steps of action delay" in user.see(results, **place, level=level)["episode"]
    seed_by_seed = user.see(compare, ids=f"{level},{user.workspace.stresses.get(place['id']).clean.run.id}")
    assert "3 lower" in seed_by_seed["verdict"] and "side by side" in seed_by_seed["episode"]

    both = user.see(
        compare, **place_of(user.do(results, "stress_alike", **place, checkpoint=other.checkpoint))
    )
    assert "full.toy withstands action delay better than less" in both["verdict"]
    assert [one["name"] for one in figure(both["curves"], "Action delay")["data"] if "name" in one] == [
        "full.toy",
        "less.toy",
    ]


def test_the_charts_show_what_is_uncertain_and_which_measure_broke(user, tmp_path):
    run = played(user.workspace, toy_file(tmp_path / "full.toy", 1), **TASK | {"success": "return:1"}).run
    fields = {"id": run.id, "perturb": "action-delay=20 obs-delay=1", "episodes": "2"}
    page = user.see(results, **place_of(user.do(results, "stress", **fields)))
    notes = figure(page["picture"], "What breaks it first")["layout"]["annotations"]
    assert notes[1]["text"] == "probably holds at 1 step"
    marks = figure(page["curves"], "Action delay")["data"][2]
    assert marks["y"] == [1, 1] and marks["marker"]["symbol"] == ["circle", "x-open"]
    assert "add its checkpoint" in page["further"] and "<select" not in page["further"]


def test_a_cancelled_test_is_finished_and_one_without_its_clean_run_is_a_plain_batch(user, tmp_path):
    run = played(user.workspace, toy_file(tmp_path / "full.toy", 1), **TASK).run
    fields = {"id": run.id, "perturb": "action-delay", "episodes": "12"}
    place = place_of(results.TAB.respond(user.site, None, {"action": "stress", "fields": fields}))
    assert "0 of about 6 runs" in user.see(results, **place)["progress"]
    user.do(results, "cancel", **place)
    assert "Finish it" in user.see(results, **place)["heading"]
    user.do(results, "resume_stress", **place)
    page = user.see(results, **place)
    assert "breaks at 8 steps" in page["verdict"] and "Finish it" not in page["heading"]
    user.do(results, "delete", id=user.workspace.stresses.get(place["id"]).clean.run.id)
    assert "task Counter (steps=20) with action-delay=8" in user.see(results, **place)


def test_the_form_perturbs_a_run_and_its_stress_starts_from_the_clean_world(user, tmp_path):
    entry = played(user.workspace, toy_file(tmp_path / "full.toy", 1), episodes=1).run.checkpoint
    form = {
        "pick": entry,
        "episodes": "3",
        "perturb": "action-delay=1 arg:steps=4",
        "baselines": "baseline:zero",
    }
    assert "mass cannot apply" in user.see(evaluate, **form | {"perturb": "mass=2"})["preview"]
    batch = place_of(evaluate.TAB.respond(user.site, None, {"action": "start", "place": form}))["id"]
    user.play()
    own, zero = map(user.workspace.results.get, user.workspace.results.ids(batch))
    assert own.returns.tolist() == [7] * 3 and zero.run.spec.env == own.run.spec.env
    test = user.workspace.stresses.get(
        place_of(user.do(results, "stress", id=own.run.id, perturb="obs-delay=1"))["id"]
    )
    assert test.clean.run.spec.env.label == "Counter"
