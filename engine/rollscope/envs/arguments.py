"""`KEY=VALUE` text, as users type settings and environment arguments. Nothing in it is evaluated."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from rollscope.envs.truth import WORDS
from rollscope.errors import BadInput

_PYTHON_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NEXT_KEY = re.compile(r"(?:^|[\s,;]+)(?=[A-Za-z_]\w*\s*=)")


class Word(str):
    """Text that was typed without quotes, so it may have been meant as a truth value."""


def parse_pairs(pairs: Iterable[str]) -> dict[str, str]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise BadInput(f"{pair!r} is not of the form KEY=VALUE.")
        parsed[key.strip()] = value.strip()
    return parsed


def argument_value(text: str) -> Any:
    """A number, truth value, list or quoted text as JSON reads it; anything else is text."""
    if text.lower() in _PYTHON_WORDS:
        return _PYTHON_WORDS[text.lower()]
    if text.startswith("(") and text.endswith(")"):
        text = f"[{text[1:-1]}]"
    try:
        return json.loads(re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", text), parse_constant=str)
    except (ValueError, RecursionError):
        return Word(text)


def argument_text(value: Any) -> str:
    """The inverse of `argument_value`."""
    is_plain = isinstance(value, str) and argument_value(value) == value and value.lower() not in WORDS
    return value if is_plain else json.dumps(value)


def parse_arguments(pairs: Iterable[str]) -> dict[str, Any]:
    return {key: argument_value(value) for key, value in parse_pairs(pairs).items()}


def parse_argument_line(line: str) -> dict[str, Any]:
    """Several pairs, apart by spaces or commas."""
    return parse_arguments(pair for pair in _NEXT_KEY.split(line.strip()) if pair)


def argument_line(arguments: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={argument_text(value)}" for key, value in arguments.items())
