"""Tells visitors apart by a secret that only their browser or API client holds."""

from __future__ import annotations

import hashlib
import secrets
from typing import Any

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from rollscope_dashboard.access.cookies import setting_cookie

COOKIE = "rollscope-visitor"
HEADER = "x-rollscope-key"
_SHORTEST_SECRET = 20
_COOKIE_AGE_S = 365 * 86400


def visitor_of(request: Any) -> str | None:
    """A name for the visitor's folder, from which their secret cannot be recovered."""
    held = (
        dict(request.headers).get(HEADER),
        dict(request.cookies).get(COOKIE),
        getattr(request, "session_hash", None),
    )
    secret = next((one for one in held if isinstance(one, str) and len(one) >= _SHORTEST_SECRET), None)
    return secret and hashlib.sha256(secret.encode()).hexdigest()[:32]


class GiveCookie:
    """Gives a secret to each browser that opens the page without one."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/" or COOKIE in HTTPConnection(scope).cookies:
            await self._app(scope, receive, send)
            return
        secret = secrets.token_urlsafe(24)
        await self._app(scope, receive, setting_cookie(scope, send, COOKIE, secret, _COOKIE_AGE_S))
