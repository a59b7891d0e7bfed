"""Finds GP trainings among files, and describes one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rollscope.checkpoints.card import Card, Companion, EnvHint, Need
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.envs.preprocessing.zoo import CONTACT_FORCES
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice
from rollscope.files.bundle import Bundle, File, file_at
from rollscope.files.damage import reading
from rollscope.files.links import is_file
from rollscope.formats.gp import names, pairing
from rollscope.formats.gp.demonstrations import Demonstrations
from rollscope.formats.gp.kernels import TITLES, double_backend
from rollscope.formats.gp.model import LatentGP
from rollscope.formats.gp.state_dict import is_gp, read_model
from rollscope.policies.protocol import Policy, Setup

_ALGORITHMS = {
    "multitask": "Multitask exact GP",
    "independent": "Batch-independent exact GP",
    "variational": "Variational GP",
}

# Ant's and Humanoid's sizes. Their observations end in the contact forces.
_CONTACT_TASKS = ((111, 8), (376, 17))


class GaussianProcesses(Format):
    name = "gp"
    title = "Gaussian processes (GPyTorch)"
    upload = (
        "the state_dict (.pt) and, unless the GP is variational, its demonstrations (.npy, .npz, .pickle)"
    )

    def find(self, bundle: Bundle) -> list[Found]:
        trainings = names.EPOCHS.trainings(filter(is_gp, bundle))
        if not trainings:
            return []
        saved = {file for files in trainings.values() for file in files}
        offered = pairing.candidates(file for file in bundle if file not in saved)
        homes = {path.parent for path in trainings}
        found = []
        for path, files in trainings.items():
            # Another training's subset has the right sizes and the wrong steps.
            foreign = {home / names.SUBSET for home in homes - {path.parent}}
            usable = [one for one in offered if one.file.name not in foreign]
            model = _any_model(files)
            companions = pairing.belonging(model, path, usable) if model else []
            found.append(Found(path, (*files, *companions)))
        return found

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saved = [file for file in bundle if is_gp(file)]
        file, snapshots = names.EPOCHS.choose(saved, questions)
        with reading(file.name):
            model = read_model(file)
        kernel = questions.ask(
            "kernel",
            "A GPyTorch state_dict does not record which kernel was trained.",
            list(TITLES),
            default=names.kernel_in(file.name),
            origin="the file name",
        )
        paired = None
        if model.inducing is None:
            offered = pairing.candidates(other for other in bundle if other not in saved)
            paired = pairing.choose(model, file.name, offered, questions)
        else:
            model = _complete_variational(model, questions)
        chosen = paired if isinstance(paired, pairing.Candidate) else None
        data = chosen.data if chosen else None
        if data and data.joined and model.ard:
            model = _in_sorted_order(model, dict(data.joined), questions)

        inputs = data.sizes[0] if data else model.inputs
        observations, actions = Layout.flat(inputs) if inputs else None, Layout.box(model.actions)
        if chosen and data and data.env_id:
            env: EnvHint | None = EnvHint(data.env_id, chosen.file.name.name)
        else:
            paths = [bundle.full_path(file), *([chosen.file.name] if chosen else [])]
            env = names.env_hint(paths, observations, actions)
        card = Card(
            "GPyTorch",
            _ALGORITHMS[model.kind],
            observations,
            actions,
            model.parameters,
            env,
            preprocessing=(Step("zero_contact_forces", {"width": inputs}),) if _felt_no_contact(data) else (),
            details=_details(model, kernel, chosen),
            needs=(paired,) if isinstance(paired, Need) else (),
            companions=(chosen.companion,) if chosen else (),
            warnings=tuple(_warnings(model, data)),
            snapshots=snapshots,
            workload="kernel",
            solves=(len(data.actions),) * (model.actions if model.kind == "independent" else 1)
            if data
            else (),
            diagnostics="uncertainty",
        )
        source = chosen.file.name.name if chosen else ""
        return Reading(card, lambda setup: _build(model, kernel or "", data, source, setup))

    def beside(self, path: Path) -> Iterable[Path]:
        subset = path.parent / names.SUBSET
        wanted = is_file(subset) and is_file(path) and is_gp(file_at(path))
        return [subset] if wanted else []

    def loose(self, bundle: Bundle) -> list[Companion]:
        return [one.companion for one in pairing.candidates(bundle) if one.data]


def _any_model(files: list[File]) -> LatentGP | None:
    """A training's sizes, from its latest epoch that neither diverged nor is half written."""
    for file in reversed(files):
        try:
            with reading(file.name):
                return read_model(file)
        except BadInput:
            continue
    return None


