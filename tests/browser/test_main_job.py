"""Upload, run, read the chart, watch an episode."""

import re
import shutil

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    add_environment,
    expect_card,
    expect_playing,
    figure,
    finished,
    open_tab,
    press,
    run_from_card,
    shown,
    skip_videos,
    tile,
)
from tests.serving import EXAMPLES, Server
from tests.working import TOYS, run_command, toy_file


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """On a data folder that a command has used before."""
    server = Server(tmp_path_factory.mktemp("server"), "--workers", 1)
    run_command("eval", "baseline:zero", "--env", "CartPole-v1", "--episodes", 1, "--data-dir", server.data)
    with server:
        yield server


@pytest.mark.slow
def test_one_click_evaluates_the_examples(page):
    """tests/install does the same in CI."""
    expect(shown(page, ".list a .pill")).to_have_text(["example"] * 4)
    press(page, "Evaluate the examples")
    finished(page)
    expect(page.get_by_role("row", name="cartpole-strong")).to_contain_text("500")
    assert 0.5 < figure(page, "Success rate")["data"][0]["x"][0] < 1
    expect_playing(shown(page, "video").first)


def test_a_row_plays_its_episode_and_the_table_sorts(page):
    add(page, EXAMPLES / "cartpole-weak")
    run_from_card(page)
    expect(tile(page, "Success rate")).to_have_count(0)
    assert sum(figure(page, "Returns")["data"][0]["y"]) == 100
    expect(shown(page, "[data-section=showcase] video")).to_have_count(3)

    page.get_by_role("link", name="Return", exact=True).click()
    expect(shown(page, "th[aria-sort=ascending]")).to_have_text("Return")
    returns = [float(text) for text in shown(page, ".episodes tbody td:nth-child(2)").all_inner_texts()]
    assert returns == sorted(returns)
    shown(page, ".episodes tbody td:nth-child(3)").first.click()
    expect_playing(shown(page, "[data-section=episode] video"))
    assert sum(figure(page, "The episode, step by step")["data"][0]["y"]) == returns[0]


@pytest.mark.slow
def test_a_threshold_and_a_gate_need_no_new_episodes(page):
    skip_videos(page)
    add(page, EXAMPLES / "cartpole-strong")
    run_from_card(page)
    press(page, "Count a return of 475 as success")
    expect(tile(page, "Success rate")).to_have_text("100%")

    page.get_by_text("Pass or fail").click()
    page.get_by_label("Minimum success").fill("99")
    page.get_by_role("combobox", name="Judge").select_option("lower")
    press(page, "Set the gate")
    expect(shown(page, ".note.bad")).to_contain_text("misses the minimum of 99%")
    assert figure(page, "Success rate")["layout"]["shapes"][0]["x0"] == 0.99
    expect(page.locator("pre")).to_contain_text("--min-success 0.99 --gate-on lower")

    page.get_by_role("combobox", name="Success rule").select_option("none")
    press(page, "Apply")
    expect(shown(page, "[data-section=headline] .note")).to_have_text([re.compile("is set aside")])
    page.get_by_label("Minimum success").fill("")
    press(page, "Set the gate")
    expect(shown(page, "[data-section=headline] .note")).to_have_count(0)


@pytest.mark.slow
def test_the_table_stays_as_it_was_while_episodes_are_watched(page):
    skip_videos(page)
    add(page, EXAMPLES / "cartpole-weak")
    run_from_card(page)
    press(page, "Count a return of 475 as success")
    expect(tile(page, "Success rate")).to_be_visible()
    page.get_by_role("combobox", name="Success rule").select_option("return")
    page.get_by_label("The rule's N or X").fill("130")
    press(page, "Apply")
    for link, query in (
        (re.compile("^failed"), "only=failed"),
        ("Return", "sort=return"),
        ("Next", "page=2"),
    ):
        page.get_by_role("link", name=link).click()
        expect(page).to_have_url(re.compile(query))
    expect(shown(page, ".pager")).to_contain_text("Page 2")
    rows = shown(page, ".episodes tbody").inner_text()
    page.reload()
    for opener in (".episodes tbody tr", ".gallery a"):
        shown(page, opener).first.click()
        page.get_by_role("link", name="Close the episode").click()
        expect(shown(page, "[data-section=episode]")).to_have_count(0)
        assert shown(page, ".episodes tbody").inner_text() == rows


