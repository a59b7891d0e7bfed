"""Rules that decide whether an episode succeeded."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rollscope.errors import BadInput

# The keys of `info` under which environments report success.
FLAG_KEYS = ("success", "is_success", "goal_achieved")


@dataclass(frozen=True)
class SuccessRule:
    kind: str
    amount: float = 0

    @staticmethod
    def parse(text: str) -> SuccessRule:
        kind, colon, amount = (part.strip() for part in text.lower().partition(":"))
        try:
            if kind in ("final", "any", "none") and not colon:
                return SuccessRule(kind)
            if kind == "steps" and int(amount) >= 1:
                return SuccessRule(kind, int(amount))
            if kind == "return" and math.isfinite(float(amount)):
                return SuccessRule(kind, float(amount))
        except ValueError:
            pass
        raise BadInput(
            f"{text!r} is not a success rule. Use final, any, steps:N (N from 1), return:X or none."
        )

    def __str__(self) -> str:
        return f"{self.kind}:{self.amount:.12g}" if self.kind in ("steps", "return") else self.kind

    @property
    def needs_flag(self) -> bool:
        return self.kind in ("final", "any", "steps")

    @property
    def meaning(self) -> str:
        return {
            "final": "success at the last step",
            "any": "success at any step",
            "steps": f"success on at least {self.amount:g} steps",
            "return": f"success is a return of at least {self.amount:g}",
            "none": "no success rule",
        }[self.kind]

    def require_reachable(self, horizon: int) -> None:
        if self.kind == "steps" and self.amount > horizon:
            raise BadInput(
                f"No episode can succeed on {self.amount:,.0f} steps, since none is longer than the horizon "
                f"of {horizon:,}. Ask for at most {horizon:,} steps."
            )

    def judge(self, returns: np.ndarray, final: np.ndarray, flagged_steps: np.ndarray) -> np.ndarray | None:
        """Each episode's success, from its return, its last flag and its number of flagged steps."""
        match self.kind:
            case "final":
                return final.astype(bool)
            case "any":
                return flagged_steps >= 1
            case "steps":
                return flagged_steps >= self.amount
            case "return":
                return returns >= self.amount
        return None
