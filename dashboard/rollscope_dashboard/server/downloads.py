"""Files made for a visitor to save: reports, data and videos."""

from __future__ import annotations

import re
from pathlib import Path

from rollscope.errors import BadInput
from rollscope.exports.model_card import model_card
from rollscope.exports.videos import GIF_SECONDS, as_gif, as_mp4
from rollscope.exports.writing import export
from rollscope.store.database import new_id
from rollscope.store.folder import Store
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.report.document import report
from rollscope_dashboard.server.uploads import clear_older_than
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply

_KINDS = ("html", "csv", "json", "npz", "zip", "md", "mp4", "gif")
_KEPT_S = 600


def folder_of(store: Store) -> Path:
    return store.transit / "downloads"


def prepare(visit: Visit, fields: Fields) -> Reply:
    """Makes the file first, so that a failure is a message on the page and not a broken download."""
    ids, kind, seed = fields.text("ids").split(","), fields.text("kind"), fields.whole("seed", "The seed")
    if kind not in _KINDS:
        raise BadInput(f"There is no export as {kind!r}. Choose one of: {', '.join(_KINDS)}.")
    results = list({result.run.id: result for id in ids for result in visit.results(id)}.values())
    if not results:
        raise BadInput("There are no runs to export yet.")
    room, folder = visit.site.download_room(visit), folder_of(visit.workspace.store)
    first, message = results[0], ""
    name = (
        re.sub(r"[^\w.-]+", "-", first.run.name, flags=re.ASCII).strip("-.")[:60] if len(results) == 1 else ""
    )
    name = (name or "rollscope") + ("" if seed is None else f"-seed-{seed}")
    clear_older_than(folder, _KEPT_S)
    target = folder / new_id() / f"{name}.{kind}"
    target.parent.mkdir(parents=True)
    if kind == "html":
        target.write_text(report(visit, ids, compared=visit.place.get("tab") == "compare"), encoding="utf-8")
    elif kind == "md":
        target.write_text(model_card(first), encoding="utf-8")
    elif kind in ("mp4", "gif"):
        video = visit.workspace_of(first.run.id).recorder.video(first.run, seed or 0)
        (as_gif if kind == "gif" else as_mp4)(video.path, target)
        if kind == "gif" and video.length / video.steps_per_second > GIF_SECONDS:
            message = f"A GIF holds the first {GIF_SECONDS} s. The MP4 has the whole episode."
    else:
        runs = [(visit.workspace_of(result.run.id), result.run) for result in results]
        mine = all(visit.owns(result.run.id) for result in results)
        export(runs, target, with_checkpoint=mine, with_batch=mine, most_trajectory_bytes=room)
    return Reply(message, download=f"rollscope/download/{target.parent.name}/{target.name}")


ACTIONS = {"download": prepare}
