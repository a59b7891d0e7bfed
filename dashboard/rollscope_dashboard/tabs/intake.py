"""The ways in which files enter the library from the page: an upload, the Hub, a path on the server."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from rollscope.analysis.numbers import counted
from rollscope.errors import BadInput
from rollscope.workspace import Added, Readiness, TooLarge, bundle_of, import_runs, is_run_archive
from rollscope_dashboard.access import roots
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.ui.wording import choices


def browser(visit: Visit) -> str:
    try:
        return render(
            "checkpoints.browser", visit, roots.listing(visit.place["browse"].strip(), visit.site.roots)
        )
    except BadInput as error:
        return render("parts.problem", str(error))


def announce(added: Added) -> Reply:
    if added.attached:
        return Reply(f"Added the files to {added.attached.name}.")
    new, parts = len(added.entries) - added.known, []

    def which(count: int) -> str:
        return added.entries[0].name if len(added.entries) == 1 else counted(count, "checkpoint")

    if new:
        parts.append(f"Added {which(new)}.")
    if added.known:
        parts.append(f"{which(added.known)} {'was' if added.known == 1 else 'were'} in the library already.")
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


def add_upload(visit: Visit, named: Mapping[str, Path]) -> Reply:
    library = visit.workspace.library
    if id := visit.place.get("attach"):
        return announce(Added(attached=library.attach(id, bundle_of(named))))
    if named and all(map(is_run_archive, named.values())):
        return _import(visit, named)
    return announce(library.add_files(named, _waiting(visit)))


def _waiting(visit: Visit) -> str | None:
    """The entry whose card is on show, if it lacks something."""
    id = visit.place.get("id")
    shown = next((one for one in visit.workspace.library.entries() if not id or one.id == id), None)
    return shown.id if shown and Readiness.of(shown).lacks else None


def _import(visit: Visit, archives: Mapping[str, Path]) -> Reply:
    if visit.site.hosted:
        raise BadInput(
            "This is an exported run, and a public server shows only what it played itself. "
            "Import it on your own machine."
        )
    imported, problems = [], []
    for name, archive in archives.items():
        try:
            imported.append(import_runs(visit.workspace, archive))
        except BadInput as error:
            problems.append(f"{name}: {error}" if len(archives) > 1 else str(error))
    if not imported:
        raise BadInput(" ".join(problems))
    message = " ".join(one.message for one in imported)
    return Reply(message, tuple(problems), link("results", id=imported[-1].runs[0].batch))


def add_from_hub(visit: Visit, fields: Fields) -> Reply:
    """A host's own token must not open its private repositories to strangers."""
    site, name = visit.site, "hf://" + fields.text("repo").removeprefix("hf://")
    allowance = site.upload_allowance(visit.workspace)
    try:
        return announce(
            visit.workspace.library.add_from_hub(name, allowance.most_bytes, anonymous=site.hosted)
        )
    except TooLarge as error:
        raise BadInput(allowance.refusal if allowance.is_disk else str(error)) from error


def add_path(visit: Visit, fields: Fields) -> Reply:
    path = roots.allowed_path(fields.text("path"), visit.site.roots)
    allowed = partial(roots.is_allowed, roots=visit.site.roots)
    return announce(visit.workspace.library.add_path(path, allowed, _waiting(visit), visit.site.code))


ACTIONS = {"path": add_path, "hub": add_from_hub}
