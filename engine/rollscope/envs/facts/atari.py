"""Atari games, whose screens and memory have no names."""

from __future__ import annotations

import re
from typing import Any

from rollscope.envs.facts.measures import timed_out
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary
from rollscope.envs.families.atari_games import ACTIONS

_IGNORED = frozenset({"frame_number", "episode_frame_number", "seeds", "new_life"})
_GAMES = "|".join(rom.title().replace("_", "") for rom in ACTIONS)


def _lives(env: Any) -> dict[str, int]:
    """The trainers' preprocessing does not pass on the emulator's `info`."""
    return {"lives": env.ale.lives()}


def _game(env: Any) -> Names:
    buttons = [" ".join(re.findall("UP|DOWN|LEFT|RIGHT|FIRE", one)) for one in env.get_action_meanings()]
    return Names(
        # The opening no-ops, and the presses of fire that follow them.
        at_start=lambda env: {**_lives(env), "number of opening frames": env.ale.getEpisodeFrameNumber()},
        at_end=_lives,
        actions=("radius", "direction", "fire")
        if env.continuous
        else [one.lower() or "do nothing" for one in buttons],
        ignored=_IGNORED,
    )


VOCABULARIES = {
    rf"ALE/({_GAMES})(-ram)?-v5|({_GAMES})(-ram)?(Deterministic|NoFrameskip)?-v[04]": Vocabulary(
        _game,
        (
            Kind("ended with a score of zero", lambda f: f["return"] == 0),
            Kind("was still playing when time ran out", timed_out),
        ),
        ("end.lives", "start.number_of_opening_frames"),
    )
}
