"""The page's own addresses, beside Gradio's: scripts, uploads, videos and downloads."""

from __future__ import annotations

import re

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse, Response

from rollscope.errors import RollscopeError
from rollscope.workspace.examples import sample_archive
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.server import downloads, uploads
from rollscope_dashboard.ui import assets

_VIDEO = re.compile(r"seed-\d+(-policy|-again|-fine)?\.mp4")
_KEEP = {"Cache-Control": "private, max-age=86400"}


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/rollscope", include_in_schema=False)

    @router.get("/plotly.js")
    def plotly() -> Response:
        return FileResponse(assets.PLOTLY, media_type="text/javascript", headers=_KEEP)

    @router.put("/upload/{upload}")
    async def upload(upload: str, request: Request) -> Response:
        try:
            visit = await run_in_threadpool(site.visit, request)
            await uploads.receive(visit, upload, request.stream())
        except RollscopeError as error:
            return JSONResponse({"problem": site.public(str(error))}, 400)
        return JSONResponse({})

    @router.get("/video/{run}/{name}")
    def video(run: str, name: str, request: Request) -> Response:
        try:
            path = site.visit(request, writes=False).workspace_of(run).store.recordings(run).get(name)
        except RollscopeError as error:
            raise HTTPException(404, str(error)) from error
        if not _VIDEO.fullmatch(name) or path is None:
            raise HTTPException(404, "There is no such video.")
        return FileResponse(path, media_type="video/mp4", headers=_KEEP)

    @router.get("/download/{token}/{name}")
    def download(token: str, name: str, request: Request) -> Response:
        folder = downloads.folder_of(site.visit(request, writes=False).workspace.store)
        if not token.isalnum() or not (folder / token / name).is_file():
            raise HTTPException(404, "This download has expired. Ask for it again.")
        return FileResponse(folder / token / name, filename=name, media_type="application/octet-stream")

    @router.get("/sample.zip")
    def sample() -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="sample-cartpole.zip"'}
        return Response(sample_archive(), media_type="application/zip", headers=saved_as)

    return router
