"""Strangers on one server, started as a Space starts it."""

import re
import sys
import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    expect_card,
    expect_playing,
    figure,
    open_share,
    open_tab,
    press,
    run_from_card,
    save,
    shown,
    skip_videos,
    tile,
)
from tests.serving import CHECKOUT, EXAMPLES, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"ROLLSCOPE_LIMIT_UPLOAD_MIB": "2", "ROLLSCOPE_LIMIT_EPISODES": "60"}
    with Server(
        tmp_path_factory.mktemp("space"), command=(sys.executable, CHECKOUT / "app.py"), env=limits
    ) as space:
        yield space


def act(page, action, **fields):
    """What the page would send if it had the button."""
    return page.evaluate(
        """([action, fields]) => rollscope.panels.get("results").call({action, fields})""",
        [action, fields],
    )


def test_the_first_screen_shows_a_result_and_a_sample_that_runs(page, server, tmp_path):
    expect(shown(page, ".showroom h2")).to_contain_text("checkpoint")
    assert figure(page, "Where the example fails")["data"]
    video = shown(page, ".showroom video")
    expect(video).to_be_in_viewport()
    expect_playing(video)
    expect(shown(page, ".drop .facts")).to_contain_text("RLlib")
    expect(shown(page, ".limits")).to_contain_text("60 episodes per run")
    assert not list((server.data / "visitors").iterdir())

    with page.expect_download() as download:
        page.get_by_role("link", name="Download a sample").click()
    download.value.save_as(tmp_path / "sample.zip")
    add(skip_videos(page), tmp_path / "sample.zip")
    run_from_card(page)
    expect(tile(page, "Mean return")).to_be_visible()


@pytest.mark.slow
def test_the_examples_are_read_only(page):
    page.get_by_role("link", name="See the examples").click()
    expect(page.get_by_role("row", name="cartpole-strong")).to_be_visible()
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
    batch = re.search(r"id=(\w+)", page.url)[1]
    assert "not yours" in act(page, "delete", id=batch)["problems"][0]
    page.reload()
    expect(page.get_by_role("row", name="cartpole-strong")).to_be_visible()


def test_work_is_private_until_shared_and_then_only_readable(visit, server, tmp_path):
    owner, stranger = visit(server.url), visit(server.url)
    add(owner, EXAMPLES / "gp-pendulum")
    expect_card(owner, "gp_pendulum_matern12_rank1")
    entry = re.search(r"id=(\w+)", owner.url)[1]
    owner.get_by_role("textbox", name="Name").fill("secret-policy")
    press(owner, "Save")
    expect_card(owner, "secret-policy")
    run_from_card(owner)
    owner.reload()
    expect(shown(owner, "[data-section=heading] h2")).to_have_text("secret-policy")
    open_share(owner)
    expect(shown(owner, ".menu")).to_contain_text(re.compile(r"expires on \d+ \w+ 20\d\d"))

    stranger.goto(f"{server.url}?tab=checkpoints&id={entry}")
    expect(shown(stranger, ".showroom")).to_be_visible()
    for tab in ("Evaluate", "Results", "Compare"):
        open_tab(stranger, tab)
        expect(shown(stranger, "[data-section]").first).to_be_visible()
    assert "secret-policy" not in stranger.content()

    stranger.goto(owner.url)
    expect(tile(stranger, "Mean return")).to_have_text(tile(owner, "Mean return").inner_text())
    expect_playing(shown(stranger, "video").first)
    expect(stranger.get_by_role("button", name=re.compile("Delete|Save notes|Add episodes"))).to_have_count(0)
    batch = re.search(r"id=(\w+)", owner.url)[1]
    for action in ("delete", "notes", "cancel", "rule", "extend"):
        assert "not yours" in act(stranger, action, id=batch, rule="none", episodes=200)["problems"][0]
    open_share(stranger)
    theirs = zipfile.ZipFile(save(stranger, "Everything as ZIP, for another Rollscope", tmp_path))
    weights = next((EXAMPLES / "gp-pendulum").glob("*.pt")).read_bytes()
    assert weights not in [theirs.read(name) for name in theirs.namelist()]
    assert batch.encode() not in b"".join(theirs.read(name) for name in theirs.namelist())
    open_share(owner)
    mine = zipfile.ZipFile(save(owner, "Everything as ZIP, for another Rollscope", tmp_path))
    assert weights in [mine.read(name) for name in mine.namelist()]


def test_limits_are_told_and_no_server_path_is(page, server, tmp_path):
    skip_videos(page)
    (tmp_path / "large.zip").write_bytes(bytes(3 << 20))
    add(page, tmp_path / "large.zip")
    expect(page.locator(".toast.bad")).to_contain_text("at most 2 MiB")
    expect(page.get_by_role("link", name="Browse the server")).to_have_count(0)
    add(page, EXAMPLES / "cartpole-weak")
    expect_card(page, "cartpole-weak")
    expect(page.get_by_role("button", name="Run 60 episodes")).to_be_visible()
    page.get_by_role("link", name="Choose settings").click()
    page.get_by_label("Episodes", exact=True).fill("61")
    expect(shown(page, ".note.bad")).to_contain_text("at most 60 episodes")
    page.get_by_label("Episodes", exact=True).fill("5")
    expect(shown(page, ".planned")).to_contain_text("5 episodes")
    press(page, "Run")
    expect(page.locator("pre")).to_contain_text("rollscope eval")
    assert str(CHECKOUT) not in page.content()
    assert str(server.data) not in page.content()
