"""Real checkpoints from the page, with nothing typed."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    expect_card,
    expect_playing,
    figure,
    finished,
    press,
    run_from_card,
    shown,
    skip_videos,
)

pytestmark = pytest.mark.slow


def number(text):
    return float(text.split()[0].replace("−", "-").replace(",", ""))


def test_every_zoo_folder(page, fixtures):
    skip_videos(page)
    add(page, fixtures / "sb3")
    expect(shown(page, "[data-section=added]")).to_contain_text("All are ready")
    shown(page, "[data-section=added]").get_by_role("link", name="Choose settings").click()
    page.get_by_label("Episodes", exact=True).fill("5")
    expect(shown(page, ".planned").first).to_contain_text("5 episodes")
    press(page, "Run")
    finished(page)
    for folder in (fixtures / "sb3").iterdir():
        expected = json.loads((folder / "reference.json").read_text())["returns"][:5]
        cell = page.get_by_role("row", name=folder.name).locator("td:nth-last-child(3)")
        assert number(cell.inner_text()) == pytest.approx(np.mean(expected), rel=0.1, abs=0.1), folder.name


@pytest.mark.parametrize(
    "trial",
    [
        "ray2.0-framestack-torch",
        "ray2.9-meanstd",
        "ray-current-rlmodule/cartpole",
    ],
)
def test_an_rllib_zip(page, fixtures, tmp_path, trial):
    folder = fixtures / "rllib" / trial
    add(page, Path(shutil.make_archive(tmp_path / folder.name, "zip", folder)))
    expect_card(page, folder.name)
    run_from_card(page)
    expected = json.loads((folder / "reference.json").read_text())["returns"]["mean"]
    assert number(shown(page, ".tile strong").first.inner_text()) == pytest.approx(expected, rel=0.01)
    expect_playing(shown(page, "video").first)


def test_atari_shows_the_game_or_what_the_policy_sees(page, fixtures):
    add(page, fixtures / "rllib" / "ray1-multiagent-atari")
    expect_card(page, "ray1-multiagent-atari")
    press(page, "Add each policy as its own entry")
    expect_card(page, "ray1-multiagent-atari · policy_first_0")
    shown(page, "article").get_by_role("link", name="Choose settings").click()
    page.get_by_label("Episodes", exact=True).fill("1")
    page.get_by_label("Horizon").fill("300")
    expect(shown(page, ".planned")).to_contain_text("horizon 300")
    press(page, "Run")
    finished(page)
    shown(page, ".episodes tbody tr").click()
    video = shown(page, "[data-section=episode] video")
    expect_playing(video)
    assert video.evaluate("(video) => video.videoWidth / video.videoHeight") == pytest.approx(160 / 210)
    page.get_by_role("link", name="Show what the policy sees").click()
    expect(video).to_have_attribute("src", re.compile("-policy"))
    expect_playing(video)


def test_a_planner_offers_cheaper_ways_with_their_times(page, fixtures):
    add(page, fixtures / "tdmpc2" / "cartpole-balance")
    presets = shown(page, ".presets button")
    expect(presets).to_have_text([re.compile(r"about \d+ (s|min) for 10 episodes")] * 3)
    expect(presets.first).to_have_attribute("aria-pressed", "true")
    presets.last.click()
    expect(presets.last).to_have_attribute("aria-pressed", "true")
    run_from_card(page)
    assert number(shown(page, ".tile strong").first.inner_text()) > 950
    expect_playing(shown(page, "video").first)


def test_a_whole_ml_agents_experiment_and_a_sweep(page, fixtures):
    add(page, fixtures / "mlagents")
    press(page, "Evaluate all")
    finished(page)
    rates = [
        page.get_by_role("row", name=re.compile(f"^ppo_normal_s{seed}")).locator("td").nth(1)
        for seed in range(5)
    ]
    assert [float(rate.inner_text().split("%")[0]) > 90 for rate in rates] == [False, True, False, True, True]
    expect_playing(shown(page, "video").first)

    page.get_by_role("link", name="Compare").click()
    methods = figure(page, "Interquartile mean")["layout"]["yaxis"]["ticktext"]
    assert len(methods) == 8
    assert methods[-1] == "ppo_normal"
    assert "ppo_normal (mean of 5)" in [
        trace.get("name") for trace in figure(page, "Training on PointGoal-v0")["data"]
    ]
    shown(page, "[data-section=methods] summary").click()
    shown(page, ".regroup").get_by_label("tf_ppo_normal_s0").fill("ppo_normal")
    press(page, "Regroup")
    expect(shown(page, "[data-section=experiment]")).to_contain_text("7 methods")

    add(page, fixtures / "mlagents" / "ppo_normal_s1")
    expect_card(page, "ppo_normal_s1")
    press(page, "Sweep its 5 checkpoints")
    expect(shown(page, ".verdict")).to_contain_text("On fresh seeds (100–199)")
    measured = next(
        one for one in figure(page, "Return during training")["data"] if one.get("name") == "measured"
    )
    assert measured["x"] == [15988, 31980, 47986, 63985, 64011]


def test_bare_weights_are_confirmed_with_one_click(page, fixtures):
    skip_videos(page)
    add(page, fixtures / "own-scripts" / "two-heads" / "sac_actor")
    expect_card(page, "sac_actor")
    shown(page, "select[name=env]").select_option("Pendulum-v1")
    best = shown(page, ".readings tbody tr").first
    expect(best).to_contain_text("activation=relu head=tanh best")
    expect(shown(page, ".readings")).to_contain_text("A random policy")
    press(page, "Confirm and run")
    finished(page)
    assert number(shown(page, ".tile strong").first.inner_text()) == pytest.approx(-140, abs=15)
    expect(shown(page, ".note.warn").filter(has_text="chosen from a trial")).to_be_visible()
