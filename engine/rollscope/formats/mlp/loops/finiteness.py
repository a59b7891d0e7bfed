"""Whether a network's outputs are sure to be finite, so that a script's guard against NaN never acts."""

from __future__ import annotations

import numpy as np

from rollscope.formats.mlp.loops.values import LAYERS, Budget, Node, nodes_in

_PARTIAL = ("log", "log1p", "sqrt", "arccos", "arcsin")


def is_finite(node: Node, budget: Budget) -> bool:
    """A file's tensors are refused unless they are finite, so only what follows the last layer may not be."""
    waiting, seen = [node], {node}
    while waiting:
        budget.spend()
        if (one := waiting.pop()).name in LAYERS:
            continue
        if _may_leave_the_numbers(one):
            return False
        # The deviation of a draw is no part of the likeliest action.
        sources = set(nodes_in(one.operands[:1] if one.name == "normal" else one.operands)) - seen
        waiting, seen = [*waiting, *sources], seen | sources
    return node.is_weighted


def _may_leave_the_numbers(node: Node) -> bool:
    if node.name in _PARTIAL and not node.is_known:
        return node.operands[0].name != "softmax"
    if node.name == "true_divide" and getattr(divisor := node.operands[1], "is_known", False):
        return not divisor.sample.all()
    numbers = [one for one in node.operands if isinstance(one, float)]
    return not (np.isfinite(numbers).all() and np.isfinite(node.sample).all())
