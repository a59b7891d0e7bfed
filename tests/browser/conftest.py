import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.using import PATIENCE_MS
from tests.serving import Server

expect.set_options(timeout=PATIENCE_MS)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    # For a lab's address, to which a browser sends other headers than to a loopback one.
    "--host-resolver-rules=MAP *.test 127.0.0.1",
    "--no-proxy-server",
    # Even headless, every window would start a process to draw its address bar.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]
# Without a GPU, a spinner costs a good part of a core.
SCREEN = {"viewport": {"width": 1366, "height": 900}, "reduced_motion": "reduce"}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its first context keeps its caches on disk. Compiling Plotly and Gradio is half of a page's cost."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH or in CHROMIUM")
    with sync_playwright() as playwright:
        profile = tmp_path_factory.getbasetemp() / "chromium"
        with playwright.chromium.launch_persistent_context(
            profile, executable_path=path, args=QUIET, **SCREEN
        ) as cached:
            yield cached.browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With one worker, since each spends seconds on its imports."""
    with Server(tmp_path_factory.mktemp("server"), "--workers", 1) as running:
        yield running


def forget(context, origins):
    """All but its caches, and the blank page that keeps it open."""
    blank, *pages = context.pages
    for page in pages:
        page.close()
    context.clear_cookies()
    context.clear_permissions()
    session = context.new_cdp_session(blank)
    for origin in origins:
        session.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "local_storage"})
    session.detach()


@pytest.fixture
def visit(browser):
    """Opens an address as a new visitor. A script error, or a request to another host, fails the test.

    A test's first visitor finds the page's scripts in the cache, unless it has a screen of its own.
    """
    cached, contexts, faults, origins = browser.contexts[0], [], [], set()

    def note_request(request):
        if not request.url.startswith(
            ("http://127.0.0.1:", "http://lab.test:", "http://other.test:", "data:", "blob:", "file:")
        ):
            faults.append(request.url)
        if request.is_navigation_request():
            origins.add("/".join(request.url.split("/")[:3]))

    def open_page(url, **options):
        if cached in contexts or options.keys() - {"permissions"}:
            contexts.append(browser.new_context(**{**SCREEN, **options}))
        else:
            contexts.append(cached)
            if options:
                cached.grant_permissions(options["permissions"])
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", note_request)
        page.on(
            "dialog",
            lambda dialog: faults.append(dialog.message) if dialog.type == "alert" else dialog.accept(),
        )
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        forget(context, origins) if context is cached else context.close()
    assert not faults


@pytest.fixture
def page(visit, server):
    return visit(server.url)
