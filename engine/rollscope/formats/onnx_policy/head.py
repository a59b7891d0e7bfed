"""Which output of a graph decides the action, and how."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.questions import Questions
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput, Notice
from rollscope.files.onnx_models import Port, attributes_of, constants_of, last_operation
from rollscope.formats.onnx_policy.ranges import Span, is_between, span_of
from rollscope.policies.activations import TANH, Activation
from rollscope.policies.backend import Backend
from rollscope.policies.decoding import Logarithm
from rollscope.policies.distributions import Bernoulli, Gaussian, categorical, from_first_action
from rollscope.policies.layers import Affine, Clip
from rollscope.policies.onnx_inputs import plain_name, row_shape
from rollscope.policies.stages import Forward, NetworkState, Stage, Stages

if TYPE_CHECKING:
    from onnx import ModelProto

KINDS = ("auto", "actions", "logits", "probabilities", "q_values", "gaussian")
# In order of preference, with what each name says about the values.
_NAMES = (
    (r"(deterministic_)?(actions?|act)(_out|_output)?", "auto"),
    (r"(actions?_)?(mu|means?|loc)(_actions?)?", "auto"),
    (r"(action_|policy_|pi_)?(logits?|log_probs|log_probabilities)", "logits"),
    (r"(action_|policy_|pi_)?(probs?|probabilities)", "probabilities"),
    (r"q(_?values?|_?vals?|s)?|action_values", "q_values"),
)
_BY_OPERATION = {"Softmax": "probabilities", "LogSoftmax": "logits"} | dict.fromkeys(
    ("ArgMax", "Multinomial", "Round", "Bernoulli", "Greater"), "actions"
)
_KEEPING_WIDTH = {"Softmax", "LogSoftmax", "Sub", "Add", "Log", "Exp", "ArgMax", "Multinomial"}


@dataclass(frozen=True)
class Head:
    port: Port
    kind: str
    bounds: str
    layout: Layout | None
    whole_numbers: bool
    notices: tuple[Notice, ...]
    span: Span | None = None
    is_assumed: bool = False
    """Whether `bounds` rests on the graph's span being the environment's."""


def ask_head(
    model: ModelProto, outputs: Sequence[Port], rows: int | None, questions: Questions
) -> Head | None:
    """`outputs` are those that feed no state. None while it is open which of them acts."""
    port, notices = _ask_output(outputs, rows, questions)
    if port is None:
        return None
    last = last_operation(model, port.name)
    operation = last.op_type if last else ""
    if port.dtype.kind != "f" or _BY_OPERATION.get(operation) == "actions":
        choices = _choices(model, port.name) if operation in ("ArgMax", "Multinomial") else None
        layout = Layout.discrete(choices) if choices and not row_shape(port, rows) else None
        return Head(port, "actions", "clip", layout, True, notices)

    named = next((kind for pattern, kind in _NAMES if re.fullmatch(pattern, plain_name(port.name))), "auto")
    kind = questions.choose(
        "head",
        f"What {port.name} holds. auto reads actions for a Box and scores for a discrete space; "
        "gaussian reads means, then log standard deviations.",
        KINDS,
        _BY_OPERATION.get(operation, named),
        "its name and last operation",
    )
    bounds, span = "clip", span_of(model, port.name) if kind in ("auto", "actions") else None
    if kind in ("auto", "actions", "gaussian"):
        bounds = _ask_bounds(span, port, questions)
        if bounds == "rescale" and operation == "Tanh":
            message = f"{port.name} ends in tanh and, as you chose, is rescaled to the environment's bounds."
            notices += (Notice("onnx-rescaled", message),)
    width = math.prod(row_shape(port, rows)) // (2 if kind == "gaussian" else 1)
    known = port.shape and isinstance(port.shape[-1], int) and kind != "actions"
    layout, is_assumed = Layout.flat(width) if known else None, not questions.answered("bounds")
    return Head(port, kind, bounds, layout, False, notices, span, is_assumed)


def _ask_bounds(span: Span | None, port: Port, questions: Questions) -> str:
    """An open question gives "clip", which is played only where it cannot matter."""
    choices = ("clip", "rescale", "tanh")
    help = (
        f"How {port.name} becomes a continuous action: clip takes it as it is, rescale stretches it from "
        "its own range, or else [-1, 1], to the environment's bounds, and tanh squashes it first."
    )
    if span is None:
        asked = questions.ask(
            "bounds", help, choices, needed_for="continuous", likely=["clip", "tanh"], unlikely=["rescale"]
        )
        return asked or "clip"
    if is_between(span, 0, 1):
        return questions.ask("bounds", help, choices, needed_for="continuous", likely=choices[:2]) or "clip"
    if is_between(span, -1, 1):
        asked = questions.ask(
            "bounds", help, choices, needed_for="scaled", likely=["rescale", "clip"], close=["clip"]
        )
        return asked or "clip"
    return questions.choose("bounds", help, choices, "clip", "the scaling in the graph")


def _ask_output(
    outputs: Sequence[Port], rows: int | None, questions: Questions
) -> tuple[Port | None, tuple[Notice, ...]]:
    if len(outputs) == 1:
        return outputs[0], ()
    named = [one for pattern, _ in _NAMES for one in outputs if re.fullmatch(pattern, plain_name(one.name))]
    # A value estimate or a log-probability is one float per episode.
    wider = [one for one in outputs if one.dtype.kind != "f" or row_shape(one, rows)]
    named = [
        one for one in named if one in wider or not plain_name(one.name).startswith(("q", "log", "prob"))
    ]
    # Beside an action of one number, the one wider output may be a layer's features or a deviation.
    guess = (
        named[0] if named else wider[0] if len(wider) == 1 and "std" not in wider[0].name.lower() else None
    )
    help = f"Which output decides the action: {'; '.join(map(str, outputs))}."
    names = [one.name for one in outputs]
    answer = questions.ask(
        "output",
        help,
        names,
        default=guess.name if guess else None,
        origin="names and shapes",
        likely=() if guess else names,
    )
    port = None if answer is None else outputs[names.index(answer)]
    if named or port is None or questions.answered("output") or port.dtype.kind != "f":
        return port, ()
    message = f"{answer} is taken as the action, since each of the other outputs is a single number."
    return port, (Notice("onnx-output-guessed", message),)


def _choices(model: ModelProto, value: str) -> int | None:
    """How many scores an index was chosen from, where the last linear layer shows it."""
    node, picks = last_operation(model, value), 0
    for _ in range(16):
        if node is None or node.op_type not in _KEEPING_WIDTH:
            break
        picks += node.op_type in ("ArgMax", "Multinomial")
        # Only direct producers: a reshape on the way could change the width.
        source = node.input[0]
        node = next((one for one in model.graph.node if source in one.output), None)
    if node is None or node.op_type not in ("Gemm", "MatMul") or picks != 1:
        return None
    weight = constants_of(model).get(node.input[1])
    if weight is None or weight.ndim != 2:
        return None
    width = weight.shape[0 if attributes_of(node).get("transB") else 1]
    return width if width > 1 else None


def distribution(head: Head, width: int, space: Space[Any]) -> tuple[Stages, bool]:
    """From the output's rows of `width` numbers to actions, and whether it can sample them."""
    size, kind = math.prod(space.shape or ()), head.kind
    scores = kind in ("auto", "logits", "probabilities", "q_values")
    samples = kind in ("logits", "probabilities")
    if isinstance(space, spaces.Box):
        fits = not head.whole_numbers or np.issubdtype(space.dtype, np.integer)
        if kind in ("auto", "actions", "gaussian") and fits and width == size * (1 + (kind == "gaussian")):
            return _continuous(head, space), kind == "gaussian"
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if kind == "actions" and width == size:
            return [_Indices(sizes, head.port), *from_first_action(space)], False
        if scores and width == sizes.sum():
            logits = [Logarithm()] if kind == "probabilities" else []
            return [*logits, categorical(space, samples=samples), *from_first_action(space)], samples
    elif isinstance(space, spaces.MultiBinary) and width == size and (samples or kind == "actions"):
        chances = [Activation("sigmoid")] if kind == "logits" else []
        return [*chances, Bernoulli(takes_logits=False, samples=samples)], samples
    raise BadInput(
        f"The output {head.port}, read as head={kind}, does not fit the actions {Layout.of(space)}. "
        "Choose the environment that the policy was trained on, or set output and head."
    )


