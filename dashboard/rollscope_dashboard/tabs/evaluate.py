"""The Evaluate tab: choose checkpoints and settings, see what will run, and start it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import gradio as gr

from rollscope.envs import catalogue
from rollscope.envs.arguments import parse_argument_line
from rollscope.errors import BadInput, Notice
from rollscope.formats import baselines
from rollscope.jobs.planning import Request
from rollscope.rollout.spec import RunSpec
from rollscope.store.library import Entry
from rollscope.workers.devices import count_gpus
from rollscope.workspace.workspace import Workspace
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.tabs.checkpoints import start_sweep_of
from rollscope_dashboard.tabs.results import cancel
from rollscope_dashboard.ui import wording
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply, Tab, panel
from rollscope_dashboard.ui.rendering import Section, render
from rollscope_dashboard.views import presets
from rollscope_dashboard.views.progress import progress

_MOST_PREVIEWED = 24
_MOST_REMEMBERED = 1000
# static/panel.js drops the same fields from its draft.
_OF_ONE_TASK = ("envs", "arguments", "horizon", "rule", "amount", "min_return", "min_success", "last")
_DELETED = "A checkpoint that was chosen here has been deleted from the library. Remove it, and choose again."
_previews: dict[str, _Previewed] = {}


def _request(fields: Fields) -> Request:
    return Request(
        env_args=parse_argument_line(fields.text("arguments")),
        episodes=fields.whole("episodes", "The number of episodes"),
        seed=fields.whole("seed", "The seed") or 0,
        horizon=fields.whole("horizon", "The horizon"),
        success=fields.success_rule(),
        stochastic=fields.text("actions") == "sampled",
        device=fields.text("device") or "auto",
        gate=fields.gate(),
    )


def _entries(visit: Visit, fields: Fields) -> list[Entry]:
    known = {entry.id: entry for entry in visit.workspace.store.library.entries()}
    if not known.keys() >= set(fields.texts("checkpoints")):
        raise BadInput(_DELETED)
    return [known[id] for id in fields.texts("checkpoints")]


@dataclass(frozen=True)
class _Previewed:
    entry: Entry
    env: str | None
    spec: RunSpec | None = None
    success: str | None = None
    warnings: tuple[Notice, ...] = ()
    problem: str = ""


def _preview(workspace: Workspace, entry: Entry, request: Request) -> _Previewed:
    """Planning reads the checkpoint's files, and the tab is drawn twice a second while a run is under way."""
    key = f"{entry!r} {request!r}"
    if (found := _previews.get(key)) is None:
        try:
            plan = workspace.plan_entry(entry.id, request)
            found = _Previewed(entry, request.env, plan.spec, plan.success, plan.warnings)
        except BadInput as error:
            found = _Previewed(entry, request.env, problem=str(error))
        if len(_previews) > _MOST_REMEMBERED:
            _previews.clear()
        _previews[key] = found
    return found


def show(visit: Visit, fields: Fields) -> list[Section]:
    workspace, envs = visit.workspace, fields.texts("envs")
    crossed: Sequence[str | None] = envs if envs else (None,)
    try:
        pairs = [(entry, env) for entry in _entries(visit, fields) for env in crossed]
        request = _request(fields)
        rows = [
            _preview(workspace, entry, replace(request, env=env)) for entry, env in pairs[:_MOST_PREVIEWED]
        ]
        more = len(pairs) - len(rows)
        preview = render("evaluate.preview", rows, more, fields.texts("baselines"), envs, request.gate)
    except BadInput as error:
        preview = render("parts.problem", str(error))
    active = [workspace.result(run) for run in workspace.store.runs.active()]
    return [Section("preview", preview), Section("progress", progress(visit, active))]


def start(visit: Visit, fields: Fields) -> Reply:
    ids = [*fields.texts("checkpoints"), *fields.texts("baselines")]
    return Reply(
        go=link("results", id=visit.workspace.start_batch(ids, _request(fields), fields.texts("envs")))
    )


def sweep(visit: Visit, fields: Fields) -> Reply:
    entries, envs = _entries(visit, fields), fields.texts("envs")
    if not entries or len(envs) > 1:
        raise BadInput("A sweep takes the checkpoints of one training run, on one environment.")
    request = replace(_request(fields), env=next(iter(envs), None))
    every = fields.whole("every", "The steps between checkpoints")
    if every is not None and every < 1:
        raise BadInput("The steps between checkpoints must be at least 1.")
    return start_sweep_of(visit, [entry.id for entry in entries], request, every, fields.texts("baselines"))


