"""The environment that a project's scripts make."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from rollscope.checkpoints.arguments.calls import UNREADABLE, made_in
from rollscope.checkpoints.arguments.values import Values
from rollscope.envs.usual_arguments import CHANGING_SPACES
from rollscope.files.scripts import Script
from rollscope.formats.mlp.scripts.project import Project

_SHAPING = ('"8x8"', "true", "false")


def made_by(project: Project, scripts: Collection[Script]) -> tuple[str, dict[str, Any]]:
    """Its id and the arguments of its spaces, as far as all calls agree. The id is empty if they do not."""
    values = Values(list(project.files.values()))
    calls = [call for script in scripts for call in made_in(project.files[script], values)]
    if len({call.id for call in calls}) != 1 or not calls[0].id.isascii() or len(calls[0].id) > 100:
        return "", {}
    given = {key: {call.args.get(key, UNREADABLE) for call in calls} for key in CHANGING_SPACES}
    agreed = {key: texts.pop() for key, texts in given.items() if len(texts) == 1}
    return calls[0].id, {key: json.loads(text) for key, text in agreed.items() if text in _SHAPING}
