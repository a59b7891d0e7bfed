"""What a file leaves open about its network is asked, and the answer gives the reference's returns."""

import json

import pytest
import torch
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from tests.numbers.making import PLAIN, actor, play, save_torch, score

pytest_plugins = ["tests.working"]


@pytest.mark.parametrize(
    ("name", "left_open"),
    [
        ("no-activation-between-modules", "after.trunk.2=none"),
        ("onnx-before-tanh", "bounds=tanh"),
        ("statistics-in-json", "head=linear"),
        pytest.param("continuous-actor-critic", "head=linear", marks=pytest.mark.slow),
        ("two-heads", "head=tanh"),
    ],
)
def test_real_files(inline, fixtures, name, left_open):
    folder = fixtures / "own-scripts" / name
    reference = json.loads((folder / "reference.json").read_text())
    with pytest.raises(BadInput, match=rf"(?s)Reading\n[^\n]*--set {left_open}\b.*--set reading=best"):
        play(inline, folder, reference["env"])
    result = play(inline, folder, reference["env"], {"reading": "best"})
    assert result.returns == pytest.approx(reference["returns"][:3], rel=0.01)
    assert any(left_open in one.message for one in result.warnings if one.code == "reading-by-trial")


def with_a_linear_layer(names):
    """The example policy with one more layer, which has no activation before the next."""
    first, _, second, _, last = actor(normalised=False)
    widening = nn.Linear(4, 4)
    with torch.no_grad():
        widening.weight.copy_(50 * torch.eye(4))
        widening.bias.fill_(3)
        first.weight /= 50
        first.bias -= 3 * first.weight.sum(1)
    layers = dict(zip(names, (widening, first, second, last), strict=True))
    return {f"{name}.{part}": value for name in names for part, value in layers[name].state_dict().items()}


def test_a_joint_between_modules_is_asked_about(inline, tmp_path):
    file = save_torch(tmp_path / "q.pt", with_a_linear_layer(["encoder.0", "head.0", "head.2", "head.4"]))
    with pytest.raises(BadInput, match=r"--set after\.encoder\.0=none"):
        play(inline, file, answers=PLAIN)
    assert score(inline, file, answers={**PLAIN, "after.encoder.0": "none"}) == 500
    assert score(inline, file, answers={**PLAIN, "after.encoder.0": "same"}) < 200


def test_a_sequential_s_numbers_show_where_it_has_no_activation(inline, tmp_path):
    file = save_torch(tmp_path / "q.pt", with_a_linear_layer(["net.0", "net.1", "net.3", "net.5"]))
    assert score(inline, file, answers=PLAIN) == 500


def test_cleanrl_s_layer_names_alone_do_not_settle_the_activation(tmp_path):
    critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
    saved = nn.ModuleDict({"actor": actor(normalised=False), "critic": critic}).state_dict()
    with pytest.raises(BadInput, match="--set activation="):
        load([save_torch(tmp_path / "own" / "agent.pt", saved)]).require_ready()
    wide = nn.Sequential(nn.Linear(4, 96), nn.ReLU(), nn.Linear(96, 2))
    altered = {
        **nn.ModuleDict({"actor_mean": wide, "critic": critic}).state_dict(),
        "actor_logstd": torch.zeros(1, 2),
    }
    with pytest.raises(BadInput, match="--set activation="):
        load(
            [save_torch(tmp_path / "altered" / "agent.pt", altered)], {"normalisation": "none"}
        ).require_ready()
    assert not load([save_torch(tmp_path / "theirs" / "ppo.cleanrl_model", saved)]).card.blockers
