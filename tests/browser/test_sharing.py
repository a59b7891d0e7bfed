"""Links, reports, downloads and the login."""

import csv
import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    expect_playing,
    figure,
    finished,
    open_share,
    press,
    run_from_card,
    save,
    shown,
    skip_videos,
    tile,
)
from tests.serving import EXAMPLES, Server
from tests.working import run_command


@pytest.fixture(scope="module")
def run(server):
    """Played once, by the command line into the folder of the running server."""
    return run_command("eval", EXAMPLES / "cartpole-weak", "--data-dir", server.data, "--json").json["run"]


@pytest.fixture
def page(visit, server, run):
    """On a finished run."""
    page = visit(f"{server.url}?tab=results&id={run}", permissions=["clipboard-read", "clipboard-write"])
    finished(page)
    return page


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A second server, with a login."""
    login = {"ROLLSCOPE_AUTH": "ada:correct horse"}
    with Server(tmp_path_factory.mktemp("guarded"), "--workers", 1, env=login) as running:
        yield running


def log_in(page):
    page.get_by_label("username").fill("ada")
    page.get_by_label("password").fill("correct horse")
    press(page, "Login")
    expect(page.locator(".drop")).to_be_visible()
    return page


@pytest.mark.slow
def test_a_link_opens_exactly_that_episode(page, visit):
    shown(page, ".episodes tbody tr").nth(7).click()
    expect(shown(page, "[data-section=episode] h3")).to_have_text("Seed 7")
    open_share(page)
    expect(shown(page, ".menu")).to_contain_text("works only on this machine", use_inner_text=True)
    shown(page, ".menu [data-copy]").click()
    expect(page.locator(".toast").last).to_contain_text("Copied")
    link = page.evaluate("navigator.clipboard.readText()")
    assert re.search(r"id=[0-9a-f]{20}", link)

    other = visit(link)
    expect(shown(other, "[data-section=episode] h3")).to_have_text("Seed 7")
    expect(tile(other, "Mean return")).to_have_text(tile(page, "Mean return").inner_text())
    page.go_back()
    expect(shown(page, "[data-section=episode]")).to_have_count(0)


def test_a_report_works_offline(page, visit, tmp_path):
    expect(shown(page, ".lead video")).to_have_count(1)
    expect(shown(page, ".gallery video")).to_have_count(3)
    open_share(page)
    path = save(page, "Download the report", tmp_path)
    assert path.stat().st_size < 15e6

    report = visit("about:blank", offline=True)
    requests = []
    report.on("request", lambda request: requests.append(request.url))
    report.goto(path.as_uri())
    expect(tile(report, "Mean return")).to_have_text(tile(page, "Mean return").inner_text())
    assert sum(figure(report, "Returns")["data"][0]["y"]) == 100
    expect(report.locator(".lead .kinds")).to_have_text(shown(page, ".lead .kinds").text_content())
    expect_playing(report.locator(".lead video"))
    expect(report.locator("pre")).to_contain_text("--env CartPole-v1 --episodes 100 --seed 0")
    expect(report.locator("main")).to_contain_text("gymnasium")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


@pytest.mark.slow
def test_a_comparison_has_a_link_and_a_report(page, visit, tmp_path):
    page.get_by_label("Same settings").select_option(label="cartpole-strong")
    press(page, "Run and compare")
    expect(shown(page, "[data-together] video")).to_have_count(2)
    verdict = shown(page, ".verdict").inner_text()
    expect(shown(visit(page.url), ".verdict")).to_have_text(verdict)
    open_share(page)
    report = visit(save(page, "Download the report", tmp_path).as_uri(), offline=True)
    expect(report.locator(".verdict")).to_have_text(verdict)
    expect_playing(report.locator("[data-together] video").first)
    expect(report.locator("pre")).to_have_count(2)


@pytest.mark.slow
def test_downloads_hold_the_run_and_the_zip_opens_elsewhere(page, visit, guarded, tmp_path):
    mean = tile(page, "Mean return").inner_text()
    open_share(page)
    with save(page, "Episodes as CSV", tmp_path).open(encoding="utf-8-sig") as table:
        returns = [float(row["return"]) for row in csv.DictReader(table)]
    assert np.mean(returns) == pytest.approx(float(mean), abs=0.5)
    open_share(page)
    assert np.load(save(page, "Trajectories as NPZ", tmp_path))["rewards"].sum() == sum(returns)
    open_share(page)
    assert "mean_reward" in save(page, "Model card for Hugging Face", tmp_path).read_text()
    open_share(page)
    archive = save(page, "Everything as ZIP, for another Rollscope", tmp_path)
    page.get_by_role("heading", name="cartpole-weak").click()
    shown(page, ".episodes tbody tr").first.click()
    assert save(page, "GIF", tmp_path).read_bytes().startswith(b"GIF8")

    other = skip_videos(log_in(visit(guarded.url)))
    add(other, archive)
    expect(tile(other, "Mean return")).to_have_text(mean)


def test_a_login_guards_the_page_and_its_routes(visit, guarded):
    for method, route in (("PUT", f"rollscope/upload/{'0' * 32}"), ("GET", "rollscope/video/a/seed-0.mp4")):
        assert httpx.request(method, guarded.url + route).status_code == 401
    assert httpx.post(guarded.url + "gradio_api/component_server", json={}).status_code == 401
    page = log_in(visit(guarded.url))
    add(page, EXAMPLES / "cartpole-weak")
    run_from_card(page)
    expect_playing(shown(page, "video").first)
