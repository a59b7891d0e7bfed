"""Who gets in, with the guards around a stand-in for the page. tests/browser has the real server."""

import pytest
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from rollscope.errors import BadInput
from rollscope_dashboard.server.launch import ServerOptions
from rollscope_dashboard.server.login import RequireLogin
from rollscope_dashboard.server.origins import SameOriginOnly
from rollscope_dashboard.server.prefixes import WithoutPrefix


async def page(scope, receive, send):
    await PlainTextResponse(f"inside {scope['path']}")(scope, receive, send)


def connect(settings, host="127.0.0.1:7860", peer="127.0.0.1", **options):
    app = CORSMiddleware(page, allow_origin_regex=".*", allow_methods=["*"], allow_credentials=True)
    app = RequireLogin(app, settings.lock, lambda: None) if settings.lock else app
    guarded = SameOriginOnly(WithoutPrefix(app))
    return TestClient(guarded, f"http://{host}", client=(peer, 1), **options)


@pytest.mark.parametrize(
    ("settings", "host", "headers", "is_open"),
    [
        (ServerOptions(), "127.0.0.1:7860", {}, True),
        (ServerOptions(), "LOCALHOST:9000", {}, True),
        (ServerOptions(host="::1"), "localhost", {"Host": "[::1]:7860"}, True),
        (ServerOptions(), "other.test:7860", {}, False),
        (ServerOptions(), "localhost.other.test", {}, False),
        (ServerOptions(), "other.test", {"X-Forwarded-Host": "localhost"}, False),
        (ServerOptions(), "127.0.0.1:7860", {"X-Forwarded-Host": "lab.test"}, False),
        (ServerOptions(), "127.0.0.1:7860", {"X-Real-IP": "192.0.2.1"}, False),
        (ServerOptions(), "127.0.0.1:7860", {"Forwarded": "for=192.0.2.1"}, False),
        (ServerOptions(host="0.0.0.0"), "127.0.0.1:7860", {}, False),
        (ServerOptions(host="lab.test"), "lab.test:7860", {}, False),
        (ServerOptions(share=True), "127.0.0.1:7860", {}, False),
        (ServerOptions(token="chosen"), "127.0.0.1:7860", {}, False),
        (ServerOptions(auth="ada:secret"), "127.0.0.1:7860", {}, False),
        (ServerOptions(host="0.0.0.0", hosted=True), "demo.test", {}, True),
        (ServerOptions(host="0.0.0.0", trusted_hosts=("Lab.test",)), "lab.test:7860", {}, True),
        (ServerOptions(host="0.0.0.0", trusted_hosts=("lab.test",)), "other.test:7860", {}, False),
    ],
)
def test_who_needs_a_secret(settings, host, headers, is_open):
    assert connect(settings, host).get("/config", headers=headers).status_code == (200 if is_open else 401)


def test_a_proxys_client_is_not_this_machine():
    assert connect(ServerOptions(), peer="192.0.2.1").get("/config").status_code == 401


def test_each_start_has_its_own_token_which_opens_in_three_ways():
    settings = ServerOptions(host="0.0.0.0")
    token = settings.lock.secret
    assert len(token) >= 32 and token != ServerOptions(host="0.0.0.0").lock.secret
    for enter in (
        lambda client, secret: client.get("/", params={"token": secret}),
        lambda client, secret: client.get("/config", headers={"Authorization": f"Bearer {secret}"}),
        lambda client, secret: client.post("/login", data={"username": "any", "password": secret}),
    ):
        client = connect(settings)
        for wrong in ("", token[:-1]):
            assert enter(client, wrong).status_code == client.get("/config").status_code == 401
        assert enter(client, token).status_code == client.get("/config").status_code == 200
        assert token not in client.cookies.values()


def test_a_login_leads_to_the_view_that_was_asked_for_and_is_no_token():
    client = connect(ServerOptions(auth="ädä:se:cret"), follow_redirects=False)
    assert "Rollscope" in client.get("/?tab=results").text
    assert client.get("/config?token=se:cret").status_code == 401
    assert "is wrong" in client.post("/", data={"username": "eve", "password": "se:cret"}).text
    entered = client.post("/?tab=compare&ids=a,b", data={"username": "ädä", "password": "se:cret"})
    assert entered.headers["location"] == "./?tab=compare&ids=a,b"
    assert client.get("/config").text == "inside /config"


@pytest.mark.parametrize("origin", ["http://other.test:7860", "http://lab.test:8888", "null", "http://[", ""])
@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "OPTIONS"])
def test_another_origin_is_refused(origin, method):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    response = connect(ServerOptions(hosted=True), "lab.test:7860").request(
        method, "/config", headers=headers
    )
    assert response.status_code == 403 and not any("access-control" in name for name in response.headers)


@pytest.mark.parametrize(
    ("host", "headers"),
    [
        ("lab.test:7860", {"Origin": "http://lab.test:7860"}),
        ("lab.test", {"Origin": "https://lab.test"}),
        ("127.0.0.1:7860", {"Origin": "http://lab.test:81", "X-Forwarded-Host": "lab.test:81, inner"}),
        ("127.0.0.1:7860", {"Origin": "https://lab.test", "Sec-Fetch-Site": "same-origin"}),
    ],
)
def test_the_pages_own_origin_is_served_and_granted_nothing(host, headers):
    response = connect(ServerOptions(hosted=True), host).post("/config", headers=headers)
    assert response.status_code == 200 and not any("access-control" in name for name in response.headers)


@pytest.mark.parametrize("kept", ["", "/rollscope"])
@pytest.mark.parametrize("path", ["/", "/config", "/rollscope/plotly.js"])
def test_a_proxy_may_keep_its_prefix_or_strip_it(kept, path):
    assert connect(ServerOptions(), root_path="/rollscope").get(kept + path).text == f"inside {path}"


def test_a_trusted_host_does_not_silently_yield_to_a_login():
    with pytest.raises(BadInput, match="--trust-host"):
        _ = ServerOptions(auth="ada:secret", trusted_hosts=("lab.test",)).lock
