"""A checkpoint's readings, each with the return that it got in a trial, for the user to confirm one."""

from __future__ import annotations

from rollscope.analysis import readings
from rollscope.workspace import Readiness, Trial, as_reading, try_readings
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.rendering import render
from rollscope_dashboard.ui.reply import Reply
from rollscope_dashboard.views.card import sharing_reading


def load_trial(visit: Visit, fields: Fields) -> Reply:
    entry = visit.workspace.library.get(fields.text("id"))
    found = try_readings(visit.workspace, entry.id)
    if not isinstance(found, Trial):
        episodes = Readiness.of(entry).episodes(visit.workspace)
        return Reply(html=render("readings.settled", entry, found, episodes))
    rows = [(as_reading(one.answers), one) for one in readings.shown(found)]
    for_script = readings.ask_for_script(entry.source.format, entry.source.sorting)
    words = readings.what_was_tried(found), readings.verdict(found), for_script
    return Reply(html=render("readings.trial", entry, found, rows, *words, sharing_reading(visit, entry)))