def test_a_long_run_survives_a_reload_and_can_be_cancelled(page):
    skip_videos(page)
    open_tab(page, "Evaluate")
    page.get_by_label("Episodes", exact=True).fill("900000")
    expect(shown(page, ".planned")).to_contain_text("900,000 episodes")
    press(page, "Run")
    expect(shown(page, ".running")).to_contain_text(re.compile("left · so far"))
    page.reload()
    press(page, "Cancel")
    expect(shown(page, ".note.warn")).to_contain_text(re.compile(r"was cancelled after [\d,]+ of 900,000"))
    expect(tile(page, "Mean return")).to_be_visible()
    press(page, "Delete")
    expect(page.locator(".toast").last).to_have_text("Deleted.")


@pytest.mark.slow
def test_crossed_environments_with_a_baseline(page):
    skip_videos(page)
    add(page, EXAMPLES / "cartpole-weak")
    expect_card(page, "cartpole-weak")
    page.get_by_role("link", name="Choose settings").click()
    expect(shown(page, ".planned")).to_contain_text("cartpole-weak")
    for env in ("CartPole-v1", "Acrobot-v1"):
        add_environment(page, env)
    page.get_by_role("checkbox", name="random").check()
    expect(shown(page, ".planned")).to_have_count(3)
    page.reload()
    expect(page.get_by_role("checkbox", name="random")).to_be_checked()
    expect(shown(page, ".planned").last).to_contain_text("baseline:random")
    expect(shown(page, ".note.bad")).to_contain_text("Acrobot-v1 gives Box(6)")
    press(page, "Run")
    finished(page)
    assert figure(page, "Returns")["layout"]["annotations"][0]["text"] == "random"
    expect(shown(page, "[data-section=skipped]")).to_contain_text("cartpole-weak on Acrobot-v1")


@pytest.mark.slow
def test_notes_are_kept_and_searched(page):
    skip_videos(page)
    add(page, EXAMPLES / "gp-pendulum")
    run_from_card(page)
    page.get_by_label("Notes").fill("swings up late")
    press(page, "Save notes")
    expect(page.locator(".toast").last).to_have_text("Saved.")
    page.reload()
    page.get_by_label("Search runs").fill("SWINGS")
    expect(shown(page, ".list li")).to_have_count(1)

    shown(page, ".episodes tbody tr").first.click()
    press(page, "Show its uncertainty")
    expect(shown(page, "[data-section=episode] .annotation")).to_have_count(3)


@pytest.mark.slow
def test_everything_opens_on_the_smallest_phone_in_the_dark(visit, server):
    phone = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
    page = skip_videos(visit(server.url, **phone))
    add(page, EXAMPLES / "fetch-reach")
    expect(page.get_by_role("button", name="Run 100 episodes")).to_be_in_viewport(ratio=1)
    run_from_card(page)
    linked = skip_videos(visit(page.url, color_scheme="dark", **phone))
    expect(tile(linked, "Success rate")).to_be_in_viewport()
    figure(linked, "Success during an episode")
    assert linked.evaluate("document.body.classList.contains('dark')")
    for tab in ("Compare", "Checkpoints", "Evaluate", "Results"):
        open_tab(linked, tab)
        expect(shown(linked, f"[data-panel={tab.lower()}] [data-section]").first).to_be_visible()
        expect(linked.get_by_role("tab", name=tab)).to_be_in_viewport(ratio=1)
        assert linked.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.mark.slow
def test_an_uncertainty_says_how_far_it_has_come(page, server):
    skip_videos(page)
    add(page, EXAMPLES / "gp-pendulum")
    expect_card(page, "gp-pendulum")
    run_from_card(page)
    workers = psutil.Process(server.process.pid).children()
    shown(page, ".episodes tbody tr").first.click()
    try:
        # This example would be done before the page asks.
        for worker in workers:
            worker.suspend()
        press(page, re.compile("Show its uncertainty"))
        expect(shown(page, "[data-status]")).to_have_text("Loading the policy")
        page.reload()
        expect(shown(page, "[data-status]")).to_have_text("Loading the policy")
    finally:
        for worker in workers:
            worker.resume()
    expect(shown(page, "[data-section=episode] .plot")).to_contain_text("Uncertainty")
    expect(shown(page, "[data-status]")).to_have_count(0)


