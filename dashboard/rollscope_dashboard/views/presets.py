"""The ways in which a planner can act, each with the time that it would take on this machine."""

from __future__ import annotations

import time
from dataclasses import replace

from rollscope.analysis.numbers import counted, duration
from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.jobs.planning import Request
from rollscope.store.library import Entry
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply
from rollscope_dashboard.ui.rendering import render

# Timing takes seconds, and every click on a card draws it again. The machine's load changes, though.
_KEPT_S = 300
_timings: dict[str, tuple[float, float]] = {}
"""When it was measured, and the seconds, by what was timed."""


def load_presets(visit: Visit, fields: Fields) -> Reply:
    workspace, entry = visit.workspace, visit.workspace.store.library.get(fields.text("id"))
    asked = Request(env=fields.text("env") or None, episodes=fields.whole("episodes", "Episodes"))
    spec = workspace.plan_entry(entry.id, asked).spec
    request = Request(spec.env.id, spec.env.args, spec.episodes)
    keys = {key for preset in entry.card.presets for key in preset.answers}
    kept = {key: value for key, value in entry.source.answers.items() if key not in keys}
    base, rows = workspace.library.checkpoint(entry.id), []
    for index, preset in enumerate(entry.card.presets):
        checkpoint = replace(base, answers={**kept, **preset.answers})
        seconds = _seconds(workspace, entry, checkpoint, request)
        rows.append((index, preset.label, duration(seconds), _values(checkpoint.card) == _values(entry.card)))
    return Reply(html=render("checkpoints.presets", entry, rows, counted(spec.episodes, "episode")))


def _seconds(workspace: Workspace, entry: Entry, checkpoint: Checkpoint, request: Request) -> float:
    key, now = f"{entry.source.hash} {checkpoint.answers} {request}", time.monotonic()
    for old, (measured, _) in _timings.copy().items():
        if now - measured > _KEPT_S:
            _timings.pop(old, None)
    if (timing := _timings.get(key)) is None:
        seconds = workspace.jobs.estimate_seconds(workspace.jobs.plan(checkpoint, request))
        timing = _timings[key] = now, seconds
    return timing[1]


def _values(card: Card) -> dict[str, str | None]:
    return {setting.key: setting.value for setting in card.settings}


def use_preset(visit: Visit, fields: Fields) -> Reply:
    entry = visit.workspace.store.library.get(fields.text("id"))
    presets = entry.card.presets
    chosen = presets[(fields.whole("preset", "The preset") or 0) % len(presets)]
    cleared: dict[str, str | None] = {key: None for preset in presets for key in preset.answers}
    visit.workspace.library.answer(entry.id, {**cleared, **chosen.answers})
    return Reply()


ACTIONS = {"presets": load_presets, "preset": use_preset}
