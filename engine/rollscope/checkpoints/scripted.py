"""Adds to a card what the scripts around a policy do outside its network."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from rollscope.checkpoints.card import Card, Doubt, EnvHint
from rollscope.checkpoints.fitting import any_may_fit, with_same_spaces
from rollscope.envs import catalogue
from rollscope.envs.arguments import argument_line
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Stated

PREPARED = Doubt(
    "The scripts beside it seem to change observations before the policy sees them.",
    "Add their statistics if they normalise, or load it with your own code (--policy FILE.py:NAME).",
    serious=True,
)


def with_scripts(card: Card, stated: Stated | None) -> Card:
    if stated is None:
        return card
    source = f"class {stated.class_name} in {stated.file}" if stated.class_name else stated.file
    doubts = (*[PREPARED] * stated.changes_observations, *card.doubts)
    is_read = stated.answers or stated.certainty != "named" or not (stated.unfollowed or stated.departing)
    card = replace(card, details=(*card.details, *[("Read from", source)] * bool(is_read)), doubts=doubts)
    return with_env(card, stated) if stated.env else card


def with_env(card: Card, stated: Stated) -> Card:
    """The file's own word counts for more, and so does a path that names another task."""
    with suppress(BadInput):
        task, hint = catalogue.match(stated.env).task, card.env
        shaped = catalogue.match(with_same_spaces(stated.env, stated.env_args)).task
        is_open = not hint or (hint.guessed and catalogue.match(hint.id).task.id in (task.id, shaped.id))
        if is_open and any_may_fit([shaped], card.observations, card.actions, card.preprocessing):
            is_new = not stated.env_args.items() <= card.env_args.items()
            message = (
                f"The scripts make {stated.env} with {argument_line(stated.env_args)}, which holds for that "
                "task unless you give other arguments."
            )
            return replace(
                card,
                env=EnvHint(stated.env, stated.file, stated.env_args, guessed=True, is_scripted=True),
                warnings=(*card.warnings, *[Notice("env-argument-guessed", message)] * is_new),
            )
    return card