def test_a_killed_server_resumes_and_the_page_carries_on(visit, tmp_path):
    go = tmp_path / "go"
    with Server(tmp_path, "--workers", 1, "--plugin", TOYS) as server:
        page = skip_videos(visit(server.url))
        add(page, toy_file(tmp_path / "half.toy", 0.5))
        page.get_by_role("link", name="Choose settings").click()
        page.get_by_text("Device, environment arguments").click()
        page.get_by_label("Environment arguments", exact=True).fill(f"wait_for={go} at=50")
        expect(shown(page, ".planned")).to_contain_text("at=50")
        press(page, "Run")
        expect(shown(page, ".running")).to_contain_text("50 of 100 episodes")
        server.process.kill()
        expect(page.locator(".toast.bad")).to_contain_text("does not answer")
        go.touch()
        server.start()
        expect(page.locator(".toast").last).to_contain_text("The server is back")
        expect(shown(page, ".tile").last).to_contain_text("50 terminated 50 truncated")
        expect(tile(page, "Mean return")).to_have_text("4.50")
        expect(page.locator(".toast.bad")).to_have_count(0)


@pytest.mark.slow
def test_the_door_gp_and_its_comparison_with_mjrl(page, fixtures, tmp_path):
    """Under N-PPAC's own file name, which names no kernel, and with the demonstrations second."""
    door = fixtures / "gp" / "door"
    add(page, shutil.copy(door / "gp_door_matern12_rank1.pt", tmp_path / "gp_door_multitask_1000.pt"))
    expect(shown(page, ".need")).to_contain_text("demonstrations")
    add(page, door / "door-v0_demos.pickle")
    expect(shown(page, ".need")).to_have_count(0)
    expect(page.get_by_role("button", name="Run 100 episodes")).to_have_count(0)
    page.get_by_role("combobox", name="kernel").select_option("matern12")
    expect(page.get_by_role("button", name="Run 100 episodes")).to_be_visible()
    press(page, "Yes, it is door-binary-v0")
    expect(shown(page, ".note.warn")).to_have_count(0)
    run_from_card(page)
    assert float(tile(page, "Success rate").inner_text().rstrip("%")) == pytest.approx(53, abs=4)
    expect(shown(page, ".tile").first).to_contain_text("95% interval")
    expect(page.locator("pre")).to_contain_text(
        "gp_door_multitask_1000.pt door-v0_demos.pickle --env door-binary-v0"
    )
    shown(page, "tr:has(.pill.bad)").first.click()
    expect_playing(shown(page, "[data-section=episode] video"))

    add(page, fixtures / "dapg" / "door-v0.pickle")
    open_tab(page, "Results")
    page.get_by_label("Same settings").select_option(label="door-v0")
    press(page, "Run and compare")
    expect(shown(page, ".protocol")).to_contain_text("paired by seed")
    expect(shown(page, "progress")).to_have_count(0)
    expect(shown(page, ".verdict")).to_have_text(
        re.compile(
            r"door-v0 is better than gp_door.*: "
            r"its success rate is \d+ points higher \(96% interval \d+ to \d+\)\."
        )
    )
    seed = shown(page, ".seeds a").nth(1)
    number = seed.inner_text()
    seed.click()
    expect(shown(page, "[data-together] h3")).to_have_text(f"Seed {number}, side by side")
    expect(shown(page, "[data-together] .pill")).to_have_text(["succeeded", "failed"])
    videos = shown(page, "[data-together] video")
    expect(videos).to_have_count(2)
    expect_playing(videos.first)
    page.get_by_role("slider", name="Step").fill("150")
    page.wait_for_function(
        """() => [...document.querySelectorAll('[data-together] video')]
            .every((video) => video.paused && Math.abs(video.currentTime / video.duration - 0.75) < 0.02)"""
    )
