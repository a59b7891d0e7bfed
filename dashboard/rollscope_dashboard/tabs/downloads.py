"""Files made for a visitor to save: reports, data and videos."""

from __future__ import annotations

import re
import secrets

from rollscope.errors import BadInput
from rollscope.workspace import SUFFIXES, export
from rollscope_dashboard.access.transit import clear_older_than
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.report.document import report
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply

_KINDS = ("html", *(suffix[1:] for suffix in SUFFIXES))
_KEPT_S = 600


def prepare(visit: Visit, fields: Fields) -> Reply:
    """Makes the file first, so that a failure is a message on the page and not a broken download."""
    ids, kind, seed = fields.text("ids").split(","), fields.text("kind"), fields.whole("seed", "The seed")
    if kind not in _KINDS:
        raise BadInput(f"There is no export as {kind!r}. Choose one of: {', '.join(_KINDS)}.")
    results = list({result.run.id: result for id in ids for result in visit.results(id)}.values())
    if not results:
        raise BadInput("There are no runs to export yet.")
    name = results[0].run.name if len(results) == 1 else ""
    name = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[:60] or "rollscope"
    name += "" if seed is None else f"-seed-{seed}"
    folder, remarks = visit.workspace.transit / "downloads", []
    clear_older_than(folder, _KEPT_S)
    visit.site.make_room_for_download(visit.workspace)
    target = folder / secrets.token_hex(10) / f"{name}.{kind}"
    target.parent.mkdir(parents=True)
    if kind == "html":
        target.write_text(report(visit, ids, compared=visit.place.get("tab") == "compare"), encoding="utf-8")
    else:
        runs = [(visit.workspace_of(result.run.id), result.run) for result in results]
        mine, most = all(visit.owns(result.run.id) for result in results), visit.site.most_upload_bytes
        remarks = export(
            runs, target, with_checkpoint=mine, with_batch=mine, most_trajectory_bytes=most, seed=seed
        )
    return Reply(" ".join(remarks), download=f"rollscope/download/{target.parent.name}/{target.name}")


ACTIONS = {"download": prepare}
