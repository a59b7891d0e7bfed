"""Finds ONNX files and works out how to run one as a policy."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rollscope.checkpoints.card import Card, Companion, Doubt, Need
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import Weights, count, graph_weights, require_finite
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, File
from rollscope.files.onnx_data import data_files, data_on_disk, is_named_as_data, stores_of
from rollscope.files.onnx_models import (
    Port,
    checked,
    constants_of,
    inputs_of,
    is_onnx,
    last_operation,
    outputs_of,
    parse_onnx,
)
from rollscope.formats.onnx_policy.head import ask_head, distribution
from rollscope.formats.onnx_policy.normalisers import inputs_taken
from rollscope.formats.onnx_policy.roles import ask_roles
from rollscope.policies.layers import Reshape
from rollscope.policies.network import Network, NetworkPolicy
from rollscope.policies.onnx_graph import OnnxGraph
from rollscope.policies.onnx_inputs import PortRole, is_image, row_shape
from rollscope.policies.onnx_runner import batch_axis
from rollscope.policies.protocol import Policy, Setup

if TYPE_CHECKING:
    from onnx import ModelProto

_WEIGHTS = "weights"
_ATARI = {
    "sb3": (Step("sb3_atari"), Step("frame_stack", {"n_stack": 4})),
    "rllib": (Step("rllib_deepmind"),),
    "none": (),
}
_AS_EXPORTED = Doubt(
    "The graph may lack what training did around it, such as normalising the observations or scaling the "
    "actions.",
    "Add the statistics if training kept any, and check the settings against the training script.",
)


class OnnxFormat(Format):
    name = "onnx"
    title = "ONNX"
    upload = "the .onnx file from any framework, with its .onnx.data file if it has one"

    def find(self, bundle: Bundle) -> list[Found]:
        return [Found(file.name, (file, *data_files(file, bundle))) for file in bundle if is_onnx(file)]

    def beside(self, path: Path) -> Iterable[Path]:
        return data_on_disk(path)

    def loose(self, bundle: Bundle) -> list[Companion]:
        return [_as_companion(file) for file in bundle if is_named_as_data(file.name.name)]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        files = [file for file in bundle if is_onnx(file)]
        if len(files) != 1:
            raise BadInput(f"These files hold {len(files)} ONNX models. Add each one on its own.")
        file, model = files[0], parse_onnx(files[0])
        card = Card(
            self.title,
            f"exported by {model.producer_name}" if model.producer_name else "exported policy",
            None,
            None,
            parameters=0,
            normalisation="only what the graph itself does",
        )
        stores = stores_of(model, file, bundle)
        if needs := tuple(Need(_WEIGHTS, store.problem) for store in stores if store.problem):
            return Reading.blocked(replace(card, needs=needs))
        for store in stores:
            if store.is_oversized:
                help = (
                    f"{store.file} is larger than the weights that {file} keeps in it, so it may be from "
                    "another export. Add the right file, or confirm that it is this model's."
                )
                questions.confirm("data_file", help, "use")
            store.fill()
        model = checked(model, file)
        inputs, outputs, constants = inputs_of(model), outputs_of(model), constants_of(model)
        if not inputs or not outputs:
            raise BadInput(
                f"{file} has no inputs or no outputs. Export a function from observation to action."
            )
        weights = graph_weights(constants)
        # Infinities are at home in a graph, as bounds and masks.
        require_finite({key: value for key, value in weights.items() if np.isnan(value).any()}, file)
        card = replace(
            card,
            parameters=count(weights),
            companions=tuple(_as_companion(store.file) for store in stores if store.file),
            details=(("Inputs", "; ".join(map(str, inputs))), ("Outputs", "; ".join(map(str, outputs)))),
        )

        roles, notices = ask_roles(inputs, outputs, questions)
        if roles is None:
            return Reading.blocked(card)
        observed = [role for role in roles if role.kind == "observation"]
        rows = _ask_rows(observed[0].port, file, questions)
        fed_back = {role.source for role in roles if role.kind == "state"}
        head = ask_head(
            model, [one for one in outputs if one.name not in fed_back] or outputs, rows, questions
        )
        if _is_from_rsl_rl(model):
            _take_actions_as_they_are(questions)
        pixel_scale = _ask_pixel_scale(model, constants, observed, rows, questions)
        observations = _layout(observed, rows)
        atari = _ask_atari(observed, rows, questions)
        if head is None or pixel_scale is None or atari is None:
            return Reading.blocked(replace(card, observations=observations))
        card = replace(
            card,
            observations=observations,
            actions=head.layout,
            preprocessing=_ATARI[atari],
            env=guess_env([bundle.full_path(file)], None if _ATARI[atari] else observations, head.layout),
            warnings=(
                *notices,
                *head.notices,
                *_time_axis(observed[0].port, bool(fed_back), questions),
            ),
            doubts=(_AS_EXPORTED,),
        )

        def build(setup: Setup) -> Policy:
            graph = OnnxGraph(model, str(file), roles, head.port.name, rows, pixel_scale, setup)
            stages, samples = distribution(head, graph.runner.widths[0], setup.action_space)
            if setup.stochastic and not samples and not graph.runner.is_random:
                raise BadInput(
                    f"{file} gives nothing to sample from. Run it without --stochastic or, if its output "
                    "is a distribution, say which with head=logits, probabilities or gaussian."
                )
            shape = Reshape(setup.action_space.shape or ())
            # The graph uses the device by itself.
            return NetworkPolicy(Network((), [graph], (), [*stages, shape]), replace(setup, device="cpu"))

        return Reading(card, build, inputs_taken(model, file, constants, [role.port for role in observed]))


def _as_companion(file: File) -> Companion:
    return Companion(_WEIGHTS, str(file), f"{file.size:,} bytes for an .onnx file", exclusive=True)


def _is_from_rsl_rl(model: ModelProto) -> bool:
    """torch's exporter notes on each node the classes of the modules around it."""
    return any("rsl_rl.models." in note.value for node in model.graph.node for note in node.metadata_props)


