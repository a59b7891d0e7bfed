"""The Checkpoints tab: bring files in, and keep the library."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from rollscope.analysis.numbers import counted
from rollscope.checkpoints.naming import step_in
from rollscope.checkpoints.registry import formats
from rollscope.envs import catalogue
from rollscope.envs.arguments import parse_argument_line
from rollscope.envs.spec import EnvSpec
from rollscope.envs.switches import with_truth_values
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.store.library import EXAMPLE, Entry, Log
from rollscope.workspace.examples import LONGEST_HORIZON, add_examples
from rollscope.workspace.library import Added
from rollscope.workspace.sweeps import start_sweep
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit, link
from rollscope_dashboard.tabs import intake
from rollscope_dashboard.ui.fields import Fields
from rollscope_dashboard.ui.panel import Reply, Tab, panel
from rollscope_dashboard.ui.rendering import Section, render
from rollscope_dashboard.views import card, episode, logs, presets
from rollscope_dashboard.views.welcome import welcome

_MOST_LISTED = 200
_GONE = "That checkpoint is not in the library. It was deleted or has expired."


def _matches(entry: Entry, search: str) -> bool:
    env = entry.env or entry.card.env
    text = " ".join(
        [entry.name, *entry.tags, entry.card.framework, entry.card.algorithm, env.id if env else ""]
    )
    return all(word in text.lower() for word in search.lower().split())


def _by_name(entry: Entry) -> str:
    """So that `model_9` comes before `model_10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name.lower())


def show(visit: Visit, fields: Fields) -> list[Section]:
    shelf = visit.workspace.store.library
    entries, all_logs = shelf.entries(), shelf.logs()
    id = visit.place.get("id")
    everything: list[Entry | Log] = [*entries, *all_logs]
    chosen = next((one for one in everything if not id or one.id == id), None)
    by_name = sorted(entries, key=_by_name)
    matching = [entry for entry in by_name if _matches(entry, fields.text("search"))]
    rows = [(entry, card.lacks(entry)) for entry in matching[:_MOST_LISTED]]
    added_ids = visit.place.get("added")
    library = render(
        "checkpoints.library", rows, len(matching), chosen, shelf.shared_files(), all_logs, added_ids
    )
    sections = [*_ways_in(visit, entries), Section("list", library, "side")]
    added = [entry for entry in by_name if entry.id in (added_ids or "").split(",")]
    if len(added) > 1:
        waiting = sum(bool(card.lacks(one)) for one in added)
        banner = render("checkpoints.added", added, waiting, _look_like_steps(added))
        sections.append(Section("added", banner))
    if isinstance(chosen, Entry):
        sections.append(Section("card", card.card(visit, visit.workspace.library.current(chosen))))
    elif chosen:
        sections.append(Section("card", logs.log_card(visit, chosen, all_logs)))
    elif id:
        sections.append(Section("card", render("parts.problem", _GONE)))
    return sections


def _ways_in(visit: Visit, entries: Sequence[Entry]) -> list[Section]:
    readable = [one for one in formats() if one.name != "baseline"]
    runs = visit.workspace.store.runs
    is_new = not runs.batches() and not (visit.site.hosted and entries)
    untried = any(EXAMPLE in entry.tags and not runs.of_checkpoint(entry.id) for entry in entries)
    sections = [
        Section("intake", render("checkpoints.intake", visit, readable, untried and not is_new), "top")
    ]
    if is_new:
        sections.insert(0, Section("welcome", welcome(visit), "top"))
    if "browse" in visit.place and visit.site.roots:
        sections.append(Section("browser", intake.browser(visit), "top"))
    return sections


def _look_like_steps(entries: Sequence[Entry]) -> bool:
    """Whether their names end in different numbers, too large for seeds."""
    steps = {step_in(entry.name) for entry in entries}
    return len(steps) == len(entries) and None not in steps and max(filter(None, steps)) > 2 * len(entries)


def _ticked(others: Sequence[Entry], fields: Fields) -> list[Entry]:
    """Those that the form named, so that none which came in since gets an answer unseen."""
    ids = {id for group in fields.prefixed("also:").values() for id in group.split(",")}
    return [entry for entry in others if entry.id in ids]


def answer(visit: Visit, fields: Fields) -> Reply:
    library, id, key = visit.workspace.library, fields.text("id"), fields.text("key")
    others = _ticked(library.sharing_question(id, key), fields)
    library.answer(id, {key: fields.text("value") or None})
    problems = []
    for other in others:
        try:
            library.answer(other.id, {key: fields.text("value") or None})
        except BadInput as error:
            problems.append(f"{other.name}: {error}")
    served = len(others) - len(problems)
    return Reply(
        f"The answer also serves {counted(served, 'other checkpoint')}." if served else "", tuple(problems)
    )


def set_env(visit: Visit, fields: Fields) -> Reply:
    shelf = visit.workspace.store.library
    entry = shelf.get(fields.text("id"))
    arguments = parse_argument_line(" ".join([fields.text("arguments"), fields.text("choice")]))
    env = None
    if name := fields.text("env"):
        env = EnvSpec(name, with_truth_values(catalogue.match(name).task, arguments))
    elif arguments:
        raise BadInput("Choose the environment first, and then give its arguments.")
    others = _ticked(card.sharing_env_question(visit, entry), fields) if env else []
    for one in (entry, *others):
        shelf.remember_env(one.id, env)
    if env and (choice := card.readiness(shelf.get(entry.id)).choice):
        try:
            visit.workspace.jobs.check_env(entry.card, choice.spec)
        except BadInput:
            for one in (entry, *others):
                shelf.remember_env(one.id, one.env)
            raise
    return Reply(f"Also set for {counted(len(others), 'other checkpoint')}." if others else "")


def label(visit: Visit, fields: Fields) -> Reply:
    visit.workspace.library.label(fields.text("id"), fields.text("name"), fields.text("tags").split(","))
    return Reply("Saved.")


def delete(visit: Visit, fields: Fields) -> Reply:
    visit.workspace.library.delete(fields.text("id"))
    return Reply("Deleted from the library. Its results stay.", go=link("checkpoints"))


def use_shared(visit: Visit, fields: Fields) -> Reply:
    visit.workspace.library.use_shared(fields.text("id"), fields.text("hash"))
    return Reply()


def split(visit: Visit, fields: Fields) -> Reply:
    return intake.announce(Added(tuple(visit.workspace.library.split(fields.text("id"), fields.text("key")))))


def run(visit: Visit, fields: Fields) -> Reply:
    return Reply(go=link("results", id=visit.workspace.start_batch(fields.text("id").split(","), Request())))


def sweep(visit: Visit, fields: Fields) -> Reply:
    return start_sweep_of(visit, fields.text("id").split(","), Request())


def start_sweep_of(
    visit: Visit,
    ids: Sequence[str],
    request: Request,
    every: int | None = None,
    baselines: Sequence[str] = (),
) -> Reply:
    """On the first entry's remembered environment, unless the request names another."""
    workspace = visit.workspace
    first = workspace.store.library.get(ids[0])
    if first.env and request.env in (None, first.env.id):
        request = replace(request, env=first.env.id, env_args={**first.env.args, **request.env_args})
    checkpoints = [workspace.library.checkpoint(id) for id in ids]
    return Reply(
        go=link(
            "results",
            id=start_sweep(
                workspace, checkpoints, request, every=every, name=first.name, baselines=baselines
            ),
        )
    )


def run_examples(visit: Visit, fields: Fields) -> Reply:
    workspace = visit.workspace
    ids = [entry.id for entry in add_examples(workspace.library, with_paths=not visit.site.hosted)]
    episodes = max(min(50, workspace.jobs.admission.most_episodes(LONGEST_HORIZON)), 1)
    return Reply(
        go=link("results", id=workspace.start_batch(ids, Request(episodes=episodes), name="The examples"))
    )


TAB = Tab(
    "checkpoints",
    show,
    {
        **intake.ACTIONS,
        "answer": answer,
        "env": set_env,
        "label": label,
        "delete": delete,
        "shared": use_shared,
        "split": split,
        "run": run,
        "sweep": sweep,
        "examples": run_examples,
        "video": episode.load_video,
        **presets.ACTIONS,
    },
)


def build(site: Site) -> None:
    panel(site, TAB, "with_list")
