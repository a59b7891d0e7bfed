"""A lab's server: its token, other sites, a restart, and a reverse proxy in front."""

import os
import re
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.using import (
    add,
    expect_playing,
    figure,
    open_share,
    press,
    run_from_card,
    save,
    shown,
    tile,
)
from tests.clients import quiet_client
from tests.serving import EXAMPLES, Server
from tests.working import wait_until

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;
events {{}}
http {{
    access_log {folder}/requests;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 418; }}
        location = /elsewhere {{ default_type text/html; return 200 "Another site"; }}
        location /rollscope/ {{
            proxy_pass {upstream};
            proxy_set_header Host $http_host;
            proxy_buffering off;
            client_max_body_size 0;
        }}
    }}
}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("lab"), "--workers", 1, "--host", "0.0.0.0") as running:
        yield running


def token(server):
    starts = wait_until(lambda: re.findall(r"Rollscope is at \S+\?token=(\w+)", server.log.read_text()))
    return starts[-1]


def lab(server):
    return server.url.replace("127.0.0.1", "lab.test")


def log_in(page, secret):
    expect(page.get_by_role("heading", name="Rollscope")).to_be_visible()
    page.get_by_label("Token").fill(secret)
    press(page, "Login")


@pytest.fixture
def proxy(server, tmp_path):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if nginx is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "conf").write_text(NGINX.format(folder=tmp_path, port=port, upstream=server.url))
    with subprocess.Popen([nginx, "-e", tmp_path / "errors", "-c", tmp_path / "conf"]) as process:
        try:
            wait_until((tmp_path / "pid").exists)
            yield f"http://lab.test:{port}/rollscope/"
        finally:
            process.terminate()
    outside = re.findall(r'"\w+ (\S+) \S+" 418', (tmp_path / "requests").read_text())
    assert set(outside) <= {"/favicon.ico"}


@pytest.mark.slow
def test_the_main_job_behind_a_proxy_with_a_prefix(visit, server, proxy, tmp_path):
    page = visit(proxy)
    log_in(page, token(server))
    add(page, EXAMPLES / "cartpole-weak")
    run_from_card(page)
    assert sum(figure(page, "Returns")["data"][0]["y"]) == 100
    expect_playing(shown(page, "video").first)
    open_share(page)
    expect(shown(page, ".menu")).to_contain_text("needs this server's login or token")
    assert len(save(page, "Episodes as CSV", tmp_path).read_text().splitlines()) == 101

    assert page.url.startswith(f"{proxy}?tab=results")
    colleague = visit(page.url)
    log_in(colleague, "a guess")
    expect(colleague.get_by_role("alert")).to_contain_text("not this server's token")
    log_in(colleague, token(server))
    expect(tile(colleague, "Mean return")).to_have_text(tile(page, "Mean return").inner_text())
    colleague.get_by_role("tab", name="Evaluate").click()
    expect(shown(colleague, ".planned")).to_contain_text("cartpole-weak")


def test_nothing_opens_without_the_token_and_the_api_takes_it(server):
    for route in ("", "config", "gradio_api/info", "rollscope/sample.zip"):
        assert httpx.get(server.url + route).status_code == 401
    for options in ({"auth": ("", token(server))}, {"headers": {"Authorization": f"Bearer {token(server)}"}}):
        client = quiet_client(server.url, **options)
        assert client.predict("baseline:zero", "CartPole-v1", episodes=1, api_name="/start_run")
        client.close()


def test_another_site_gets_nothing_from_a_browser_that_is_logged_in(visit, server, proxy):
    page = visit(f"{lab(server)}?token={token(server)}&tab=results")
    expect(shown(page, "[data-panel=results] [data-section]").first).to_be_visible()
    assert page.url.startswith(f"{lab(server)}?tab=results") and "token" not in page.url
    read = """(url) => Promise.all([{}, {method: "PUT"}]
        .map((how) => fetch(url, {...how, credentials: "include"}).then(() => "read", () => "blocked")))"""
    assert page.evaluate(read, f"{lab(server)}config") == ["read"] * 2
    # The second is another port of the same host, to which the browser does send the cookie.
    for host in ("other.test", "lab.test"):
        page.goto(f"http://{host}:{urlsplit(proxy).port}/elsewhere")
        assert page.evaluate(read, f"{lab(server)}config") == ["blocked"] * 2


@pytest.mark.slow
def test_an_open_page_asks_for_the_login_after_a_restart(visit, server):
    address = f"{lab(server)}?token={token(server)}&tab="
    idle, typing, before = visit(address + "compare"), visit(address + "checkpoints"), token(server)
    expect(shown(idle, "[data-section=empty]")).to_be_visible()
    typing.get_by_role("textbox", name="Name").fill("not saved yet")
    server.stop()
    server.start()
    wait_until(lambda: token(server) != before)
    log_in(idle, token(server))
    expect(shown(idle, "[data-panel=compare] [data-section=empty]")).to_be_visible()
    expect(typing.locator(".toast.bad")).to_have_text([re.compile("asks for its login again")])
    with typing.expect_response(re.compile("login_check")):
        press(typing, "Save")
    expect(typing.get_by_role("button", name="Save")).to_be_enabled()
    expect(typing.get_by_role("textbox", name="Name")).to_have_value("not saved yet")