def _complete_variational(model: LatentGP, questions: Questions) -> LatentGP:
    assert model.inducing is not None
    jitter = questions.number(
        "jitter",
        "What GPyTorch added to the diagonal of the inducing points' covariance in training.",
        model.inducing.jitter,
        1e-10,
        1.0,
        origin="the file's key names and precision",
    )
    model = replace(model, inducing=replace(model.inducing, jitter=jitter))
    if model.noise is None:
        help = "The likelihood's noise variance, which a variational GP does not save. Only sampling uses it."
        if questions.ask("noise", help, needed_for="sampled") and (
            noise := questions.number("noise", help, 0, 0, 1e6)
        ):
            return replace(model, noise=noise * np.eye(model.actions))
    return model


def _in_sorted_order(model: LatentGP, widths: Mapping[str, int], questions: Questions) -> LatentGP:
    """With its lengthscales in the order of the keys, in which Gymnasium flattens a dictionary."""
    help = (
        "The GP has a lengthscale for each input, and the demonstrations' observations are dictionaries. "
        "In which order did training lay their entries side by side? Give the keys, with commas between "
        "them."
    )
    offered = dict.fromkeys(",".join(keys) for keys in (sorted(widths), widths))
    answer = questions.ask("observation_order", help, list(offered), free=True)
    if answer is None:
        return model
    keys = [key.strip() for key in answer.split(",")]
    if sorted(keys) != sorted(widths):
        raise BadInput(
            f"observation_order cannot be {answer!r}. Give each of these once: {', '.join(widths)}."
        )
    pieces = np.split(model.lengthscales, np.cumsum([widths[key] for key in keys])[:-1], axis=-1)
    return replace(
        model, lengthscales=np.concatenate([pieces[keys.index(key)] for key in sorted(keys)], axis=-1)
    )


def _details(
    model: LatentGP, kernel: str | None, chosen: pairing.Candidate | None
) -> tuple[tuple[str, str], ...]:
    lengthscales = "a lengthscale for each input (ARD)" if model.ard else "one lengthscale"
    rows = [("Kernel", f"{TITLES.get(kernel or '', 'Not named')}, {lengthscales}")]
    if model.rank is not None:
        rows.append(("Task covariance", f"rank {model.rank}"))
    if model.inducing is not None:
        rows.append(("Inducing points", f"{model.inducing.mean.shape[1]:,}"))
    if chosen is not None:
        rows.append(("Demonstrations", f"{chosen.file.name.name}: {chosen.companion.summary}"))
    return tuple(rows)


def _felt_no_contact(data: Demonstrations | None) -> bool:
    """Under mujoco-py 2 the forces read zero. Real ones would put every step far from the demonstrations."""
    if data is None or data.sizes not in _CONTACT_TASKS:
        return False
    return not data.observations[:, -CONTACT_FORCES:].any()


def _warnings(model: LatentGP, data: Demonstrations | None) -> Iterator[Notice]:
    if model.noise is None:
        message = (
            "The GP's likelihood was not saved, so sampled actions and the uncertainty leave out its noise "
            "(give it with --set noise=…). Deterministic actions are exact."
        )
        yield Notice("noise-not-saved", message)
    if data is not None and data.joined:
        order = ", ".join(sorted(dict(data.joined)))
        message = f"The environment's observations are taken to hold {order}, in that order."
        yield Notice("observation-order-assumed", message)
    if _felt_no_contact(data):
        message = (
            "The policy was shown zeros for the contact forces, since its demonstrations hold no others."
        )
        yield Notice("contact-forces-zeroed", message)


def _build(model: LatentGP, kernel: str, data: Demonstrations | None, source: str, setup: Setup) -> Policy:
    from rollscope.formats.gp.policy import GaussianProcessPolicy
    from rollscope.formats.gp.posterior import ExactPosterior, Posterior, VariationalPosterior

    backend = double_backend(setup.device)
    if model.inducing is not None:
        posterior: Posterior = VariationalPosterior(backend, model, kernel, model.inducing)
    else:
        assert data is not None
        posterior = ExactPosterior(backend, model, kernel, data, setup, source)
    return GaussianProcessPolicy(backend, model, posterior, setup)
