"""From a traced program to a reading: which of its outputs acts, and what is still open around it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.critics import is_no_policy
from rollscope.checkpoints.format import Found, Inputs, Reading
from rollscope.checkpoints.heads import Outputs
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.open_ends import Picture, ask_ends
from rollscope.checkpoints.questions import Questions
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.policies.graphs import Constant, Graph, Memory, Take
from rollscope.policies.layers import Dense, Reshape
from rollscope.policies.stages import Stage, walk
from rollscope.policies.tracing import Shape, Tensor, TooLarge, Tracer, Untranslatable

_NOT_ACTIONS = re.compile(r"(?i)critic|std|sigma|var\b|variance|log_?prob|^(state_?)?(v|values?)$")
_LEAST_SIDE, _MOST_OUTPUTS = 5, 64


@dataclass(frozen=True)
class Output:
    graph: Graph
    outputs: Outputs
    is_chosen: bool
    """The program takes the argmax of these itself."""

    @property
    def may_be_a_value(self) -> bool:
        return self.outputs.width == 1 and self.outputs.ending == "linear"


@dataclass(frozen=True)
class Program:
    shape: Shape
    """Of its input."""
    outputs: Mapping[str, Output | Untranslatable]
    normalises: bool
    scales_pixels: bool

    @staticmethod
    def of(tracer: Tracer, results: Mapping[str, Tensor | Untranslatable]) -> Program:
        """Constant results, such as a standard deviation, are left out."""
        if len(results) > _MOST_OUTPUTS:
            raise TooLarge(f"{_MOST_OUTPUTS} outputs")
        outputs: dict[str, Output | Untranslatable] = {}
        for name, result in results.items():
            try:
                if isinstance(result, Untranslatable):
                    outputs[name] = result
                elif not result.is_constant:
                    outputs[name] = _output(tracer, result)
            except Untranslatable as cause:
                outputs[name] = cause
        return Program(tracer.input.shape, outputs, tracer.normalises, tracer.scales_pixels)


def _output(tracer: Tracer, result: Tensor) -> Output:
    scores = result.content.scores
    branches = tuple(one.size for one in scores) if len(scores) > 1 else ()
    result = tracer.join(scores) if scores else result.copy()
    outputs = Outputs(
        result.size, result.content.ending, meant_as=("argmax",) * bool(scores), branches=branches
    )
    return Output(tracer.graph(result), outputs, bool(scores))


def refusal(file: object, cause: Exception) -> BadInput:
    if isinstance(cause, TooLarge):
        return BadInput(f"{file} has more than {cause}, which is the limit. {USE_OWN_CODE}")
    if isinstance(cause, Untranslatable):
        return BadInput(f"{file} uses {cause}, which Rollscope does not translate. {USE_OWN_CODE}")
    return BadInput(f"{file} cannot be translated: {cause!s:.200}. {USE_OWN_CODE}")


def acting(models: Iterable[File]) -> list[File]:
    """Without the critics and target networks that lie beside an actor."""
    models = list(models)
    actors = {file for file in models if not is_no_policy(file.name.name)}
    folders = {file.name.parent for file in actors}
    return [file for file in models if file in actors or file.name.parent not in folders]


def trainings(models: Mapping[File, Iterable[File]]) -> list[Found]:
    """Of models with their files. A critic goes with an actor, or it would pass for bare weights."""
    actors = acting(models)
    left, found = set(models) - set(actors), []
    for path, own in COUNTED.trainings(actors).items():
        others = {model for model in left if model.name.parent == path.parent}
        left -= others
        found.append(Found(path, tuple(file for model in (*own, *others) for file in models[model])))
    return found


def read_program(
    program: Program,
    card: Card,
    bundle: Bundle,
    file: File,
    questions: Questions,
    head: str | None = None,
    stated: Stated | None = None,
) -> Reading:
    """`head` is the one that the library which wrote the file is known to use. `stated` is of its scripts."""
    output = _ask_output(program, file, questions)
    if output is None:
        return Reading.blocked(card)
    arrays = _arrays(output.graph)
    if any(np.isnan(array).any() for array in arrays):
        raise BadInput(
            f"{file} has NaN values: training diverged before it was saved. Use an earlier checkpoint."
        )
    takes, first = _takes(program)
    ending = output.outputs.ending
    head = "argmax" if output.is_chosen or ending == "softmax" else "linear" if ending == "scaled" else head
    if not head and ending == "tanh" and stated and stated.heads:
        head = stated.heads[0]
    ends = ask_ends(
        takes, replace(output.outputs, stated=head), questions, arrays, stated.env if stated else ""
    )

    remembers = any(isinstance(stage, Memory) for stage in output.graph.stages)
    widths = [str(stage.outputs) for stage in walk(output.graph) if isinstance(stage, Dense)]
    details = [("Layers' widths", ", ".join(widths[:24]) or "none")]
    details += [("Memory", "kept from step to step, and reset for each episode")] * remembers
    card = replace(
        card,
        parameters=sum(array.size for array in arrays),
        normalisation="inside the network" if program.normalises else "none in the file",
        details=(*card.details, *details),
    )
    inputs = Inputs(
        file, lambda _: "ask" if program.normalises else "apply", normalises_itself=program.normalises
    )
    layers = [*first, output.graph]
    return Reading(
        ends.describe(card, bundle.full_path(file)), lambda setup: ends.policy(layers, setup), inputs
    )


def _arrays(graph: Graph) -> list[np.ndarray]:
    arrays = [one.value for one in graph.stages if isinstance(one, Constant) and one.value.size > 1]
    layers = [one for one in walk(graph) if isinstance(one, Dense)]
    return arrays + [array for one in layers for array in (one.weight, one.bias) if array is not None]


def _takes(program: Program) -> tuple[int | Picture, list[Stage]]:
    """What the program takes, and the stages from that to its flat input."""
    shape, size = program.shape[-3:], math.prod(program.shape)
    if len(shape) < 3 or math.prod(shape) != size or sorted(shape)[1] < _LEAST_SIDE:
        return size, []
    if shape[0] < shape[2]:
        return Picture(shape[0], shape[1], shape[2], program.scales_pixels), [Reshape()]
    height, width, channels = shape
    places = np.arange(size).reshape(channels, height, width).transpose(1, 2, 0).ravel()
    return Picture(channels, height, width, program.scales_pixels), [Reshape(), Take(places)]


def _ask_output(program: Program, file: File, questions: Questions) -> Output | None:
    usable = {name: one for name, one in program.outputs.items() if isinstance(one, Output)}
    causes = [one for one in program.outputs.values() if isinstance(one, Untranslatable)]
    likely = [
        name for name, one in usable.items() if not one.may_be_a_value and not _NOT_ACTIONS.search(name)
    ]
    first = next(iter(program.outputs), None)
    if first is None:
        raise BadInput(f"{file} gives nothing that depends on the observation. Add the policy's file.")
    if first not in usable and not likely:
        raise refusal(file, causes[0])
    if len(program.outputs) == 1:
        return usable[first]
    # Beside a chosen action come its value and probability. One continuous action looks like those.
    likely = [name for name in likely if usable[name].is_chosen] or likely
    if first in usable and usable[first].may_be_a_value and not _NOT_ACTIONS.search(first):
        likely = [*likely, first] if likely else [name for name in usable if not _NOT_ACTIONS.search(name)]
    is_settled = len(likely) == 1 and (first in usable or usable[likely[0]].is_chosen)
    help = "Which of the network's outputs is the action, or the scores of the actions."
    answer = questions.ask(
        "output",
        help + (f" Another uses {causes[0]}, which is not translated." if causes else ""),
        list(usable),
        default=likely[0] if is_settled else None,
        origin="the outputs' kinds",
        likely=likely,
        unlikely=[name for name in usable if name not in likely],
    )
    return usable[answer] if answer else None
