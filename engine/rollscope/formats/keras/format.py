"""Finds whole models. Files of weights alone are left to the reader of plain weights."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.checkpoints.traced import acting, read_program, refusal, trainings
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, Stated, file_at
from rollscope.files.hdf5 import is_hdf5
from rollscope.files.saved_models import GRAPH, METADATA
from rollscope.formats.keras.lambdas import Lambdas
from rollscope.formats.keras.saved import is_architecture, read_model, stem_of
from rollscope.formats.keras.saved import sources as models_in
from rollscope.formats.keras.wiring import trace
from rollscope.formats.mlp.scripts.keras import stated_around_model
from rollscope.policies.tracing import UNTRACEABLE


class Keras(Format):
    name = "keras"
    title = "Keras"
    upload = "the model, as .keras or .h5"

    def find(self, bundle: Bundle) -> list[Found]:
        # A `.keras` file is unpacked, and all that was in it belongs to it.
        return trainings(
            {
                model: bundle.under(model.name) if model.name.suffix == ".keras" else source.files
                for model, source in models_in(bundle).items()
            }
        )

    def beside(self, path: Path) -> Iterable[Path]:
        """The architecture that `to_json` wrote for a file of weights, or that of a SavedModel."""
        if path.name == GRAPH:
            return [path.with_name(METADATA)]
        with contextlib.suppress(OSError, BadInput):
            if path.is_file() and is_hdf5(file_at(path)):
                named = (one for one in path.parent.glob("*.json") if stem_of(one.name) == stem_of(path.name))
                return [one for one in named if one.is_file() and is_architecture(file_at(one))]
        return []

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        from rollscope.formats.mlp.loops.holdings import holdings_of_model
        from rollscope.formats.mlp.loops.reading import followed

        path = PurePosixPath(bundle.origin, found.path)
        stated, models = stated_around_model(path, sources), models_in(bundle.only(found.files))
        with contextlib.suppress(BadInput, *UNTRACEABLE):
            file = acting(models)[-1]
            holdings = holdings_of_model(file.name, trace(read_model(models[file]), Lambdas(Questions())))
            return followed(stated, holdings, bundle.full_path(file), sources)
        return stated

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        from rollscope.formats.mlp.loops.holdings import holdings_of_model
        from rollscope.formats.mlp.loops.reading import ask_loop, read_loop

        models = models_in(bundle)
        if not (files := acting(models)):
            raise BadInput(f"{bundle.files[0]} holds no whole Keras model. {USE_OWN_CODE}")
        file, snapshots = COUNTED.choose(files, questions)
        model, lambdas = read_model(models[file]), Lambdas(questions)
        try:
            program = trace(model, lambdas)
        except UNTRACEABLE as cause:
            raise refusal(file, cause) from cause
        kind = "Sequential model" if model.config["class_name"] == "Sequential" else "Functional model"
        card = Card("Keras", kind, None, None, 0, snapshots=snapshots)
        if loop := ask_loop(bundle.sorting.stated, questions):
            card = replace(
                card, parameters=sum(one.size for layer in model.weights.values() for one in layer)
            )
            return read_loop(
                loop, holdings_of_model(file.name, program), card, bundle.full_path(file), questions
            )
        stated = questions.heed(bundle.sorting.stated)
        read = read_program(program, card, bundle, file, questions, lambdas.head, stated)
        return replace(
            read,
            card=with_scripts(read.card, stated),
            inputs=replace(read.inputs, is_latest=COUNTED.is_latest(file, files)),
        )
