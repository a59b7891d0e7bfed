"""The Compare tab, on the examples."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.using import add, add_environment, figure, finished, open_tab, press, shown, skip_videos
from tests.serving import EXAMPLES


@pytest.fixture
def page(page):
    return skip_videos(page)


def start(page, example, expected, **boxes):
    add(page, EXAMPLES / example)
    expect(shown(page, "article h2")).to_have_text(example)
    page.get_by_role("link", name="Choose settings").click()
    for label, value in boxes.items():
        page.get_by_label(label.replace("_", " ").capitalize(), exact=True).fill(value)
    expect(shown(page, ".planned")).to_contain_text(re.compile(f"{example}.*{expected}", re.S))
    with page.expect_navigation():
        press(page, "Run")
    expect(shown(page, "[data-section=heading] h2")).to_have_text(example)
    finished(page)


def tick_newest_two(page):
    open_tab(page, "Compare")
    for index in range(2):
        shown(page, ".list input").nth(index).click()
        expect(shown(page, ".list input[checked]")).to_have_count(index + 1)


@pytest.mark.slow
def test_too_few_episodes_say_so_and_can_be_added(page):
    start(page, "cartpole-weak", "from seed 0", episodes="3")
    start(page, "cartpole-weak", "from seed 500", episodes="3", first_seed="500")
    tick_newest_two(page)
    expect(shown(page, ".verdict")).to_contain_text("cannot tell")
    expect(shown(page, ".note").first).to_contain_text("not paired, because their seeds differ")
    page.get_by_label("Most episodes each").fill("25")
    page.get_by_role("button", name="Play until decided").click()
    expect(shown(page, "[data-section=verdict]")).to_contain_text("seeds 0–24")


@pytest.mark.slow
def test_different_horizons_are_named_and_not_ranked(page):
    start(page, "cartpole-weak", "horizon 500")
    start(page, "cartpole-strong", "horizon 300", horizon="300")
    tick_newest_two(page)
    expect(shown(page, ".verdict")).to_contain_text("not ranked, because their horizons differ (300 and 500)")
    press(page, re.compile("with the other's settings"))
    expect(shown(page, ".verdict")).to_contain_text("cartpole-strong is better than cartpole-weak")


@pytest.mark.slow
def test_one_run_can_be_taken_out_of_a_ticked_batch(page):
    add(page, EXAMPLES / "gp-pendulum")
    open_tab(page, "Evaluate")
    expect(shown(page, ".planned")).to_contain_text("gp-pendulum")
    for baseline in ("random", "zero"):
        page.get_by_role("checkbox", name=baseline).check()
    expect(shown(page, ".planned").last).to_contain_text("baseline:zero")
    press(page, "Run")
    finished(page)
    page.get_by_role("link", name="Compare").click()
    expect(shown(page, ".verdict")).to_contain_text("gp-pendulum is better than each of the other 2")
    page.get_by_role("checkbox", name="baseline:zero").click()
    expect(shown(page, ".verdict")).to_contain_text("gp-pendulum is better than baseline:random:")


@pytest.mark.slow
def test_transfer_leaves_a_misfit_empty_with_its_reason(page):
    add(page, EXAMPLES / "gp-pendulum")
    open_tab(page, "Evaluate")
    expect(shown(page, ".planned")).to_contain_text("gp-pendulum")
    page.get_by_role("checkbox", name="cartpole-weak").check()
    for env in ("CartPole-v1", "CartPole-v0", "Pendulum-v1"):
        add_environment(page, env)
    expect(shown(page, ".planned")).to_have_count(6)
    press(page, "Run")
    finished(page)
    page.get_by_role("link", name="Compare").click()
    chart = figure(page, "Transfer")
    heat, rows, columns = (
        chart["data"][0],
        chart["layout"]["yaxis"]["ticktext"],
        chart["layout"]["xaxis"]["ticktext"],
    )
    row, column = rows.index("cartpole-weak"), columns.index("Pendulum-v1")
    assert heat["z"][row][column] is None
    assert "Pendulum-v1 gives Box(3)" in heat["hovertext"][row][column]
    assert heat["z"][rows.index("gp-pendulum")][column] is not None
