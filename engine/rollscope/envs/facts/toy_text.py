"""The toy-text tasks, and their copies in JAX. Rows and columns count from 0 at the top left."""

from __future__ import annotations

from typing import Any

import numpy as np

from rollscope.envs.facts.measures import Measure, ended, span, timed_out
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary

_IGNORED = frozenset({"prob", "action_mask"})


def _cell(columns: int) -> dict[str, Measure]:
    return {"row": lambda seen: seen[:, 0] // columns, "column": lambda seen: seen[:, 0] % columns}


def _lake(env: Any) -> Names:
    return Names(
        derived=_cell(env.ncol),
        at_end=lambda env: {"hole contact": env.desc.flat[env.s] == b"H"},
        actions=("left", "down", "right", "up"),
        ignored=_IGNORED,
    )


_STAYED = Kind("never left the start", lambda f: span(f, "row", "column") == 0)
_WANDERED = Kind("wandered until time ran out", lambda f: timed_out(f) & (span(f, "row", "column") > 0))
_FROZEN_LAKE = Vocabulary(
    _lake,
    (Kind("fell into a hole", lambda f: f["end.hole_contact"] > 0), _STAYED, _WANDERED),
    ("end.row", "end.column"),
)


def _cliff(env: Any) -> Names:
    # The copy in JAX takes its choice as a vector of one number.
    actions = ("direction",) if env.action_space.shape else ("up", "right", "down", "left")
    return Names(derived=_cell(12), actions=actions, ignored=_IGNORED)


_CLIFF_WALKING = Vocabulary(
    _cliff,
    # A step costs 1, and a fall 100.
    (Kind("fell off the cliff", lambda f: f["return"] < -f["length"]), _STAYED, _WANDERED),
    ("max.column", "min.row"),
)

_BLACKJACK = Vocabulary(
    lambda env: Names(("player total", "dealer card", "usable ace"), actions=("stick", "hit")),
    (
        Kind("went bust", lambda f: f["end.player_total"] > 21),
        Kind("stuck and lost to the dealer", lambda f: (f["return"] < 0) & (f["end.player_total"] <= 21)),
        Kind("tied with the dealer", lambda f: ended(f) & (f["return"] == 0)),
    ),
    ("start.player_total", "start.dealer_card", "end.player_total"),
)

_ABOARD = 4


def _taxi(env: Any) -> Names:
    def state(seen: np.ndarray) -> tuple[np.ndarray, ...]:
        """Row, column, the passenger's stop and the destination."""
        return np.unravel_index(seen[:, 0].astype(int), (5, 5, 5, 4))

    def along(axis: int, word: str) -> dict[str, Measure]:
        stops = np.array([stop[axis] for stop in env.locs])

        def passenger(seen: np.ndarray) -> np.ndarray:
            now = state(seen)
            return np.where(now[2] == _ABOARD, now[axis], stops[now[2] % _ABOARD])

        return {
            f"taxi {word}": lambda seen: state(seen)[axis],
            f"passenger {word}": passenger,
            f"destination {word}": lambda seen: stops[state(seen)[3]],
        }

    return Names(
        derived={
            **along(0, "row"),
            **along(1, "column"),
            "passengers aboard": lambda seen: (state(seen)[2] == _ABOARD).astype(float),
        },
        actions=("down", "up", "right", "left", "pick up", "drop off"),
        ignored=_IGNORED,
    )


_TAXI = Vocabulary(
    _taxi,
    (
        Kind("never picked up the passenger", lambda f: f["max.passengers_aboard"] == 0),
        Kind(
            "picked up the passenger but never delivered them",
            lambda f: timed_out(f) & (f["max.passengers_aboard"] > 0),
        ),
        # A step costs 1, a wrong attempt 10, and the delivery pays 20.
        Kind(
            "tried to pick up or drop off at a wrong place",
            lambda f: f["return"] < 21 * ended(f) - f["length"],
        ),
    ),
    ("max.passengers_aboard", "end.taxi_row", "end.taxi_column"),
)

VOCABULARIES = {
    r"FrozenLake(8x8)?-v1": _FROZEN_LAKE,
    r"CliffWalking(Slippery)?-v1|tabular/CliffWalking-v0": _CLIFF_WALKING,
    r"Blackjack-v1|tabular/Blackjack-v0": _BLACKJACK,
    r"Taxi-v4": _TAXI,
}
