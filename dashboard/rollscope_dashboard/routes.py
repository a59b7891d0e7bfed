"""The page's own addresses, beside Gradio's: scripts, uploads and videos."""

from __future__ import annotations

import re
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response

from rollscope.errors import RollscopeError
from rollscope.files import limits
from rollscope_dashboard import uploads
from rollscope_dashboard.site import Site

PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
_VIDEO = re.compile(r"seed-\d+(-policy|-again)?\.mp4")
_KEEP = {"Cache-Control": "private, max-age=86400"}


async def _require_login(request: Request) -> None:
    """The same login as Gradio's own routes."""
    if request.app.auth is not None and await request.app.get_current_user(request) is None:
        raise HTTPException(401, "Log in first.")


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/rollscope", dependencies=[Depends(_require_login)], include_in_schema=False)

    @router.get("/plotly.js")
    def plotly() -> Response:
        return FileResponse(PLOTLY, media_type="text/javascript", headers=_KEEP)

    @router.put("/upload/{upload}")
    async def upload(upload: str, request: Request) -> Response:
        try:
            await uploads.receive(site.visit(request), upload, request.stream(), limits.UPLOAD_BYTES)
        except RollscopeError as error:
            return JSONResponse({"problem": site.public(str(error))}, 400)
        return JSONResponse({})

    @router.get("/video/{run}/{name}")
    def video(run: str, name: str, request: Request) -> Response:
        try:
            path = site.visit(request).holder(run).store.videos / run / name
        except RollscopeError as error:
            raise HTTPException(404, str(error)) from error
        if not _VIDEO.fullmatch(name) or not path.is_file():
            raise HTTPException(404, "There is no such video.")
        return FileResponse(path, media_type="video/mp4", headers=_KEEP)

    return router
