"""Settles which environment a checkpoint runs on, with which arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.envs.task import Match, Task, Variant
from rollscope.errors import BadInput, Notice
from rollscope.formats.card import Card
from rollscope.formats.fitting import may_fit

_OFFERED = 8


@dataclass(frozen=True)
class Choice:
    task: Task
    spec: EnvSpec
    notices: tuple[Notice, ...]


class AmbiguousArgument(BadInput):
    """Several values of an environment's argument fit the policy."""

    def __init__(self, env: str, key: str, values: Sequence[str]) -> None:
        super().__init__(
            f"{env} fits this policy with {key}={' or '.join(values)}, and its files do not say which it was "
            f"trained on. Choose one (--env-arg {key}={values[0]})."
        )
        self.key, self.values = key, tuple(values)


def suitable_tasks(card: Card) -> list[Task]:
    """The catalogued tasks whose spaces fit the policy."""
    return [task for task in catalogue.tasks() if any(_may_fit(card, one) for one in task.variants)]


def offer(card: Card) -> str:
    """A sentence that lists the environments that fit."""
    if card.observations is None and card.actions is None:
        return "Choose one with --env."
    names = [task.id for task in suitable_tasks(card)]
    if not names:
        return (
            f"No catalogued environment has its spaces ({card.observations} → {card.actions}); "
            "register yours in a --plugin."
        )
    more = f" and {len(names) - _OFFERED} more" if len(names) > _OFFERED else ""
    return f"These fit its spaces (--env): {', '.join(names[:_OFFERED])}{more}."


def choose_env(card: Card, path: str, env: str | None, args: Mapping[str, Any]) -> Choice:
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
        if hint.guessed:
            message = f"The files name no environment; {found.task.id} was guessed from {hint.origin}."
            notices.append(Notice("env-guessed", message))
    else:
        raise BadInput(f"The checkpoint names no environment. {offer(card)}")

    known = dict(found.args)
    notices += found.notices
    if hint and hinted and hinted.task.id == found.task.id:
        known = {**hinted.args, **hint.args, **found.args}
        notices += [] if hint.guessed else hinted.notices
    elif hint and hinted and not hint.guessed:
        notices.append(Notice("env-differs", f"The policy was trained on {hint.id}, not on {found.task.id}."))
    known |= args
    filled, guesses = _fill_arguments(card, path, found, known)
    spec = EnvSpec(found.task.id, {**filled, **known}, card.preprocessing)
    return Choice(found.task, spec, tuple(dict.fromkeys([*notices, *guesses])))


def _may_fit(card: Card, variant: Variant) -> bool:
    return may_fit(variant, card.observations, card.actions, card.preprocessing)


def _fill_arguments(
    card: Card, path: str, found: Match, known: Mapping[str, Any]
) -> tuple[Mapping[str, Any], list[Notice]]:
    """The arguments that the policy's spaces imply."""
    task = found.task
    fitting = [
        variant
        for variant in task.variants
        if _may_fit(card, variant)
        and all(known.get(key, value) == value for key, value in variant.args.items())
    ]
    if not fitting or fitting[0] is task.variants[0]:
        return {}, []
    if len(fitting) == 1 or card.observations is None:
        return _beyond_default(fitting[0], task), []
    key = next(key for key in fitting[0].args if len({str(one.args.get(key)) for one in fitting}) > 1)
    values = [str(variant.args.get(key)) for variant in fitting]
    # The last mention, as in `normal_transfer_bisim_to_long-n_s0`.
    mentions = [
        (mention.start(), index)
        for index, value in enumerate(values)
        for mention in re.finditer(rf"(?<![a-z0-9]){re.escape(value.lower())}(?![a-z0-9])", path.lower())
    ]
    if not mentions:
        raise AmbiguousArgument(task.id, key, list(dict.fromkeys(values)))
    index = max(mentions)[1]
    message = f"{key}={values[index]} was taken from the checkpoint's name; {' and '.join(values)} both fit."
    return _beyond_default(fitting[index], task), [Notice("env-argument-guessed", message)]


def _beyond_default(variant: Variant, task: Task) -> dict[str, Any]:
    return {key: value for key, value in variant.args.items() if task.variants[0].args.get(key) != value}
