"""What a table's file says of its environment, as Hugging Face's course saves it, or shows by its values."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Card, EnvHint, Recorded
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import File
from rollscope.files.text import read_json
from rollscope.formats.q_table.tables import Table
from rollscope.stats.agreement import Sample

RESULTS = "results.json"
_MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # FrozenLake's left, down, right and up
_NOT_SLIPPERY = Notice(
    "env-argument-guessed",
    "The table's values are exactly those of a FrozenLake that is not slippery, so is_slippery is False "
    "unless --env-arg says otherwise.",
)


def with_environment(card: Card, table: Table, saved: Mapping[str, Any], file: File) -> Card:
    plain = {
        name: value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
        for name, value in saved.items()
    }
    env_id = next((plain[key] for key in ("env_id", "env_name") if isinstance(plain.get(key), str)), "")
    args: dict[str, Any] = {}
    if env_id.startswith("FrozenLake") or (not env_id and table.actions == 4):
        if isinstance(slippery := plain.get("slippery", plain.get("is_slippery")), bool):
            args["is_slippery"] = slippery
        elif _is_of_firm_ice(table):
            args["is_slippery"] = False
            card = replace(card, warnings=(*card.warnings, _NOT_SLIPPERY))
        if env_id.startswith("FrozenLake-") and table.states == (64,):
            args["map_name"] = "8x8"
    steps = plain.get("max_steps")
    return replace(
        card,
        env=EnvHint(env_id, file.name.name, args) if env_id else card.env,
        env_args=args,
        cut=steps if env_id and type(steps) is int and steps > 0 else None,
    )


def _is_of_firm_ice(table: Table) -> bool:
    """Whether the greedy path leads to the goal, and each value on it follows from the next alone."""
    if table.holds_actions or len(table.states) > 1 or table.actions != 4 or not 14 < table.states[0] <= 64:
        return False
    side = 4 if table.states[0] <= 16 else 8
    cells, row, column, values = table.covering([side * side]).reshape(side, side, 4), 0, 0, list[float]()
    while (row, column) != (side - 1, side - 1) and len(values) < side * side:
        values.append(cells[row, column].max())
        row, column = np.add((row, column), _MOVES[cells[row, column].argmax()]).clip(0, side - 1)
    if len(values) == side * side or not np.isfinite(values).all():
        return False
    if 0 < values[-2] < 1 and np.allclose(
        values[::-1], values[-2] ** np.arange(len(values)), rtol=2e-3, atol=0
    ):
        return True
    # Under any other reward for the goal and for a step, it is the gains that shrink by one discount.
    gains = np.diff(values)
    return bool((gains > 0).all() and np.allclose(gains[:-1] / gains[1:], gains[-2] / gains[-1], rtol=2e-3))


def published(results: File | None, env: EnvHint | None) -> tuple[Recorded, ...]:
    """The course's evaluation of the table."""
    with contextlib.suppress(BadInput):
        match results and env and not env.guessed and read_json(results):
            case {"env_id": env_id, "mean_reward": int() | float() as mean, "n_eval_episodes": int(count)}:
                if env and env_id == env.id and count > 0 and abs(mean) < math.inf:
                    return (Recorded(Sample(mean, None, count), RESULTS, "evaluation"),)
    return ()
