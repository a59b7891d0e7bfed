"""The Gradio component that shows a tab's sections and carries out its actions.

The browser sends the address bar's query and, for an action, a form's fields; static/panel.js is the other
half, and docs/page-contract.md has their contract. The server keeps no view state, so
a reload, a second browser and a link all show the same thing.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gradio as gr

from rollscope.errors import RollscopeError
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.rendering import Section, render
from rollscope_dashboard.ui.wording import for_page

_log = logging.getLogger(__name__)
_ONLY_READING = (None, "video", "traces", "diagnosing", "gathering")
_UNEXPECTED = "Something went wrong on the server; its log has the details. Nothing stored was lost."


@dataclass(frozen=True)
class Reply:
    """What follows an action. The tab is drawn again in any case."""

    message: str = ""
    problems: tuple[str, ...] = ()
    go: str = ""
    """A view to open, from `link`."""
    download: str = ""
    """The address of a file to save."""
    html: str | None = None
    """For a part that loads by itself, such as a video: what takes its place."""

    @staticmethod
    def to(error: Exception) -> Reply:
        if isinstance(error, RollscopeError):
            return Reply(problems=(for_page(str(error)),))
        _log.error("A request failed.", exc_info=error)
        return Reply(problems=(_UNEXPECTED,))

    def for_browser(self, site: Site) -> dict[str, Any]:
        html = self.html and site.public(self.html)
        return vars(replace(self, html=html, problems=tuple(map(site.public, self.problems))))


Show = Callable[[Visit, Fields], list[Section]]
Action = Callable[[Visit, Fields], Reply]


@dataclass(frozen=True)
class Tab:
    name: str
    show: Show
    actions: Mapping[str, Action] = field(default_factory=dict)

    def respond(self, site: Site, request: Any, call: Mapping[str, Any]) -> dict[str, Any]:
        try:
            place = {str(key): str(value) for key, value in call.get("place", {}).items()}
            action, fields = call.get("action"), Fields(call.get("fields") or {})
            visit = Visit.of(site, request, place, writes=action not in _ONLY_READING)
            if action is not None:
                return self.actions[action](visit, fields).for_browser(site)
            return self._draw(site, visit, fields, call)
        except Exception as error:
            return Reply.to(error).for_browser(site)

    def _draw(self, site: Site, visit: Visit, fields: Fields, call: Mapping[str, Any]) -> dict[str, Any]:
        revision, busy = site.revision(
            visit.workspace, [visit.place.get("id", ""), *visit.place.get("ids", "").split(",")[:8]]
        )
        revision += f" {visit.workspace.library.revision()}"
        if call.get("revision") == revision:
            return {"revision": revision, "busy": busy}
        known = call.get("stamps") or {}
        sections = [
            {"name": one.name, "slot": one.slot, "stamp": one.stamp}
            | ({} if known.get(one.name) == one.stamp else {"html": site.public(one.html)})
            for one in self.show(visit, fields)
        ]
        return {"revision": revision, "busy": busy, "sections": sections}


def panel(
    site: Site,
    tab: Tab,
) -> gr.HTML:
    def respond(call: dict[str, Any], request: gr.Request) -> dict[str, Any]:
        return tab.respond(site, request, call)

    return gr.HTML(
        html_template=str(render("frames.panel", tab.name)),
        js_on_load=f"rollscope.mount({tab.name!r}, element, server)",
        server_functions=[respond],
        apply_default_css=False,
        elem_id=f"{tab.name}-panel",
    )
