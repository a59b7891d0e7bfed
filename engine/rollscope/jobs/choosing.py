"""Settles which environment a checkpoint runs on, with which arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.fitting import with_same_spaces
from rollscope.envs import catalogue, old_capsules
from rollscope.envs.arguments import argument_line
from rollscope.envs.preprocessing.pace import with_limit
from rollscope.envs.spec import EnvSpec
from rollscope.envs.switches import with_truth_values
from rollscope.envs.task import Task
from rollscope.envs.usual_arguments import TIME_LIMIT
from rollscope.errors import BadInput, Notice
from rollscope.jobs.open_arguments import (
    doubts_by_name,
    fill_arguments,
    fits,
    needs_large_lake,
    script_arguments,
    script_limit,
)

_OFFERED = 8


@dataclass(frozen=True)
class EnvChoice:
    task: Task
    spec: EnvSpec
    notices: tuple[Notice, ...]
    horizon: int | None
    """Training's time limit on its own task, and otherwise the task's."""
    departure: str
    """How the user's choice differs from what the files record."""
    doubt: Doubt | None
    varied: tuple[str, ...]
    """The user's arguments that make the departure, where the files do not say what training's were."""


def suitable_tasks(card: Card) -> list[Task]:
    """The catalogued tasks whose spaces fit the policy."""
    return [task for task in catalogue.tasks() if any(fits(card, one) for one in task.variants)]


def offer(card: Card) -> str:
    """A sentence that lists the environments that fit."""
    if card.observations is None and card.actions is None:
        return "Choose one with --env."
    names = [task.id for task in suitable_tasks(card)]
    if card.env and card.env.is_scripted:
        names = list(dict.fromkeys([card.env.id, *names]))
    if not names:
        spaces = " → ".join(str(one) for one in (card.observations, card.actions) if one)
        return (
            f"No catalogued environment has its spaces ({spaces}). Give the arguments that training had "
            "(--env-arg), or register your environment in a --plugin."
        )
    more = f" and {len(names) - _OFFERED} more" if len(names) > _OFFERED else ""
    return f"These fit its spaces (--env): {', '.join(names[:_OFFERED])}{more}."


def choose_env(
    card: Card, path: str, env: str | None, args: Mapping[str, Any], is_whole: bool = False
) -> EnvChoice:
    """`env` and `args` are the user's, and win over the checkpoint's. `path` is only read for hints."""
    hint, notices = card.env, list[Notice]()
    try:
        hinted = hint and catalogue.match(hint.id)
    except BadInput as error:
        if env is None:
            raise BadInput(f"{error} {offer(card)}") from error
        hinted = None

    if env is not None:
        found = catalogue.match(env)
    elif hint and hinted:
        found = hinted
        if hint.rivals:
            named = " and ".join([found.task.id, *hint.rivals[:3]])
            raise BadInput(
                f"The files name no environment, and their path names both {named}. Choose one with --env."
            )
        if hint.guessed:
            message = f"The files name no environment; {found.task.id} was guessed from {hint.origin}."
            notices.append(Notice("env-guessed", message))
    else:
        raise BadInput(f"The checkpoint names no environment. {offer(card)}")

    task, departure = found.task, ""
    notices += found.notices
    recorded, horizon = dict(card.env_args), found.horizon or task.horizon
    if hint and hinted and hinted.task.id == task.id:
        recorded = {**hinted.args, **recorded, **hint.args}
        if not hint.guessed:
            notices += hinted.notices
            horizon = hinted.horizon or horizon
    elif hint and hinted and hint.guessed and with_same_spaces(hinted.task.id, hint.args) == task.id:
        recorded |= {key: value for key, value in hint.args.items() if key != "map_name"}
    elif hint and hinted and not hint.guessed:
        notices.append(Notice("env-differs", f"The policy was trained on {hint.id}, not on {task.id}."))
        recorded, departure = {}, f"It was played on {task.id}"
    elif hint and hinted and hint.is_scripted:
        notices.append(Notice("env-differs", f"{hint.origin} makes {hint.id}, and this is {task.id}."))
    # The episode loop keeps the time limit itself.
    stated = recorded.pop(TIME_LIMIT, None)
    steps = card.preprocessing
    if not (departure or stated or card.horizon or is_whole):
        stated, about_limit = script_limit(card, task, recorded)
        notices += about_limit
        steps = with_limit(steps, stated) if stated else steps
    if not departure:
        horizon = _limit(stated or card.horizon) or horizon
        horizon = min(filter(None, (horizon, _limit(card.cut))), default=None)

    recorded = with_truth_values(task, recorded | dict(found.args))
    known = recorded | with_truth_values(task, args)
    known.pop("render_mode", None)
    if scripted := script_arguments(card, task, known, is_whole, path):
        known, recorded = known | scripted, recorded | scripted
        shown = argument_line(scripted) if "config" not in scripted else "a config"
        message = f"The scripts make {task.id} with {shown}, which holds unless you give other arguments."
        notices.append(Notice("env-argument-guessed", message))
    if needs_large_lake(card, task, known):
        known["map_name"] = recorded["map_name"] = "8x8"
        notices.append(Notice("env-argument-guessed", "The policy takes 64 states, so map_name is 8x8."))
    notices += doubts_by_name(card, path, task, known)
    filled, guesses = fill_arguments(card, path, task, known)
    spec = EnvSpec(task.id, {**filled, **known}, steps, task.fingerprint)
    if task.own_limit:
        task = replace(task, horizon=task.own_limit(spec.args))
        horizon = min(filter(None, (horizon, task.horizon)), default=None)
    changed = {
        key: value
        for key, value in catalogue.task_arguments(spec).items()
        if (key, value) not in recorded.items()
    }
    is_open = not departure and not (hint and hint.whole) and changed.keys().isdisjoint(recorded)
    if changed and not departure:
        departure = f"It was played with {argument_line(changed)}"
    doubt = _doubt(card, task, is_chosen=env is not None, is_substitute=bool(hinted and hinted.notices))
    varied = tuple(changed) if is_open else ()
    return EnvChoice(
        task, spec, tuple(dict.fromkeys([*notices, *guesses])), horizon, departure, doubt, varied
    )


def _limit(value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or value % 1):
        raise BadInput(f"The checkpoint's files have the time limit {value!r:.40}. Make it a whole number.")
    return int(value) if value and value > 0 else None


def _doubt(card: Card, task: Task, *, is_chosen: bool, is_substitute: bool) -> Doubt | None:
    hint = card.env
    if hint is None or hint.guessed:
        return Doubt(
            f"The files do not say that it was trained on {task.id}, nor with which arguments or wrappers.",
            "Give the environment and the arguments of training (--env, --env-arg).",
        )
    if not hint.whole:
        return Doubt(
            f"The files do not say with which arguments or wrappers training built {hint.id}.",
            "Give the arguments of training (--env-arg).",
        )
    if is_substitute and not is_chosen:
        masses = f"Give it the masses of its day (--env-arg {old_capsules.ARGUMENT}=true). "
        return Doubt(
            f"It was trained on {hint.id}, which is retired, and {task.id} is not quite the same.",
            f"{masses * (task.family == 'MuJoCo')}To measure it on {task.id} all the same, "
            f"choose that environment (--env {task.id}).",
        )
    return None
