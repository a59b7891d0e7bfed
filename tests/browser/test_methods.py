"""Methods and sweeps in the Compare tab, from toy checkpoints with long names."""

import re

import pytest
from playwright.sync_api import expect

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope.workspace.sweeps import start_sweep
from rollscope.workspace.workspace import Workspace
from tests.browser.using import figure, shown, skip_videos
from tests.dashboard.using import User
from tests.working import start_batch, toy_file

pytest_plugins = ["tests.working"]
LONG = "a_rather_long_name_for_a_method_with_width_{}"


@pytest.fixture
def stored(toys, server):
    with Workspace(server.data, inline=True) as workspace:
        yield User(workspace)


@pytest.mark.slow
def test_long_names_leave_room_for_the_plots_and_ticking_keeps_the_metric(stored, visit, server, tmp_path):
    workspace, actions = stored.workspace, iter(range(1, 7))
    names = [f"{LONG.format(width)}_s{seed}" for width in (64, 256) for seed in range(3)]
    files = [toy_file(tmp_path / f"{name}.toy", next(actions) / 10) for name in names]
    ids = [workspace.library.keep(load([file]), file.stem)[0].id for file in files]
    batch = start_batch(workspace, ids, Request(episodes=4, env_args={"flag": "success"}))
    stored.play()
    page = skip_videos(visit(f"{server.url}?tab=compare&ids={batch}"))
    page.get_by_role("link", name="by return").click()
    expect(shown(page, ".segments [aria-current]")).to_have_text("by return")
    for width in (1366, 320):
        page.set_viewport_size({"width": width, "height": 900})
        for label in ("Interquartile mean", "Probability of improvement"):
            figure(page, label)
            plot = shown(page, f".plot[aria-label='{label}']")
            expect(plot).to_contain_text("with_width_64")
            page.wait_for_function(
                "(plot) => plot.querySelector('.nsewdrag')?.getBBox().width / plot.clientWidth > 0.75",
                arg=plot.element_handle(),
            )
    shown(page, ".list .member input").first.click()
    expect(shown(page, "[data-section=heading] h2")).to_have_text("Comparing 5 runs")
    expect(shown(page, ".segments [aria-current]")).to_have_text("by return")


@pytest.mark.slow
def test_a_sweep_shows_its_steps_and_its_superseded_confirmation(stored, visit, server, tmp_path):
    workspace, steps = stored.workspace, (1000, 2000, 3000)
    found = [load([toy_file(tmp_path / f"{LONG.format(8)}_{step}.toy", step / 4000)]) for step in steps]
    batch = start_sweep(workspace, found, Request(episodes=3))
    for episodes in (4, None):
        stored.play()
        workspace.confirm_best(batch)
        stored.play()
        if episodes:
            workspace.jobs.extend(workspace.store.runs.ids_of_batch(batch)[0], episodes)
    page = skip_videos(visit(f"{server.url}?tab=compare&ids={batch}"))
    expect(shown(page, ".verdict")).to_contain_text("_3000")
    expect(shown(page, "[data-section=experiment], [data-section=methods]")).to_have_count(0)
    rows = shown(page, ".list .member").filter(has_text="step ")
    expect(rows).to_have_text([re.compile(f"step {step:,}") for step in (*steps, 3000, 3000)])
    assert rows.locator("b").evaluate_all(
        "(names) => names.every((one) => one.scrollWidth <= one.clientWidth)"
    )
    assert ["superseded" in text for text in rows.all_inner_texts()] == [False, False, False, True, False]
