"""Gives the settings that lie beside a policy to a format that has none of its own."""

from __future__ import annotations

from dataclasses import replace

from rollscope.checkpoints.card import Card, EnvHint
from rollscope.checkpoints.settings.reading import Settings
from rollscope.checkpoints.settings.wrappers import translate


def with_settings(card: Card, settings: Settings) -> Card:
    env, wrapped = card.env, translate(settings)
    if settings.env_id and (env is None or env.guessed):
        env = EnvHint(settings.env_id, settings.env_origin, settings.env_args, whole=settings.is_whole)
    return replace(
        card,
        env=env,
        env_args={**card.env_args, **settings.env_args},
        # A format that has wrappers of its own, as for Atari, knows better how its network takes frames.
        preprocessing=card.preprocessing or wrapped.steps,
        needs=card.needs + wrapped.needs,
        warnings=card.warnings + wrapped.warnings,
        cut=wrapped.cut or card.cut,
    )
