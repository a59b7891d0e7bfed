"""The description's stages and their reader, against torch's own modules."""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import make_masked_proba_distribution
from scipy import stats
from torch import nn

from rollscope.checkpoints import registry
from rollscope.checkpoints.checkpoint import load
from rollscope.checkpoints.weights import WeightReader
from rollscope.errors import BadInput
from rollscope.policies.activations import RELU
from rollscope.policies.distributions import categorical
from rollscope.policies.inputs import Select
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Setup, Streams
from tests.driving import first_actions
from tests.policies import example_format

VECTOR = spaces.Box(-9, 9, (4,))
TORQUE = spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5]))
# [steps, episodes, width]
STEPS = 2 * torch.randn(6, 5, 4, generator=torch.Generator().manual_seed(0))
# NumPy, and what a GPU would run.
on_both_backends = pytest.mark.parametrize("device", ["cpu", "cpu:0"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def shaken(module):
    """A fresh normalisation changes nothing, and so would prove nothing."""
    for value in module.state_dict().values():
        if value.is_floating_point() and value.ndim == 1:
            value += torch.rand_like(value)
    return module.eval().requires_grad_(False)


def reader(**modules):
    weights = {key: value.numpy() for key, value in nn.ModuleDict(modules).state_dict().items()}
    return WeightReader(weights, "x.pt is not an actor")


def play(policy):
    state = policy.start(Streams(range(STEPS.shape[1])))
    return np.stack([policy.act(rows.numpy(), None, None, state)[0] for rows in STEPS])


def outputs(layers, device):
    return play(NetworkPolicy(Network([Input(())], layers), Setup(VECTOR, TORQUE, None, device)))


@on_both_backends
@pytest.mark.parametrize("options", [{}, {"num_layers": 3}, {"bias": False}])
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_a_memory_equals_torchs(kind, options, device):
    module = shaken(kind(4, 7, **options))
    named = reader(rnn=module)
    layers = named.recurrent("rnn")
    assert named.finish() == sum(value.numel() for value in module.parameters())
    np.testing.assert_allclose(outputs(layers, device), module(STEPS)[0], atol=1e-6)


@on_both_backends
@pytest.mark.parametrize(
    "norm", [nn.LayerNorm, nn.BatchNorm1d, lambda width, eps: nn.BatchNorm1d(width, eps, affine=False)]
)
def test_normalisation_before_and_after_an_activation_equals_torchs(norm, device):
    first, second, third = (norm(width, eps=0.01) for width in (4, 8, 6))
    hidden = nn.Linear(4, 8), second, nn.ReLU(), nn.Linear(8, 6), nn.ReLU(), third
    module = shaken(nn.Sequential(first, *hidden, nn.Linear(6, 3)))
    named = reader(net=module)
    layers = named.sequential("net", [RELU], epsilon=0.01)
    named.finish()
    np.testing.assert_allclose(outputs(layers, device), [module(rows) for rows in STEPS], atol=1e-5)


@pytest.mark.parametrize("space", [spaces.Discrete(5), spaces.MultiDiscrete([2, 3])])
def test_masks_equal_sb3_contribs(space):
    def actions(logits, allowed, stochastic):
        network = Network([Input([Select("logits")])], distribution=[categorical(space, mask="allowed")])
        policy = NetworkPolicy(network, Setup(None, space, None, stochastic=stochastic))
        theirs = make_masked_proba_distribution(space).proba_distribution(logits)
        theirs.apply_masking(allowed)
        ours = first_actions(policy, {"logits": logits.numpy(), "allowed": allowed}, len(logits))
        return ours, theirs.get_actions(deterministic=not stochastic).numpy()

    logits, allowed = torch.randn(200, 5), (torch.rand(200, 5) < 0.6).numpy()
    masked, expected = actions(logits, allowed, stochastic=False)
    np.testing.assert_array_equal(masked, expected)
    assert (masked != actions(logits, np.ones_like(allowed), stochastic=False)[0]).any()

    drawn = actions(logits[:1].repeat(3000, 1), np.tile([False, True, True, False, True], (3000, 1)), True)
    ours, theirs = (np.unique(one, axis=0, return_counts=True) for one in drawn)
    np.testing.assert_array_equal(ours[0], theirs[0])
    assert stats.chi2_contingency([ours[1], theirs[1]]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2)), "before net.3"),
        (nn.Sequential(nn.Tanh(), nn.Linear(4, 2)), "before net.1"),
        (nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 2)]), "before net.1"),
        (nn.Sequential(nn.Conv1d(4, 4, 1)), "net.0 is another kind of layer"),
        (nn.Sequential(nn.Linear(4, 4), nn.PReLU()), "it lacks net.1.bias"),
        (nn.RNN(4, 4), "neither an LSTM nor a GRU"),
        (nn.GRU(4, 4, bidirectional=True), "net.weight_ih_l0_reverse has no place"),
    ],
)
def test_what_the_reader_cannot_account_for_is_refused(module, cause):
    named = reader(net=module)
    with pytest.raises(BadInput, match=f"^x.pt is not an actor: .*{cause}.*--policy"):
        named.recurrent("net") or named.sequential("net", [RELU])
        named.finish()


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.randn(4))
        self.register_buffer("spread", torch.tensor([0.1, 0.5, 1, 2]))
        hidden = nn.Linear(4, 16), nn.LayerNorm(16), nn.ELU(), nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ELU()
        self.trunk, self.rnn = nn.Sequential(*hidden), nn.GRU(8, 6)
        self.mean, self.log_std, self.critic = nn.Linear(6, 2), nn.Linear(6, 2), nn.Linear(6, 1)

    def forward(self, steps, noise):
        features = [self.trunk(((rows - self.centre) / self.spread).clamp(-5, 5)) for rows in steps]
        latent = self.rnn(torch.stack(features))[0]
        unit = (self.mean(latent) + self.log_std(latent).clamp(-20, 2).exp() * noise).tanh()
        return torch.lerp(torch.tensor(TORQUE.low), torch.tensor(TORQUE.high), (unit + 1) / 2)


@pytest.fixture
def actor(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {"example": example_format.Example()})
    return shaken(Actor())


@on_both_backends
@pytest.mark.parametrize("stochastic", [False, True])
def test_a_new_format_is_a_map_of_names(actor, tmp_path, stochastic, device):
    assert len(Path(example_format.__file__).read_text().splitlines()) < 60
    torch.save(actor.state_dict(), tmp_path / "last.actor")
    policy = load([tmp_path / "last.actor"]).build(Setup(VECTOR, TORQUE, None, device, stochastic))
    streams = Streams(range(STEPS.shape[1]))
    noise = torch.tensor(np.stack([streams.normal(2) for _ in STEPS])) * stochastic
    np.testing.assert_allclose(play(policy), actor(STEPS, noise), atol=1e-5)


def test_a_new_format_refuses_a_layer_that_it_would_skip(actor, tmp_path):
    actor.gate = nn.Linear(6, 6)
    torch.save(actor.state_dict(), tmp_path / "last.actor")
    with pytest.raises(BadInput, match=r"last\.actor is not the example .*: gate\.weight has no place"):
        load([tmp_path / "last.actor"]).require_ready()
