"""A checkpoint's card: what was found, what is missing, and what it will run on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from rollscope.checkpoints.card import Occasion
from rollscope.checkpoints.naming import suggest_method
from rollscope.envs import catalogue
from rollscope.envs.arguments import argument_line
from rollscope.errors import BadInput
from rollscope.jobs.choosing import AmbiguousArgument, EnvChoice, choose_env, suitable_tasks
from rollscope.jobs.own_code import require_environment
from rollscope.jobs.planning import usual_episodes
from rollscope.rollout.spec import FALLBACK_HORIZON
from rollscope.store.library import Entry
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.ui.rendering import render


@dataclass(frozen=True)
class Readiness:
    choice: EnvChoice | None = None
    ambiguity: AmbiguousArgument | None = None
    problem: str = ""
    """Why it has no environment to run on."""

    @property
    def env(self) -> str:
        return self.choice.spec.id if self.choice else ""

    @property
    def guessed(self) -> bool:
        return self.choice is not None and any(notice.code == "env-guessed" for notice in self.choice.notices)

    @property
    def unsettled(self) -> bool:
        return self.choice is None or self.guessed

    @property
    def arguments(self) -> str:
        return argument_line(self.choice.spec.args) if self.choice else ""


def readiness(entry: Entry) -> Readiness:
    path, chosen = f"{entry.source.origin}/{entry.source.path}", entry.env
    try:
        return Readiness(
            choose_env(entry.card, path, chosen.id if chosen else None, chosen.args if chosen else {})
        )
    except AmbiguousArgument as error:
        return Readiness(ambiguity=error, problem=str(error))
    except BadInput as error:
        return Readiness(problem=str(error))


def _unanswered(entry: Entry, ready: Readiness) -> list[str]:
    """The settings that a run on its environment is known to need."""
    variants = ready.choice.task.variants if ready.choice else ()
    occasions: list[Occasion] = ["continuous"] if variants and variants[0].actions.kind == "box" else []
    return [setting.key for setting in entry.card.open_settings(*occasions)]


def lacks(entry: Entry) -> str:
    """What stands between the checkpoint and a run, in a word or two."""
    ready = readiness(entry)
    if wanted := [*(need.kind for need in entry.card.needs), *_unanswered(entry, ready)]:
        return wanted[0]
    return ready.ambiguity.key if ready.ambiguity else "" if ready.choice else "environment"


@dataclass(frozen=True)
class Sharing:
    """Other entries with the same open question, which one answer can serve."""

    entries: tuple[Entry, ...]
    ticked: bool
    """Only for seeds of one method that came in together. Any other checkpoint may need another answer."""


def _sharing(visit: Visit, entry: Entry, others: Sequence[Entry]) -> list[Sharing]:
    together = visit.place.get("added", "").split(",")

    def is_sibling(other: Entry) -> bool:
        same_method = suggest_method(other.name, "") == suggest_method(entry.name, "")
        return same_method and entry.id in together and other.id in together

    groups = (
        Sharing(tuple(one for one in others if is_sibling(one) == ticked), ticked) for ticked in (True, False)
    )
    return [group for group in groups if group.entries]


def sharing_env_question(visit: Visit, entry: Entry) -> list[Entry]:
    """The other entries with the same spaces that have no environment either, or the same guess."""
    spaces, ready = (entry.card.observations, entry.card.actions), readiness(entry)
    return [
        other
        for other in visit.workspace.store.library.entries()
        if other.id != entry.id and (other.card.observations, other.card.actions) == spaces
        if (theirs := readiness(other)).unsettled and theirs.env == ready.env
    ]


def _missing_plugin(visit: Visit, entry: Entry, env: str) -> str:
    """Only its runs know where an environment came from."""
    try:
        for run in visit.workspace.store.runs.of_checkpoint(entry.id):
            if run.spec.env.id == env:
                require_environment(run)
    except BadInput as error:
        return str(error)
    return ""


def card(visit: Visit, entry: Entry) -> Markup:
    library, ready = visit.workspace.library, readiness(entry)
    fitting = [task.id for task in suitable_tasks(entry.card)]
    hinted = entry.card.env.id if entry.card.env else ""
    current = ready.env or (entry.env.id if entry.env else hinted if ready.ambiguity else "")
    episodes = None
    if ready.choice:
        most = visit.workspace.jobs.admission.most_episodes(ready.choice.horizon or FALLBACK_HORIZON)
        episodes = usual_episodes(entry.card, ready.choice.task, most)
    return render(
        "checkpoints.card",
        visit=visit,
        entry=entry,
        ready=replace(ready, problem=_missing_plugin(visit, entry, current or hinted) or ready.problem)
        if ready.problem
        else ready,
        current=current,
        fitting=fitting,
        others=[task.id for task in catalogue.tasks() if task.id not in fitting],
        arguments=argument_line(entry.env.args) if entry.env else "",
        episodes=episodes,
        shared=library.shared_for(entry),
        sharing={
            one.key: _sharing(visit, entry, library.sharing_question(entry.id, one.key))
            for one in entry.card.settings
            if one.value is None
        },
        sharing_env=_sharing(visit, entry, sharing_env_question(visit, entry)) if ready.unsettled else [],
        unanswered=_unanswered(entry, ready),
    )
