"""A link works before Gradio has started, and with the smaller Plotly."""

import re

import pytest
from playwright.sync_api import expect

from rollscope.workspace import Workspace
from rollscope_dashboard.ui import assets
from rollscope_dashboard.ui.plotly_script import TRACES, plotly_script, slimmed
from tests.browser.using import figure, open_share, press, shown, skip_videos
from tests.working import played, wait_until

pytestmark = pytest.mark.slow

_DRAW = """async (types) => {
    let count = 0;
    Math.random = () => (count = (count + 0.618) % 1);
    const data = types.map((type) => ({ type, y: [1, 3], z: [[1, 2], [3, 4]], error_y: { array: [1, 2] } }));
    const plot = await Plotly.newPlot(document.body, data, { shapes: [{ type: "rect" }], annotations: [{}] });
    return Plotly.toImage(plot, { format: "svg" });
}"""


@pytest.fixture(scope="module")
def run(server):
    with Workspace(server.data, inline=True) as workspace:
        return played(workspace, "baseline:random", "CartPole-v1", episodes=12).run.id


@pytest.fixture
def early(visit, server, run):
    """A page whose Gradio waits, and what lets it start."""
    page, held = skip_videos(visit(server.url + "rollscope/manual/terms.md")), []
    page.route("**/assets/index-*.js", lambda route: held.append(route), times=1)
    page.goto(f"{server.url}?tab=results&id={run}", wait_until="commit")
    assert sum(sum(trace["y"]) for trace in figure(page, "Returns")["data"]) == 12
    wait_until(lambda: page.evaluate("true") and held)
    return page, held[0].continue_


def test_a_link_works_before_gradio_and_keeps_its_state_after(early):
    page, start = early
    page.get_by_label("Notes").fill("seen early")
    press(page, "Save notes")
    expect(page.locator(".toast")).to_have_text("Saved.")
    open_share(page)
    page.get_by_label("Notes").fill("not saved yet")
    scrolled = page.evaluate("scrollY")
    assert scrolled and not page.locator("#tabs").count()
    start()
    expect(shown(page, "#tabs .menu[open]")).to_be_visible()
    expect(page.get_by_label("Notes")).to_have_value("not saved yet")
    expect(page.get_by_label("Notes")).to_be_focused(timeout=5000)
    assert page.evaluate("scrollY") == scrolled

    page.get_by_role("link", name="Filter all runs").click()
    page.get_by_label("Name or method").fill("zero")
    expect(shown(page, "[data-section=found]")).to_contain_text("No run matches")
    expect(page).to_have_url(re.compile("view=runs&name=zero"))


def test_another_tab_can_be_chosen_before_gradio(early):
    page, start = early
    page.get_by_role("link", name="Evaluate", exact=True).click()
    start()
    expect(page.get_by_label("Episodes", exact=True)).to_be_visible()
    page.go_back()
    assert figure(page, "Returns")["data"] and not page.locator(".early").count()


def test_the_smaller_plotly_draws_what_the_whole_one_does(visit):
    whole, pictures = assets.PLOTLY.read_text(encoding="utf-8"), []
    assert len(plotly_script()) < len(whole) / 3 and slimmed("another layout") == "another layout"
    charts = "".join(path.read_text() for path in assets.STATIC.parent.glob("charts/*.py"))
    assert set(re.findall(r'"type": "(\w+)"', charts)) <= {*TRACES, "data", "line", "rect"}
    for script in (plotly_script(), whole):
        page = visit("data:text/html,<body>")
        page.add_script_tag(content=script)
        pictures.append(page.evaluate(_DRAW, list(TRACES)))
    assert pictures[0] == pictures[1] and "heatmaplayer" in pictures[0]
