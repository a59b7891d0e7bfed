"""What one visitor may use. Each limit is set by the variable `ROLLSCOPE_LIMIT_<NAME>`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from rollscope.errors import BadInput


def _limit(default: float, label: str) -> Any:
    return field(default=default, metadata={"label": label})


@dataclass(frozen=True)
class Limits:
    upload_mib: float = _limit(200, "MiB per upload")
    disk_mib: float = _limit(1000, "MiB of disk per visitor")
    episodes: float = _limit(1000, "episodes per run")
    steps: float = _limit(2_000_000, "steps per run, as episodes × horizon")
    run_seconds: float = _limit(300, "seconds per run")
    worker_memory_gb: float = _limit(4, "GB of memory per worker")
    queued_runs: float = _limit(20, "runs waiting per visitor")
    expiry_days: float = _limit(7, "days until uploads and runs are deleted")

    @staticmethod
    def from_environment() -> Limits:
        values = {}
        for limit in fields(Limits):
            variable = f"ROLLSCOPE_LIMIT_{limit.name.upper()}"
            try:
                values[limit.name] = float(os.environ.get(variable, str(limit.default)))
            except ValueError:
                values[limit.name] = 0
            if not 0 < values[limit.name] < 1e15:
                raise BadInput(f"{variable} is {os.environ[variable]!r}. Set it to a positive number.")
        return Limits(**values)

    def stated(self) -> list[str]:
        return [f"{getattr(self, limit.name):,.10g} {limit.metadata['label']}" for limit in fields(self)]
