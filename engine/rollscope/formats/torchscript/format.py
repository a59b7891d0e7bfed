"""Finds the files, and traces one for the input that it takes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.checkpoints.traced import Output, Program, acting, read_program, refusal, trainings
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.files.damage import reading
from rollscope.files.pickles import (
    Script,
    is_pickle,
    is_script,
    is_torch_file,
    mentions,
    read_pickle,
    read_script,
)
from rollscope.files.records import Record
from rollscope.formats.torchscript.inputs import Trace, fitting, forms_of, searched_shapes, usual_shapes
from rollscope.formats.torchscript.interpreter import Code, Interpreter, arrays_in
from rollscope.formats.torchscript.modules import apply_layers, standard_layers
from rollscope.policies.tracing import UNTRACEABLE, Budget, Shape, Tensor, TooLarge, Tracer, Untranslatable

# What shows the library in a file's class names, or in its notes on its sources.
_LIBRARIES = {
    "Stable-Baselines3": rb"stable_baselines3|sb3_contrib",
    "d3rlpy": rb"d3rlpy",
    "rsl_rl": rb"rsl_rl|legged_gym|_TorchPolicyExporter|PolicyExporterLSTM",
}
_MOST_OFFERED = 12


class TorchScript(Format):
    name = "torchscript"
    title = "TorchScript"
    upload = "what torch.jit.save wrote, or torch.save of an nn.Sequential"

    def find(self, bundle: Bundle) -> list[Found]:
        return trainings({file: [file] for file in bundle if _holds_a_program(file)})

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        from rollscope.formats.mlp.loops.holdings import holdings_of_model
        from rollscope.formats.mlp.loops.reading import followed

        file = acting(found.files)[-1]
        path = bundle.full_path(file)
        with suppress(BadInput, *UNTRACEABLE):
            if not is_script(file):
                return followed(None, [file], path, sources)
            if program := _ask_input(
                replace(file, scratch=None), file.location.stat().st_mtime_ns, Questions()
            ):
                return followed(None, holdings_of_model(file.name, program), path, sources)
        return None

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        from rollscope.formats.mlp.loops.holdings import holdings_of_model
        from rollscope.formats.mlp.loops.reading import ask_loop, read_loop

        files = acting(file for file in bundle if len(bundle) == 1 or _holds_a_program(file))
        file, snapshots = COUNTED.choose(files, questions)
        # The caches must not keep an unpacked archive alive.
        source, stamp = replace(file, scratch=None), file.location.stat().st_mtime_ns
        saved = _open(source, stamp)
        card = Card(saved.library or "PyTorch", saved.kind, None, None, 0, snapshots=snapshots)
        loop = ask_loop(bundle.sorting.stated, questions)
        if loop and not is_script(file):
            return read_loop(loop, [file], card, bundle.full_path(file), questions)
        try:
            program = _ask_input(source, stamp, questions)
        except UNTRACEABLE as cause:
            raise refusal(file, cause) from cause
        if program is None:
            return Reading.blocked(card)
        if loop:
            card = replace(card, parameters=sum(one.size for one in saved.arrays))
            return read_loop(
                loop, holdings_of_model(file.name, program), card, bundle.full_path(file), questions
            )
        head = "linear" if saved.library in ("d3rlpy", "rsl_rl") else None
        if saved.library == "Stable-Baselines3":
            # A policy gives the action, then its value and probability. Squashed actions are stretched.
            name, first = next(iter(program.outputs.items()), ("", None))
            if isinstance(first, Output):
                head = (
                    "rescale"
                    if first.outputs.ending == "tanh"
                    else "linear"
                    if len(program.outputs) == 3
                    else None
                )
                program = replace(program, outputs={name: first})
        stated = questions.heed(bundle.sorting.stated)
        read = read_program(program, card, bundle, file, questions, head)
        return replace(
            read,
            card=with_scripts(read.card, stated),
            inputs=replace(read.inputs, is_latest=COUNTED.is_latest(file, files)),
        )


def _holds_a_program(file: File) -> bool:
    try:
        if is_script(file):
            return True
        if (is_torch_file(file) or is_pickle(file)) and mentions(file, "torch.nn.modules.", within=256):
            with reading(file.name):
                return bool(standard_layers(read_pickle(file)))
    except BadInput:
        pass
    return False


@dataclass(frozen=True)
class _Saved:
    kind: str
    trace: Trace
    arrays: Sequence[np.ndarray]
    example: Shape | None = None
    library: str | None = None


# A trial reads a checkpoint again for each of its readings.
@lru_cache(maxsize=2)
def _open(file: File, stamp: int) -> _Saved:
    if not is_script(file):
        layers = standard_layers(read_pickle(file))
        return _Saved("Sequential", partial(_trace_layers, layers), arrays_in(layers))
    script = read_script(file)
    text = script.origins + " ".join([script.module.name, *script.sources]).encode()
    examples = [array.shape for array in arrays_in(script.examples)]
    return _Saved(
        "TorchScript",
        partial(_trace_script, script, Code(script.sources)),
        arrays_in([script.module, script.constants]),
        examples[0] if len(examples) == 1 else None,
        next((name for name, mark in _LIBRARIES.items() if re.search(mark, text)), None),
    )


def _trace_layers(layers: list[Record], shape: Shape, budget: Budget) -> tuple[Tracer, Program]:
    tracer = Tracer(shape, budget)
    return tracer, Program.of(tracer, {"": apply_layers(layers, tracer.input)})


def _trace_script(script: Script, code: Code, shape: Shape, budget: Budget) -> tuple[Tracer, Program]:
    remembered: set[int] = set()
    while True:
        tracer = Tracer(shape, budget)
        result, changed = Interpreter(script, code, tracer).step(remembered)
        if changed <= remembered:
            return tracer, Program.of(tracer, _results(result, "", budget))
        remembered |= changed


def _results(result: Any, name: str, budget: Budget) -> dict[str, Tensor | Untranslatable]:
    budget.spend()
    if isinstance(result, Tensor | Untranslatable):
        return {name: result}
    parts = (
        result
        if isinstance(result, dict)
        else dict(enumerate(result))
        if isinstance(result, list | tuple)
        else {}
    )
    named = (_results(part, f"{name}.{key!s:.40}".lstrip("."), budget) for key, part in parts.items())
    return {key: value for one in named for key, value in one.items()}


@lru_cache(maxsize=8)
def _programs(file: File, stamp: int, size: Shape) -> list[Program]:
    """For an input of this size or, without one, for the usual inputs that fit."""
    saved = _open(file, stamp)
    if size:
        return fitting(saved.trace, [[shape] for shape in forms_of(size)])
    if (example := saved.example) is not None:
        # It may have been traced with a batch of several.
        return fitting(saved.trace, [[(1, *example[1:]) if len(example) in (2, 4) else example]])
    try:
        return fitting(saved.trace, usual_shapes(saved.arrays))
    except (ValueError, IndexError):
        try:
            return fitting(saved.trace, searched_shapes())
        except (ValueError, IndexError, TooLarge):
            return []


def _size_of(program: Program) -> str:
    shape = program.shape[-3:]
    if len(shape) < 3 or shape[1] == 1:
        return str(math.prod(program.shape))
    return "x".join(map(str, shape if shape[0] < shape[2] else (shape[2], *shape[:2])))


def _ask_input(file: File, stamp: int, questions: Questions) -> Program | None:
    programs = {_size_of(one): one for one in _programs(file, stamp, ())}
    sizes = list(programs)
    default = sizes[0] if len(sizes) == 1 else None
    help = (
        "The size of the network's input: a number of observations, or a picture's channels, height and "
        "width, as in 4x84x84."
    )
    answer = questions.ask(
        "input", help, default=default, origin="the file", likely=() if default else sizes[:_MOST_OFFERED]
    )
    if answer is None or answer in programs:
        return programs.get(answer or "")
    if not re.fullmatch(r"\d{1,8}(x\d{1,8}){0,2}", answer):
        raise BadInput(f"input cannot be {answer!r}. Give a size such as 17 or 4x84x84.")
    return _programs(file, stamp, tuple(map(int, answer.split("x"))))[0]