def _take_actions_as_they_are(questions: Questions) -> None:
    """As rsl_rl does, whose exports include any squashing and scaling."""
    for one in questions.settings:
        if one.key == "bounds":
            others = [choice for choice in one.choices if choice != "clip"]
            questions.ask(one.key, one.help, one.choices, default="clip", origin="rsl_rl", unlikely=others)


def _layout(roles: Sequence[PortRole], rows: int | None) -> Layout | None:
    """None where the widths do not tell: an index stands for any number of choices, a key for any Dict."""
    for role in roles:
        index = role.port.dtype.kind == "i" or (len(role.port.shape) < 2 and not row_shape(role.port, rows))
        if index or role.source:
            return None
    return Layout.flat(sum(math.prod(row_shape(role.port, rows)) for role in roles))


def _ask_rows(port: Port, file: File, questions: Questions) -> int | None:
    """The graph's fixed batch size, or None for a free one."""
    batch = batch_axis(port)
    if batch is None:
        if len(port.shape) < 2 or port.shape[0] == 1:
            return 1
        help = f"Whether the first axis of {port} counts episodes, or belongs to one observation."
        batched = questions.choose("batch_axis", help, ("first", "none"), "first") == "first"
        return int(port.shape[0]) if batched else 1
    sizes_before = any(isinstance(size, int) and size > 1 for size in port.shape[:batch])
    if sizes_before or (len(port.shape) > 1 and isinstance(port.shape[-1], str)):
        raise BadInput(
            f"{file} leaves its observation's size open ({port}). Export it with only a free batch size."
        )
    return None


def _ask_pixel_scale(
    model: ModelProto,
    constants: Weights,
    observed: Sequence[PortRole],
    rows: int | None,
    questions: Questions,
) -> float | None:
    """What an image's bytes are divided by before the graph gets them."""
    images = [
        one.port for one in observed if one.port.dtype.kind == "f" and is_image(row_shape(one.port, rows))
    ]
    if not images:
        return 1
    help = "The range in which the graph expects an image's pixels."
    default = "0-255" if all(_divides_by_255(model, constants, port) for port in images) else None
    answer = questions.ask(
        "pixels", help, ("0-255", "0-1"), default=default, origin="a division in the graph"
    )
    return None if answer is None else 255 if answer == "0-1" else 1


def _ask_atari(observed: Sequence[PortRole], rows: int | None, questions: Questions) -> str | None:
    if [row_shape(role.port, rows) for role in observed] not in ([(4, 84, 84)], [(84, 84, 4)]):
        return "none"
    help = (
        "The input is four frames of 84 × 84: whose Atari wrappers made them, if not the environment itself."
    )
    return questions.ask("atari", help, list(_ATARI))


def _divides_by_255(model: ModelProto, constants: Weights, port: Port) -> bool:
    for node in model.graph.node:
        if node.op_type in ("Div", "Mul") and (factor := constants.get(node.input[1])) is not None:
            source = last_operation(model, node.input[0])
            direct = port.name == node.input[0] or (source is not None and port.name in source.input)
            if direct and np.allclose(factor, 255 if node.op_type == "Div" else 1 / 255):
                return True
    return False


def _time_axis(port: Port, stateful: bool, questions: Questions) -> Iterator[Notice]:
    if not stateful and any(isinstance(size, str) for size in port.shape[1:]):
        help = (
            f"The input {port} takes a sequence, but the graph has no state to carry, so it can only be "
            "given one step at a time. If the policy needs a history, export it with its state as an input "
            "and an output."
        )
        questions.confirm("sequence", help, "one_step")
        yield Notice(
            "onnx-time-axis",
            f"The input {port} seems to take a sequence, but the graph has no state to carry. It is given "
            "one step at a time, so it cannot use a history.",
        )
