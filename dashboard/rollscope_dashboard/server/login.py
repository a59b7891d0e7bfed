"""Who may come in: those with the login or the token, and this machine itself where it serves nobody else."""

from __future__ import annotations

import hashlib
import ipaddress
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rollscope_dashboard.access.cookies import setting_cookie
from rollscope_dashboard.server.origins import hosts_of
from rollscope_dashboard.ui import assets
from rollscope_dashboard.ui.rendering import render

_COOKIE_AGE_S = 30 * 86400
_MOST_FORM_BYTES = 1 << 14
# Gradio calls it while it starts, and it tells nothing.
_STARTUP = "/gradio_api/startup-events"


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return f".{name.lower()}".rstrip(".").endswith(".localhost")


def host_name(host: str) -> str:
    """Of a host with or without its port, or of a whole address."""
    try:
        return urlsplit(host if "//" in host else f"//{host}").hostname or ""
    except ValueError:
        return ""


def _equal(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


@dataclass(frozen=True)
class Lock:
    secret: str
    user: str | None = None
    """With a user the secret is their password, and otherwise a token."""
    open_here: bool = False
    """This machine needs no token, as long as it calls the server by a loopback name."""
    trusted_hosts: tuple[str, ...] = ()

    def is_open_to(self, request: Request) -> bool:
        """Any other name may be one that a foreign site has pointed at this machine, or a proxy's."""
        names = {host_name(host) for host in hosts_of(request.headers)}
        strange = {name for name in names if not is_loopback(name)}
        if self.trusted_hosts:
            return strange <= set(self.trusted_hosts)
        client = request.headers.get("x-real-ip") or (request.client.host if request.client else "")
        return self.open_here and not strange and is_loopback(client) and "forwarded" not in request.headers

    def opens_for(self, user: str, secret: str) -> bool:
        if self.user is None:
            return _equal(secret.strip(), self.secret)
        return _equal(user.strip(), self.user) & _equal(secret, self.secret)


class RequireLogin:
    """A login lasts until the server stops. `/login` is where `gradio_client` sends its `auth`."""

    def __init__(self, app: ASGIApp, lock: Lock, on_refusal: Callable[[], None]) -> None:
        self._app, self._lock, self._on_refusal = app, lock, on_refusal
        self._pass = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, lock = Request(scope, receive), self._lock
        # A browser sends a cookie to every port of a host, and each may have a Rollscope of its own.
        server = hashlib.sha256(f"{socket.gethostname()} {scope['server']}".encode()).hexdigest()[:8]
        cookie = f"rollscope-login-{server}"
        admitting = setting_cookie(scope, send, cookie, self._pass, _COOKIE_AGE_S)
        if request.method == "POST" and scope["path"] in ("/", "/login"):
            form = await _form(request)
            is_right = lock.opens_for(form.get("username", ""), form.get("password", ""))
            await self._answer(request, is_right)(scope, receive, admitting if is_right else send)
        elif self._has_token(request):
            await self._app(scope, receive, admitting)
        elif (
            _equal(request.cookies.get(cookie, ""), self._pass)
            or lock.is_open_to(request)
            or scope["path"] == _STARTUP
        ):
            await self._app(scope, receive, send)
        else:
            self._on_refusal()
            await self._refusal(request, "token" in request.query_params)(scope, receive, send)

    def _has_token(self, request: Request) -> bool:
        offered = (
            request.query_params.get("token", ""),
            request.headers.get("authorization", "").partition(" ")[2],
        )
        return self._lock.user is None and any(self._lock.opens_for("", one) for one in offered)

    def _answer(self, request: Request, is_right: bool) -> Response:
        if not is_right:
            return self._refusal(request, was_wrong=True)
        if request.scope["path"] == "/login":
            return JSONResponse({"success": True})
        # Relative, so that it keeps a proxy's prefix, and to the view that the link named.
        view = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        return RedirectResponse(f"./?{urlencode(view, safe=',')}".removesuffix("?"), 303)

    def _refusal(self, request: Request, was_wrong: bool) -> Response:
        has_user = self._lock.user is not None
        if request.scope["path"] != "/":
            problem = "Log in first." if has_user else "Give the token that the server printed."
            return JSONResponse({"detail": problem}, 401)
        page = render("login.document", has_user, was_wrong, assets.read("content.css", "page.css"))
        # Where a login was asked for, its form is the page, and a health check finds the server well.
        status = 200 if has_user and not was_wrong else 401
        return HTMLResponse(page, status, {"Cache-Control": "no-store"})


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            return {}
    return dict(parse_qsl(body.decode(errors="replace")))
