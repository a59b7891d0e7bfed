"""What a worker may use, and what it is told of its parent's environment."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

import psutil

from rollscope.errors import BadInput

# What Python, the simulators and the GPU need in order to start.
_HARMLESS = (
    *("PATH", "HOME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_ALL", "SYSTEMROOT", "LD_LIBRARY_PATH"),
    *("PYTHONPATH", "PYTHONHOME", "CUDA_VISIBLE_DEVICES", "OPENBLAS_CORETYPE", "IMAGEIO_FFMPEG_EXE"),
)


def _number(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    try:
        return default if text is None else float(text)
    except ValueError:
        raise BadInput(f"{variable} is {text!r}. Set it to a number, or unset it.") from None


@dataclass(frozen=True)
class Confinement:
    patience_s: float
    """How long a step may take."""
    memory_gb: float
    longest_call_s: float = math.inf
    for_strangers: bool = False
    """The limits are not the user's to raise, and the environment may hold the host's secrets."""

    @staticmethod
    def from_environment() -> Confinement:
        return Confinement(
            _number("ROLLSCOPE_STEP_TIMEOUT_S", 300),
            _number("ROLLSCOPE_WORKER_MEMORY_GB", 0.8 * psutil.virtual_memory().total / 1e9),
        )

    def variables(self) -> dict[str, str]:
        return {
            name: value for name, value in os.environ.items() if name in _HARMLESS or not self.for_strangers
        }

    def breach(self, silent_s: float, patience_s: float | None, busy_s: float, memory: int) -> str | None:
        """Why a worker in this state must be stopped. `patience_s` replaces the limit on one step."""
        patience_s = patience_s or self.patience_s
        if silent_s > patience_s:
            cause = f"made no progress for {patience_s:g} s"
            remedy = " If one step really takes that long, raise ROLLSCOPE_STEP_TIMEOUT_S."
        elif memory > self.memory_gb * 1e9:
            cause = f"used more than {self.memory_gb:.3g} GB of memory"
            remedy = " If the machine has more to spare, raise ROLLSCOPE_WORKER_MEMORY_GB."
        elif busy_s > self.longest_call_s:
            cause, remedy = f"took more than {self.longest_call_s:g} s", ""
        else:
            return None
        return f"The worker {cause} and was stopped.{'' if self.for_strangers else remedy}"
