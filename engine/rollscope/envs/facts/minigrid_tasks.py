"""MiniGrid and BabyAI. The agent sees only a few cells, so the numbers come from the grid itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from rollscope.envs.facts.measures import ended, timed_out
from rollscope.envs.facts.vocabulary import NONE, Columns, Kind, Names, Vocabulary

_ACTIONS = ("turn left", "turn right", "go forward", "pick up", "drop", "toggle", "done")
_LANDMARKS = ("goal", "key", "door")


def _landmarks(env: Any) -> dict[str, list[int]]:
    """The cells of each, counted row by row."""
    found: dict[str, list[int]] = {kind: [] for kind in _LANDMARKS}
    for at, thing in enumerate(env.grid.grid):
        if thing is not None and thing.type in found:
            found[thing.type].append(at)
    return found


def _agent(env: Any, landmarks: dict[str, list[int]]) -> dict[str, float]:
    column, row = env.agent_pos
    found = {"agent column": column, "agent row": row}
    if len(landmarks["goal"]) == 1:
        goal_row, goal_column = divmod(landmarks["goal"][0], env.grid.width)
        found["distance to goal"] = abs(column - goal_column) + abs(row - goal_row)
    return found


def _at_start(env: Any) -> dict[str, float]:
    landmarks = _landmarks(env)
    found = {**_agent(env, landmarks), "agent direction": env.agent_dir}
    for kind, cells in landmarks.items():
        if len(cells) == 1:
            found[f"{kind} row"], found[f"{kind} column"] = divmod(cells[0], env.grid.width)
    return found


def _at_end(env: Any) -> dict[str, float]:
    landmarks, under = _landmarks(env), env.grid.get(*env.agent_pos)
    opened = sum(env.grid.grid[at].is_open for at in landmarks["door"])
    return {
        **_agent(env, landmarks),
        "number of open doors": opened,
        "number of shut doors": len(landmarks["door"]) - opened,
        "number of keys held": env.carrying is not None and env.carrying.type == "key",
        "lava contact": under is not None and under.type == "lava",
    }


def _left_shut(facts: Columns) -> np.ndarray:
    return (
        timed_out(facts) & (facts["end.number_of_open_doors"] == 0) & (facts["end.number_of_shut_doors"] > 0)
    )


def _at_the_start(facts: Columns) -> np.ndarray:
    same = [facts[f"end.agent_{axis}"] == facts[f"start.agent_{axis}"] for axis in ("row", "column")]
    return timed_out(facts) & same[0] & same[1]


def _names(env: Any) -> Names:
    return Names(NONE, at_start=_at_start, at_end=_at_end, actions=_ACTIONS[: env.action_space.n])


_ENDINGS = (
    Kind("walked into lava", lambda f: f["end.lava_contact"] > 0),
    Kind("ran into something", lambda f: ended(f) & (f["return"] < 0)),
    Kind("ended the mission with a wrong move", lambda f: ended(f) & (f["return"] == 0)),
    Kind("ran out of time on the cell where it started", _at_the_start),
)
_SHUT_IN = (
    Kind(
        "ran out of time holding a key, with no door open",
        lambda f: _left_shut(f) & (f["end.number_of_keys_held"] > 0),
    ),
    Kind("ran out of time with no door open", _left_shut),
)
_LEADING = ("end.agent_column", "end.agent_row")

VOCABULARIES = {
    # These doors need not be opened.
    r"(MiniGrid|BabyAI)-GoTo(Obj)?Door[\w-]*-v\d": Vocabulary(_names, _ENDINGS, _LEADING),
    r"(MiniGrid|BabyAI)-[\w-]+-v\d": Vocabulary(_names, (*_ENDINGS, *_SHUT_IN), _LEADING),
}
