"""A stock Firefox, driven through Marionette. Playwright needs its own build, or one newer than the ESR."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

from marionette_driver import Wait
from marionette_driver.errors import ElementClickInterceptedException, StaleElementException
from marionette_driver.marionette import Marionette

from tests.browser.using import PATIENCE_MS

PREFERENCES = {
    "marionette.port": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    # Script errors go to the log.
    "devtools.console.stdout.content": True,
    # Without a GPU, a spinner costs a good part of a core.
    "ui.prefersReducedMotion": 1,
    # Marionette turns off updates, safe browsing and the like, but some services start before it does.
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # Whatever else a later release may want, it looks up no name.
    "network.dns.disabled": True,
}
SHOWN = "return [...document.querySelectorAll(arguments[0])].filter((one) => one.checkVisibility())"
PICTURE = """
    const [video] = arguments;
    if (video.readyState < 2 || video.paused) return null;
    const canvas = Object.assign(document.createElement("canvas"), { width: 160, height: 160 });
    canvas.getContext("2d").drawImage(video, 0, 0, 160, 160);
    return [video.currentTime, canvas.toDataURL()];
"""


def until(condition, what):
    """The first true value of `condition`. The page may replace or cover an element meanwhile."""
    passing = (StaleElementException, ElementClickInterceptedException)
    wait = Wait(None, PATIENCE_MS / 1000, ignored_exceptions=passing)
    return wait.until(lambda _: condition(), message=what)


class Firefox:
    def __init__(self, marionette, downloads):
        self.marionette, self.downloads = marionette, downloads

    def evaluate(self, script, *arguments):
        return self.marionette.execute_script(script, arguments, sandbox=None)

    def all_shown(self, selector):
        return self.evaluate(SHOWN, selector)

    def shown(self, selector, text=""):
        def first():
            return next((one for one in self.all_shown(selector) if text in one.text), None)

        return until(first, f"{selector} {text}")

    def click(self, selector, text=""):
        until(lambda: self.shown(selector, text).click() or True, f"a click on {selector} {text}")

    def figure(self, label):
        """The traces of a chart that has really been drawn."""
        plot = f".plot[aria-label='{label}']"
        self.shown(f"{plot} .main-svg .trace")
        return json.loads(self.evaluate("return JSON.stringify(arguments[0].data)", self.shown(plot)))

    def expect_playing(self, selector):
        """The clock advances, and the pictures that the browser decodes change."""
        times, pictures = set(), set()

        def moved():
            video = self.shown(selector)
            self.evaluate("arguments[0].scrollIntoView()", video)
            if seen := self.evaluate(PICTURE, video):
                times.add(seen[0])
                pictures.add(seen[1])
            return len(times) > 1 and len(pictures) > 1

        until(moved, "a video that plays")

    def requests(self):
        return self.evaluate("return performance.getEntriesByType('resource').map((one) => one.name)")

    def downloaded(self):
        def whole():
            # An empty file holds the name while the download goes to a second one.
            files = list(self.downloads.iterdir())
            return len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size and files[0]

        return until(whole, "a download")


@contextmanager
def running(program, folder):
    """Headless, with a new profile. A script error on a page fails the test."""
    profile, downloads, log = folder / "profile", folder / "downloads", folder / "firefox.log"
    profile.mkdir()
    downloads.mkdir()
    preferences = {**PREFERENCES, "browser.download.dir": str(downloads)}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    )
    # A release ignores services.settings.server without this variable.
    variables = {**os.environ, "HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=variables, stdout=output, stderr=output)
    try:
        port = profile / "MarionetteActivePort"
        until(lambda: process.poll() is not None or (port.exists() and port.read_text()), "Firefox's start")
        assert process.poll() is None, log.read_text()
        marionette = Marionette("127.0.0.1", int(port.read_text()))
        marionette.start_session()
        marionette.set_window_rect(width=1366, height=900)
        yield Firefox(marionette, downloads)
        marionette.delete_session()
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
    faults = re.findall(r"JavaScript error: (?:http|file|blob).*", log.read_text())
    assert not faults, faults