@dataclass(frozen=True)
class _Indices:
    """Checks the choices that a graph made itself."""

    sizes: np.ndarray
    port: Port

    def build(self, on: Backend) -> Forward:
        def forward(values: np.ndarray, _: NetworkState) -> np.ndarray:
            wrong = (values < 0) | (values >= self.sizes) | (values % 1 > 0)
            if wrong.any():
                raise BadInput(
                    f"The output {self.port.name} gave {values[wrong][0]}, which is not one of the "
                    "environment's actions. Choose the environment that the policy was trained on, or set "
                    "output and head."
                )
            return values

        return forward


def _continuous(head: Head, space: spaces.Box) -> Stages:
    low, high = space.low.ravel(), space.high.ravel()
    centre: np.ndarray | float = 0.0
    radius: np.ndarray | float = 1.0
    if head.bounds != "clip":
        if not space.is_bounded():
            raise BadInput(
                f"bounds={head.bounds} needs bounded actions, but they are {space}. Set bounds=clip."
            )
        centre, radius = low / 2 + high / 2, high / 2 - low / 2
    if head.span and head.bounds == "rescale":
        radius = radius * 2 / (head.span[1] - head.span[0])
        centre = low - radius * head.span[0]
    elif head.span and head.is_assumed and not is_between(head.span, low, high):
        raise BadInput(
            f"{head.port.name} lies between {head.span[0].min():g} and {head.span[1].max():g}, but the "
            f"actions are {space}. Set bounds to clip or rescale (--set bounds=…)."
        )
    stages: list[Stage] = [Gaussian("outputs")] if head.kind == "gaussian" else []
    return [*stages, *([TANH] if head.bounds == "tanh" else []), Affine(radius, centre), Clip(low, high)]