TAB = Tab("evaluate", show, {"start": start, "sweep": sweep, "cancel": cancel, **presets.ACTIONS})


def _form() -> dict[str, Any]:
    """The inputs by field name. Numbers are text, so that an empty one can mean the default."""
    form: dict[str, Any] = {}

    def box(key: str, label: str, placeholder: str) -> None:
        form[key] = gr.Textbox(label=label, placeholder=placeholder, max_lines=1, min_width=130)

    form["checkpoints"] = gr.Dropdown([], multiselect=True, label="Checkpoints", elem_id="pick-checkpoints")
    form["envs"] = gr.Dropdown(
        [task.id for task in catalogue.tasks()],
        value=[],
        multiselect=True,
        allow_custom_value=True,
        label="Environments",
        info="Leave empty for each checkpoint's own. With several, every checkpoint plays each.",
        elem_id="pick-envs",
    )
    with gr.Row():
        box("episodes", "Episodes", "100 (10 if slow)")
        box("seed", "First seed", "0")
        box("horizon", "Horizon", "the task's own")
    with gr.Row():
        rules = [("The environment's own", ""), *((label, key) for key, label in wording.RULES.items())]
        form["rule"] = gr.Dropdown(rules, value="", label="Success", filterable=False, scale=2, min_width=240)
        box("amount", "The rule's N or X", "")
    with gr.Row():
        form["actions"] = gr.Radio(["deterministic", "sampled"], value="deterministic", label="Actions")
        names = [(kind, baselines.PREFIX + kind) for kind in baselines.KINDS]
        form["baselines"] = gr.CheckboxGroup(names, label="Baselines, as reference lines")
    with gr.Accordion("Device, environment arguments, gates and sweeps", open=False):
        with gr.Row():
            devices = ["auto", "cpu", *(f"cuda:{index}" for index in range(count_gpus()))]
            form["device"] = gr.Dropdown(
                devices, value="auto", label="Device", filterable=False, min_width=130
            )
            box("arguments", "Environment arguments", "goal=easy gravity=-9.8")
        with gr.Row():
            box("min_return", "Minimum return", "no gate")
            box("min_success", "Minimum success, %", "no gate")
        with gr.Row():
            box("last", "Judge the last … episodes", "all")
            judged = [("the estimate", "estimate"), ("the interval's lower end", "lower")]
            form["judge"] = gr.Dropdown(
                judged, value="estimate", label="Judge", filterable=False, min_width=130
            )
        box("every", "In a sweep, one checkpoint per … training steps", "every checkpoint")
    return form


def build(site: Site) -> None:
    with gr.Row(elem_id="evaluate-columns"):
        with gr.Column(scale=5, min_width=280):
            form = _form()
        with gr.Column(scale=5, min_width=280):
            preview = panel(site, TAB)

    def offer_checkpoints(event: gr.EventData, request: gr.Request) -> gr.Dropdown:
        entries = site.visit(request, writes=False).workspace.store.library.entries()
        names = {entry.id: entry.name for entry in entries}
        # The newest is offered to someone who has chosen none yet. It never stands in for a deleted one.
        picked = list(map(str, event.pick or ())) or list(names)[:1]
        names |= {id: "(deleted)" for id in picked if id not in names}
        return gr.Dropdown([(name, id) for id, name in names.items()], value=picked)

    # The panel fires `select` whenever its tab comes into view, `clear` when a link picks other
    # checkpoints, and `load` if a reload emptied the form.
    preview.select(
        offer_checkpoints,
        None,
        form["checkpoints"],
        show_progress="hidden",
        api_visibility="private",
        queue=False,
    )
    inputs, keys = list(form.values()), json.dumps(list(form))
    restore = f"(...values) => rollscope.restore('evaluate', {keys}, values)"
    draft = f"(...values) => rollscope.draft('evaluate', {keys}, values)"
    # Another checkpoint's environment, arguments and rules must not carry over to one that was just picked.
    defaults = {key: form[key].value or ([] if key == "envs" else "") for key in _OF_ONE_TASK}
    reset = f"() => {json.dumps(list(defaults.values()))}"
    preview.clear(None, None, [form[key] for key in defaults], js=reset, api_visibility="private")
    preview.load(None, inputs, inputs, js=restore, api_visibility="private")
    gr.on([one.change for one in inputs], None, inputs, js=draft, api_visibility="private")
