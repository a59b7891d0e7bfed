"""The keys of facts, such as `start.pole_angle`, and how they are read out."""

from __future__ import annotations

import re

PHRASES = {
    "start": "{} at the start",
    "end": "{} at the end",
    "min": "lowest {}",
    "max": "highest {}",
    "info": "total {}",
}
"""By a key's first part."""
LONGEST_NAME = 80


def key_of(name: object) -> str:
    """A name as it stands in a key."""
    return "_".join("".join(one if one.isprintable() else " " for one in str(name)).lower().split())[
        :LONGEST_NAME
    ]


def subject(key: str) -> str:
    """What a fact is about: "pole angle" for `start.pole_angle`."""
    return words(key.partition(".")[2])


def words(name: str) -> str:
    return re.sub(r"^obs\[(\d+)]$", r"observation \1", name).replace("_", " ")


def label(key: str) -> str:
    return PHRASES.get(key.partition(".")[0], "{}").format(subject(key))
