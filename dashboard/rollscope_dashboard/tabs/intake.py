"""The ways in which files enter the library from the page: an upload, the Hub, a path on the server."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from rollscope.analysis.numbers import counted
from rollscope.checkpoints.checkpoint import gather_with_companions
from rollscope.checkpoints.extras import extras_among
from rollscope.errors import BadInput
from rollscope.exports.importing import import_runs, is_run_archive
from rollscope.files import hub
from rollscope.files.bundle import Bundle, bundle_of
from rollscope.store.library import Entry
from rollscope.workspace.library import Added
from rollscope_dashboard.access import roots
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.server.uploads import uploaded
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.ui.wording import choices
from rollscope_dashboard.views import card


def browser(visit: Visit) -> str:
    try:
        return render(
            "checkpoints.browser", visit, roots.listing(visit.place["browse"].strip(), visit.site.roots)
        )
    except BadInput as error:
        return render("parts.problem", str(error))


def announce(added: Added) -> Reply:
    new, parts = len(added.entries) - added.known, []
    if new:
        parts.append(
            f"Added {added.entries[0].name if len(added.entries) == 1 else counted(new, 'checkpoint')}."
        )
    if added.known:
        which = added.entries[0].name if len(added.entries) == 1 else counted(added.known, "checkpoint")
        parts.append(f"{which} {'was' if added.known == 1 else 'were'} in the library already.")
    if added.shared:
        parts.append(
            f"Stored {', '.join(added.shared)}"
            + ("." if added.completed else "; now add a checkpoint that uses it.")
        )
    if added.completed:
        parts.append(f"That completes {', '.join(entry.name for entry in added.completed)}.")
    if added.logs:
        parts.append(f"Added {counted(len(added.logs), 'training log')}.")
    if added.unused:
        parts.append(f"Not used: {choices([PurePosixPath(name).name for name in added.unused], 6)}.")
    ids = [entry.id for entry in (*added.entries, *added.completed)]
    first = next(iter([*ids, *(log.id for log in added.logs)]), None)
    return Reply(
        " ".join(parts),
        added.problems,
        link("checkpoints", id=first, added=",".join(ids) if len(ids) > 1 else None),
    )


def add_upload(visit: Visit, fields: Fields) -> Reply:
    library = visit.workspace.library
    with uploaded(visit, fields.text("upload")) as named:
        if fields.text("id"):
            return Reply(f"Added the files to {library.attach(fields.text('id'), bundle_of(named)).name}.")
        if len(named) == 1 and is_run_archive(*named.values()):
            return _import(visit, *named.values())
        return _add(visit, bundle_of(named))


def _add(visit: Visit, bundle: Bundle, given: tuple[str, ...] = ()) -> Reply:
    """Files that are nothing by themselves go to the card on show, if that is waiting for some."""
    library, entry = visit.workspace.library, _waiting(visit)
    try:
        return announce(library.add(bundle, given=given))
    except BadInput:
        if entry is None or not extras_among(bundle):
            raise
    return Reply(f"Added the files to {library.attach(entry.id, bundle).name}.")


def _waiting(visit: Visit) -> Entry | None:
    id = visit.place.get("id")
    shown = next((one for one in visit.workspace.store.library.entries() if not id or one.id == id), None)
    return shown if shown and card.lacks(shown) else None


def _import(visit: Visit, archive: Path) -> Reply:
    if visit.site.hosted:
        raise BadInput(
            "This is an exported run, and a public server shows only what it played itself. "
            "Import it on your own machine."
        )
    imported = import_runs(visit.workspace, archive)
    return Reply(imported.message, go=link("results", id=imported.runs[0].batch))


def add_from_hub(visit: Visit, fields: Fields) -> Reply:
    """A host's own token must not open its private repositories to strangers."""
    site, name = visit.site, "hf://" + fields.text("repo").removeprefix("hf://")
    allowance = site.upload_allowance(visit)
    with TemporaryDirectory(dir=visit.workspace.store.cache) as scratch:
        try:
            folder = hub.download(name, Path(scratch), allowance.most_bytes, anonymous=site.hosted)
        except hub.TooLarge as error:
            raise BadInput(allowance.refusal if allowance.is_disk else str(error)) from error
        return announce(
            visit.workspace.library.add(
                replace(
                    gather_with_companions([folder], lambda path: path.is_relative_to(scratch)), origin=""
                ),
                given=(name,),
            )
        )


def add_path(visit: Visit, fields: Fields) -> Reply:
    path = roots.allowed_path(fields.text("path"), visit.site.roots)
    return _add(visit, roots.bundle_at(path, visit.site.roots), (str(path),))


ACTIONS = {"upload": add_upload, "path": add_path, "hub": add_from_hub}
