"""What lies between each layer of a chain and the next."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from rollscope.checkpoints.questions import Questions
from rollscope.policies.activations import NAMES, activation_name


def ask_activations(layers: Sequence[str], questions: Questions) -> list[str]:
    """One for each joint. An open question gives "identity", which is never played."""
    if len(layers) < 2:
        return []
    help = "Weights do not tell which activation lies between the layers."
    usual = activation_name(questions.ask("activation", help, NAMES, free=True) or "identity")
    joints = list(pairwise(layers))
    # A Sequential that numbers its activations shows where it has none.
    spaced = {_module(before) for before, after in joints if (_gap(before, after) or 0) > 1}
    found = []
    for before, after in joints:
        # With one joint, `activation` is about that joint alone.
        crosses = _module(before) != _module(after) and len(joints) > 1
        adjoins = _gap(before, after) == 1 and _module(before) in spaced
        answer = "same"
        if crosses or adjoins:
            help = (
                f"What lies between {before} and {after}: the same activation as elsewhere, none, or "
                "another by its name. Where one module ends and the next begins, there may be none."
            )
            default = "none" if adjoins else None
            asked = questions.ask(
                f"after.{before}",
                help,
                ("same", "none"),
                default=default,
                origin="the layers' numbers",
                free=True,
            )
            answer = asked or "none"
        found.append(
            usual if answer == "same" else "identity" if answer == "none" else activation_name(answer)
        )
    return found


def _module(layer: str) -> str:
    return layer.rpartition(".")[0]


def _gap(before: str, after: str) -> int | None:
    """How far apart two numbered layers of one module are."""
    first, second = (name.rpartition(".")[2] for name in (before, after))
    numbered = _module(before) == _module(after) and first.isdecimal() and second.isdecimal()
    return int(second) - int(first) if numbered else None
