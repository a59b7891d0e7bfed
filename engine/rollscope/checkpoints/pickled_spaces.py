"""Rebuilds the spaces that `gym` and Gymnasium pickled, from their inert records."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.records import Record


def rebuild_space(record: Any, name: object) -> Space[Any]:
    """`name` is the file that held the record."""
    kind = record.short_name if isinstance(record, Record) else type(record).__name__
    state = record.attributes if isinstance(record, Record) else {}
    match kind:
        case "Box":
            low, high = np.array(state["low"]), np.array(state["high"])
            dtype = np.dtype(state["dtype"]) if state.get("dtype") is not None else low.dtype
            return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(int(state["n"]), start=int(state.get("start", 0)))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(np.array(state["nvec"]), start=state.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(state["n"])
        case "Dict":
            # Pairs keep the saved order, which a plain dict would lose to sorting.
            return spaces.Dict([(key, rebuild_space(part, name)) for key, part in state["spaces"].items()])
        case "Tuple":
            return spaces.Tuple([rebuild_space(part, name) for part in state["spaces"]])
    raise BadInput(f"{name} uses a {kind} space, which is not supported. {USE_OWN_CODE}")
