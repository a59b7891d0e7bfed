"""The main job and the offline report, in Firefox."""

import os
import shutil

import pytest

from tests.browser.firefox import running, until
from tests.serving import EXAMPLES, Server


@pytest.fixture
def firefox(tmp_path):
    path = os.environ.get("FIREFOX") or shutil.which("firefox") or shutil.which("firefox-esr")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not on PATH or in FIREFOX")
    with running(path, tmp_path) as started:
        assert started.evaluate("""return new Audio().canPlayType('video/mp4; codecs="avc1.42E01E"')"""), (
            "Firefox decodes H.264 with the system's libavcodec, which is not installed"
        )
        yield started


@pytest.mark.slow
def test_from_an_upload_to_a_video_and_an_offline_report(firefox, tmp_path):
    with Server(tmp_path, "--workers", 1) as server:
        firefox.marionette.navigate(server.url)
        picker = firefox.shown(".drop").find_element("css selector", "[data-pick=files]")
        picker.send_keys("\n".join(map(str, (EXAMPLES / "cartpole-weak").iterdir())))
        # The library knows a checkpoint by its bytes, so these arrived whole.
        firefox.shown(".toast", "cartpole-weak was in the library already")
        firefox.shown("article h2", "cartpole-weak")
        firefox.click("button", "Run 100 episodes")
        firefox.shown("[data-section=heading] h2", "cartpole-weak")
        until(lambda: len(firefox.all_shown("video")) == 3, "three videos")
        returns = firefox.figure("Returns")
        assert sum(returns[0]["y"]) == 100
        firefox.expect_playing("video")
        assert all(url.startswith(server.url) for url in firefox.requests())
        mean = firefox.shown(".tile", "Mean return").text

        firefox.click(".menu > summary")
        firefox.click("button", "Download the report")
        report = firefox.downloaded()
        firefox.marionette.navigate("about:blank")

    firefox.marionette.navigate(report.as_uri())
    assert firefox.shown(".tile", "Mean return").text == mean
    assert firefox.figure("Returns")[0]["y"] == returns[0]["y"]
    firefox.expect_playing("video")
    assert not firefox.requests()
