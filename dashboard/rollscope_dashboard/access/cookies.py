"""The cookies that hold a browser's secrets."""

from __future__ import annotations

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Scope, Send


def setting_cookie(scope: Scope, send: Send, name: str, secret: str, age_s: int) -> Send:
    """A `send` whose response also sets the cookie."""
    secure = "https" in (scope["scheme"], Headers(scope=scope).get("x-forwarded-proto"))
    # A Space is shown in a frame of another site, where only such a cookie is kept.
    reach = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"
    cookie = f"{name}={secret}; Path=/; HttpOnly; Max-Age={age_s}; {reach}"

    async def with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", cookie)
        await send(message)

    return with_cookie
