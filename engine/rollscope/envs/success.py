"""Rules that decide whether an episode succeeded."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollscope.envs.facts.keys import PHRASES, key_of, label
from rollscope.errors import BadInput

# The keys of `info` under which environments report success.
FLAG_KEYS = ("success", "is_success", "goal_achieved")
RELATIONS = {
    ">=": (operator.ge, "at least"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "above"),
    "<": (operator.lt, "below"),
}
_ON_FACT = re.compile(rf"((?:{'|'.join(PHRASES)})\..+?)\s*(>=|<=|>|<)([^<>=]+)")


@dataclass(frozen=True)
class SuccessRule:
    kind: str
    amount: float = 0
    fact: str = ""
    relation: str = ""
    """How the fact must stand to the amount."""

    @staticmethod
    def parse(text: str) -> SuccessRule:
        typed = text.lower().strip().replace("−", "-").replace("≥", ">=").replace("≤", "<=")
        kind, colon, amount = (part.strip() for part in typed.partition(":"))
        try:
            if (found := _ON_FACT.fullmatch(typed[:300])) and math.isfinite(float(found[3])):
                part, _, name = found[1].partition(".")
                return SuccessRule("fact", float(found[3]), f"{part}.{key_of(name)}", found[2])
            if kind in ("final", "any", "none") and not colon:
                return SuccessRule(kind)
            if kind in ("steps", "length") and int(amount) >= 1:
                return SuccessRule(kind, int(amount))
            if kind == "return" and math.isfinite(float(amount)):
                return SuccessRule(kind, float(amount))
        except ValueError:
            pass
        raise BadInput(
            f"{text!r} is not a success rule. Use final, any, steps:N (N from 1), return:X or none; "
            "length:N; or a threshold on a fact, such as 'info.cost<=25'."
        )

    def __str__(self) -> str:
        if self.fact:
            return f"{self.fact}{self.relation}{self.amount:.12g}"
        return f"{self.kind}:{self.amount:.12g}" if self.kind in ("steps", "return", "length") else self.kind

    @property
    def needs_flag(self) -> bool:
        return self.kind in ("final", "any", "steps")

    @property
    def meaning(self) -> str:
        if self.fact:
            return f"success if the {label(self.fact)} is {RELATIONS[self.relation][1]} {self.amount:g}"
        return {
            "final": "success at the last step",
            "any": "success at any step",
            "steps": f"success on at least {self.amount:g} steps",
            "return": f"success is a return of at least {self.amount:g}",
            "length": f"success is lasting at least {self.amount:g} steps",
            "none": "no success rule",
        }[self.kind]

    def require_reachable(self, horizon: int) -> None:
        if self.kind in ("steps", "length") and self.amount > horizon:
            verb = "succeed on" if self.kind == "steps" else "last"
            raise BadInput(
                f"No episode can {verb} {self.amount:,.0f} steps, since none is longer than the horizon "
                f"of {horizon:,}. Ask for at most {horizon:,} steps."
            )

    def judge(self, column: Callable[[str], np.ndarray]) -> np.ndarray | None:
        """Each episode's success. `column` gives an outcome, such as `return`, or a fact by its key."""
        match self.kind:
            case "final":
                return column("final_flag").astype(bool)
            case "any":
                return column("flagged_steps") >= 1
            case "steps":
                return column("flagged_steps") >= self.amount
            case "return" | "length":
                return column(self.kind) >= self.amount
            case "fact":
                return RELATIONS[self.relation][0](column(self.fact), self.amount)
        return None
