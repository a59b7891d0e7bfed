"""Stands before Gradio, and lets through only the requests that the page and the API make."""

from __future__ import annotations

import json
import re
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rollscope_dashboard.access.allowance import UploadAllowance
from rollscope_dashboard.access.transit import clear_older_than, gradio_cache
from rollscope_dashboard.server.origins import GUARDED

# Gradio's other routes serve its upload cache to anyone, fetch other hosts, or are for its developers.
_OPEN = re.compile(
    r"(component_server|info|upload|startup-events|login_check|app_id|cancel|reset"
    r"|queue/(join|data)|(heartbeat|run|call)/.+)/?"
)
_CALLS = re.compile(r"(component_server|queue/join|(run|call)/.+)/?")
_MOST_CALL_BYTES = 4 << 20
_FORM_BYTES = 1 << 16
_WAITING_UPLOADS = 8
_UNCLAIMED_AFTER_S = 120


def _names_a_url(value: Any) -> bool:
    """Gradio would download a file that is given by its address, whatever its size."""
    if isinstance(value, dict):
        path = value.get("path")
        is_file = "meta" in value and isinstance(path, str)
        return (is_file and "://" in str(path)) or any(map(_names_a_url, value.values()))
    return isinstance(value, list) and any(map(_names_a_url, value))


class RequestFilter:
    def __init__(self, app: ASGIApp, most_upload_bytes: int) -> None:
        self._app, self._most_upload_bytes = app, most_upload_bytes

    def _refuse_upload(self, length: str) -> tuple[int, str] | None:
        """Gradio limits each file, but neither their number nor what waits unclaimed in its cache."""
        cache, most = gradio_cache(), self._most_upload_bytes
        if not length.isdigit() or int(length) > most + _FORM_BYTES:
            return 413, UploadAllowance.per_upload(most).refusal
        clear_older_than(cache, _UNCLAIMED_AFTER_S)
        if sum(path.stat().st_size for path in cache.glob("*/*")) > _WAITING_UPLOADS * most:
            return 503, "Too many uploads are waiting. Try again in two minutes, or upload on the page."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, (_, marker, route) = Headers(scope=scope), scope["path"].partition("/gradio_api/")
        refusal: tuple[int, str] | None = None
        if GUARDED not in scope:
            refusal = 500, "This version of Gradio bypasses the login. Install the one in requirements.txt."
        elif marker and not _OPEN.fullmatch(route):
            refusal = 404, "Not found."
        elif route.startswith("upload"):
            refusal = self._refuse_upload(headers.get("content-length", ""))
        elif scope["method"] == "POST" and _CALLS.fullmatch(route):
            refusal, receive = await _checked_call(receive)
        if refusal:
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        else:
            await self._app(scope, receive, send)


async def _checked_call(receive: Receive) -> tuple[tuple[int, str] | None, Receive]:
    """Reads the body, and returns a way to read it again."""
    body, more = b"", True
    while more and len(body) <= _MOST_CALL_BYTES:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    if len(body) > _MOST_CALL_BYTES:
        return (413, "The request is too large."), again
    try:
        if _names_a_url(json.loads(body)):
            return (400, "Upload the file itself; an address is not fetched."), again
    except (ValueError, RecursionError):
        return (400, "The request is not JSON."), again
    return None, again
