"""Keeps other sites out: a page elsewhere may link to this one, but can neither read nor act in it."""

from __future__ import annotations

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

GUARDED = "rollscope.guarded"
"""The key that marks a request as having passed."""
# This machine's notebooks and editors may show the page.
_FRAMED_HERE = b"frame-ancestors 'self' http://localhost:* http://127.0.0.1:* vscode-webview: vscode-file:"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_REFUSAL = (
    "Another site may link to this page, but not act in it. A proxy in front of it must pass on the Host "
    "header with its port, or X-Forwarded-Host."
)


def hosts_of(headers: Headers) -> list[str]:
    """Those that the request was sent to, each with its port if it has one. A proxy may add the first."""
    forwarded = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    return [*filter(None, [forwarded]), headers.get("host", "")]


def _is_origin_of(origin: str, host: str) -> bool:
    """The port counts too, since a machine's other ports belong to its other users."""
    try:
        theirs, ours = urlsplit(origin), urlsplit(f"//{host}")
        usual = _DEFAULT_PORTS.get(theirs.scheme)
        same_port = (theirs.port or usual) == (ours.port or usual)
    except ValueError:
        return False
    return usual is not None and theirs.hostname == ours.hostname and same_port


def is_foreign(method: str, headers: Headers) -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and loopback addresses, but `Origin` everywhere."""
    if site := headers.get("sec-fetch-site"):
        is_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        return site not in ("same-origin", "none") and not is_link
    origin = headers.get("origin")
    return origin is not None and not any(_is_origin_of(origin, host) for host in hosts_of(headers))


class SameOriginOnly:
    """It must stand outside Gradio's own CORS handling, which allows any origin beyond loopback."""

    def __init__(self, app: ASGIApp, may_be_framed: bool = False) -> None:
        """A Space is shown in a frame. Elsewhere, a site could trick someone into clicking in one."""
        self._app, self._added = app, [] if may_be_framed else [(b"content-security-policy", _FRAMED_HERE)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            # The page opens none, and a browser lets any site open one.
            await send({"type": "websocket.close"})
            return
        if is_foreign(scope["method"], Headers(scope=scope)):
            await JSONResponse({"detail": _REFUSAL}, 403)(scope, receive, send)
            return

        async def without_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message.get("headers", [])
                message["headers"] = [
                    one for one in headers if not one[0].startswith(b"access-control-")
                ] + self._added
            await send(message)

        await self._app({**scope, GUARDED: True}, receive, without_cors)
