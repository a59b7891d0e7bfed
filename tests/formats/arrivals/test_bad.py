"""A bad file is named with its cause, and never changes a result silently."""

import re
from pathlib import PurePosixPath

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import find, load
from rollscope.errors import BadInput
from rollscope.files.bundle import bundle_of
from tests.formats.arrivals.resaving import TORCH_KINDS, diverged, resaved
from tests.formats.arrivals.specimens import MAKERS, behaviour, network, torch_bytes, write

pytestmark = pytest.mark.filterwarnings("ignore")

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
PAGE = b"<!DOCTYPE html>\n<html><head><title>404</title></head><body>Not Found</body></html>\n"
DAMAGE = {
    "empty": (lambda data: b"", r"(is empty|is cut off)"),
    "cut": (lambda data: data[: len(data) // 2], r"cut off"),
    "lfs": (lambda data: POINTER, r"is a Git LFS pointer"),
    "html": (lambda data: PAGE, r"is a web page"),
}
# The files that a policy's actions depend on.
COMPANIONS = [
    ("sb3-zoo", "vecnormalize.pkl"),
    ("sb3-goal", "vecnormalize.pkl"),
    ("sb3-goal", "config.yml"),
    ("sb3-goal", "args.yml"),
    ("sb3-script", "vecnormalize.pkl"),
    ("gp", "demos.npz"),
    ("rllib-1.0", "params.pkl"),
    ("rllib-policy", "algorithm_state.pkl"),
    ("rllib-module", "MeanStdFilter/state.pkl"),
    ("rllib-module", "env_to_module_connector/class_and_ctor_args.pkl"),
    ("rllib-module", "default_policy/class_and_ctor_args.pkl"),
    ("mlagents-ckpt", "raw_graph_def.pb"),
    ("mlagents-ckpt", "model-900.ckpt.index"),
]


def refusal(bring, files, answers):
    with pytest.raises(BadInput) as caught:
        bring(files, answers).require_ready()
    return str(caught.value)


def names(message, name, cause):
    return re.search(rf"{re.escape(PurePosixPath(name).name)}.*{cause}", message)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", MAKERS)
def test_damaged_weights(kind, damage, specimens, bring):
    specimen, (spoil, cause) = specimens(kind), DAMAGE[damage]
    files = specimen.files | {specimen.weights: spoil(specimen.files[specimen.weights])}
    message = refusal(bring, files, specimen.answers)
    assert names(message, specimen.weights, cause), message


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("kind", "end"), COMPANIONS)
def test_a_damaged_companion(kind, end, damage, specimens, bring):
    specimen, (spoil, cause) = specimens(kind), DAMAGE[damage]
    name = next(name for name in specimen.files if name.endswith(end))
    files = {other: data for other, data in specimen.files.items() if not other.endswith("params.json")}
    message = refusal(bring, files | {name: spoil(files[name])}, specimen.answers)
    assert names(message, name, cause), message


@pytest.mark.parametrize("kind", MAKERS)
def test_weights_that_diverged(kind, specimens, bring):
    specimen = specimens(kind)
    files = resaved(specimen, lambda tensor: tensor * np.nan) if kind in TORCH_KINDS else diverged(specimen)
    message = refusal(bring, files, specimen.answers)
    # A TensorFlow checkpoint goes by the name of its index.
    assert names(message, specimen.weights.replace("data-00000-of-00001", "index"), "NaN"), message


def leftovers():
    layers = network(5, 8, 2)
    optimiser = torch.optim.Adam(layers.parameters())
    layers(torch.ones(5)).sum().backward()
    optimiser.step()
    buffer = {"observations": torch.ones(9, 5), "actions": torch.ones(9, 7), "rewards": torch.ones(9)}
    return {"optimizer.pt": torch_bytes(optimiser.state_dict()), "replay_buffer.pt": torch_bytes(buffer)}


@pytest.mark.parametrize(
    ("name", "cause"), [("optimizer.pt", "optimiser"), ("replay_buffer.pt", "replay buffer")]
)
def test_what_is_no_policy(name, cause, bring):
    assert names(refusal(bring, {name: leftovers()[name]}, {}), name, cause)


@pytest.mark.parametrize("kind", MAKERS)
def test_harmless_neighbours_change_nothing(kind, specimens, original, bring, cache):
    specimen = specimens(kind)
    extra = leftovers() | {"report.html": PAGE, "DONE": b"", "video.mp4": POINTER}
    files = specimen.files | {
        str(PurePosixPath(specimen.weights).with_name(n)): data for n, data in extra.items()
    }
    assert behaviour(bring(files, specimen.answers), cache) == original(kind)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", MAKERS)
def test_a_damaged_run_beside_a_sound_one_is_named(kind, damage, specimens, bring):
    specimen, (spoil, cause) = specimens(kind), DAMAGE[damage]
    files = {f"{run}/{name}": data for run in ("first", "second") for name, data in specimen.files.items()}
    files[f"second/{specimen.weights}"] = spoil(specimen.files[specimen.weights])
    try:
        card = bring(files, specimen.answers).card
        told = " ".join([*card.blockers, *(notice.message for notice in card.warnings)])
    except BadInput as error:
        told = str(error)
    assert names(told, specimen.weights, cause) or "2 checkpoints here" in told, told


def test_a_damaged_run_does_not_lend_its_statistics(specimens, tmp_path):
    specimen = specimens("sb3-goal")
    files = {f"second/{name}": data for name, data in (specimen.files | {specimen.weights: b""}).items()}
    files["first/model.zip"] = specimen.files[specimen.weights]
    findings = find(bundle_of(write(files, tmp_path)))
    assert not findings.checkpoints[0].bundle.named("*.pkl", "*.yml")
    assert names(findings.problems[0], specimen.weights, "is empty")


@pytest.mark.parametrize("kind", MAKERS)
def test_several_checkpoints_are_listed(kind, specimens, tmp_path):
    for run in ("first", "second"):
        write(specimens(kind).files, tmp_path / run)
    with pytest.raises(BadInput, match=r"(?s)first.*second"):
        load([tmp_path]).require_ready()
