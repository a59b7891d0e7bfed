"""The first screen, and a run's failures on a laptop."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.using import expect_playing, figure, shown


@pytest.mark.slow
def test_a_newcomer_sees_where_the_example_fails(visit, server):
    page = visit(server.url, viewport={"width": 1366, "height": 700})
    expect(shown(page, ".showroom .finding")).to_have_text(
        re.compile("^Fails in .* goal height starts above")
    )
    expect_playing(shown(page, ".showroom video"))

    page.get_by_role("link", name="Open this example").click()
    expect(shown(page, ".lead video")).to_have_count(2)
    for selector in (".tile", ".lead .finding", ".lead .kinds", ".lead video"):
        expect(shown(page, selector).first).to_be_in_viewport(ratio=1)
    expect_playing(shown(page, ".lead video").first)
    # One that has fallen behind starts again with the other.
    shown(page, ".lead video").last.evaluate("(video) => { video.currentTime = 0.5 * video.duration; }")
    page.wait_for_function("""() => {
        const [one, other] = [...document.querySelectorAll(".lead video")].map((video) => video.currentTime);
        return one > 0 && one < 1 && Math.abs(one - other) < 0.2;
    }""")

    # The failure that was just shown has its video already.
    seed = int(shown(page, ".lead figcaption a").first.inner_text().split()[-1])
    plot = shown(page, "[data-opens] .plot")
    plot.scroll_into_view_if_needed()
    points = figure(page, plot.get_attribute("aria-label"))["data"][1]["customdata"]
    box = plot.locator(".trace").last.locator(".point").nth(points.index(seed)).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    expect(shown(page, "[data-player] h3")).to_have_text(re.compile(rf"Seed {seed}\s+failed"))
    assert figure(page, "distance to goal")["data"][0]["y"][-1] > 0.05
    expect(shown(page, ".signals .cursor").first).to_be_visible()

    page.get_by_label("Add a column").select_option("start.goal_y_position")
    expect(shown(page, ".episodes th").last).to_have_text("Goal y position at the start")
    page.get_by_label("Only those where").fill("end.distance_to_goal>0.05")
    expect(shown(page, "[data-section=table] .segments")).to_contain_text("succeeded 0")
