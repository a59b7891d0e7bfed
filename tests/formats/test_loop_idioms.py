"""The many ways in which people write one and the same loop."""

import json

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from tests.formats.loop_scripts import (
    PENDULUM,
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)

SCORING = network("self.a, self.b = nn.Linear(3, 8), nn.Linear(8, 3)", "return self.b(F.relu(self.a(x)))")
SCORES = "x = torch.tensor(state).double()\nq = torch.sin(9 * net(x))\nn = q.numpy()\n"
ACT = "action = net(torch.tensor(state).double())[:1].numpy() ** 3"
SETTINGS = """
import bisect, copy, dataclasses, enum, functools, math, os
from collections import namedtuple
import torch.distributions as D
class Gear(enum.Enum):
    LOW = 2
@dataclasses.dataclass
class Settings:
    k: int = 2
def doubled(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) * 2
    return wrapper
@doubled
def shifted(one):
    return one + 1
first = Settings([1.0])
second = copy.deepcopy(first)
second.k[0] = 3.0
kept, row = torch.zeros(3), np.zeros(3)
"""
EXPRESSIONS = {
    "torch": """
        q.topk(1).indices, q.gather(0, q.argmin().view(1)), q.split([1, 2])[0], torch.split(q, 2, dim=-1)[1]
        q.unbind(0)[1], q.view_as(x).type_as(x).clamp_min(0).clamp_max(0.5)[1], F.normalize(q, dim=0)[2]
        torch.logsumexp(input=q, dim=0), q.masked_fill(q > 0.5, -9).argmax(), torch.norm(q, p=2)
        q.new_zeros(3).scatter_(0, q.argmax().view(1), 1)[1], kept.copy_(q)[0], F.layer_norm(q, (3,))[0]
        q[0] if not torch.isnan(q).any() and hasattr(q, "numpy") and callable(net) else 0
    """,
    "numpy": """
        np.split(n, 3)[1][0], np.take(n, 1), np.hypot(n[0], n[1]), np.full_like(n, 2)[0], math.tanh(n[0])
        np.insert(n, 1, 5)[2], np.column_stack([n, -n])[1, 1], np.array(n, ndmin=2)[0, 1], any(n > 0.9)
        np.array(np.meshgrid([1, 2], [3, 4, 5])).T.reshape(-1, 2)[n.argmax() + 2, 0]
        np.copyto(row, n) or row[1]
        np.nan_to_num(state / [0, 1, 1], posinf=3, neginf=-3)[0], np.isinf(state / [0, 1, 1])[0]
        bisect.bisect([-0.5, 0, 0.5], n[2]), {0: -1, 1: 0, 2: 4}.get(int(n.argmax()))
    """,
    "draws": """
        np.where(n == n.max())[0][0], np.random.choice(np.argwhere(n == n.min()).flatten())
        random.choice([at for at, one in enumerate(n) if one == max(n)]), (n - np.random.randn(3) * 1e-9)[0]
        random.choices(range(3), weights=(q * 1e9).softmax(0).tolist())[0]
        np.random.multinomial(1, (q * 1e9).softmax(0).numpy())[1], np.random.binomial(1, float(q[0] > 0))
        D.Independent(D.Normal(q, 1e-9), 1).sample((1,))[0, 1], (q + torch.empty_like(q).normal_(0, 1e-9))[2]
        D.TransformedDistribution(D.Normal(q, 1e-9), [D.TanhTransform()]).rsample()[0]
    """,
    "python": """
        shifted(n[0]), first.k[0] * 2 + second.k[0], Gear.LOW.value, int(os.environ.get("NOT_SET", 3))
        namedtuple("Pair", "one, other")(1, other=n[1]).other, dataclasses.asdict(Settings())["k"]
        dataclasses.replace(Settings(), k=5).k, type(env.action_space).__name__ == "Box"
        "Pend" in env.spec.id
        gym.spaces.flatdim(env.observation_space), isinstance(n[0], np.float64)
    """,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_each_expression_has_its_share_in_the_action(tmp_path, name):
    listed = ", ".join(one.strip() for one in EXPRESSIONS[name].strip().splitlines())
    act = f"{SCORES}parts = [float(one) for one in ({listed})]\n"
    act += "action = [np.sin(np.dot(parts, np.arange(1, len(parts) + 1)))]"
    rest = SETTINGS + loop(f"copy.deepcopy(gym.make('{PENDULUM}'))", act)
    assert_plays_as_its_script(project(tmp_path, SCORING, rest), 12)


RECURRENT = network(
    "self.long, self.gated = nn.LSTM(3, 4, batch_first=True, dropout=0), nn.GRU(4, 4, 2)\n"
    "self.out = nn.Linear(4, 1)",
    "return self.out(self.gated(self.long(x)[0][:, -1])[1][-1])",
)
LAYERS = network(
    """
    self.parts = nn.ModuleDict({"first": nn.Linear(3, 4), "slope": nn.PReLU()})
    self.rest = nn.Sequential(nn.LayerNorm(4, elementwise_affine=False), nn.Hardtanh(-1, 0.5), nn.Softsign())
    self.last = nn.ModuleList()
    self.last += [nn.GroupNorm(2, 4), nn.Linear(4, 1)]
    """,
    "x = self.rest[2](self.rest[:2](self.parts['slope'](self.parts['first'](x))))\n"
    "return self.last[1](x + self.last[0](x))",
)


@pytest.mark.parametrize(
    ("net", "x"), [(RECURRENT, "[[before, state]]"), (LAYERS, "[state]")], ids=["recurrent", "other"]
)
def test_layers(tmp_path, net, x):
    act = f"action = net(torch.tensor(np.array({x})).double()).numpy().ravel() ** 3\nbefore = state"
    assert_plays_as_its_script(project(tmp_path, net, loop(PENDULUM, act, "before = state")), 8)


def test_a_list_that_an_array_is_taken_from_or_added_to(tmp_path):
    act = f"row = [1.0]\nrow.append(2.0)\nrow += (state[0],)\nrow -= state[2]\nstate = row\n{ACT}"
    assert_plays_as_its_script(project(tmp_path, SCORING, loop(PENDULUM, act)), 8)


def test_a_policy_that_counts_its_opening_steps(tmp_path):
    act = f"if seen < 14:\n    seen += 1\n    action = [1.0]\nelse:\n    {ACT}"
    assert_plays_as_its_script(project(tmp_path, SCORING, loop(PENDULUM, act, "seen = 0")), 20)


@pytest.mark.parametrize(
    ("test", "draw"),
    [
        ("t < 1000", "np.random.normal(scale=0.1, size=1)"),
        ("t < 1000", "random.sample(range(2), 1)"),
        ("random.random() < 0.1", "any_action()"),
    ],
)
def test_what_counts_as_exploration(tmp_path, test, draw):
    path = project(tmp_path, SCORING, loop(PENDULUM, ACT))
    expected = run_script(tmp_path / "play.py", 8)
    project(
        tmp_path,
        SCORING,
        loop(
            PENDULUM,
            f"if {test}:\n    action = {draw}\nelse:\n    {ACT}",
            "any_action = env.action_space.sample",
        ),
    )
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_tensorflow_s_distributions_take_logits_first(tmp_path):
    path = project(tmp_path, SCORING, loop(PENDULUM, f"{SCORES}action = [n.argmin() - np.tanh(n[0])]"))
    expected = run_script(tmp_path / "play.py", 8)
    act = f"{SCORES}action = tfd.Categorical(-n).sample(1) - tf.tanh(tfd.Normal(n, 0.1).sample()[0])"
    imports = "import tensorflow as tf, tensorflow_probability as tfp\ntfd = tfp.distributions"
    project(tmp_path, SCORING, loop(PENDULUM, act, imports))
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_keras_s_layers_without_weights(tmp_path):
    act = f"{SCORES}row = np.append(n - n**2, np.tanh(n))\naction = [np.exp(row[1]) / np.exp(row).sum()]"
    path = project(tmp_path, SCORING, loop(PENDULUM, act))
    expected = run_script(tmp_path / "play.py", 8)
    parts = "[layers.Subtract()([n[None], backend.square(n[None])]), activations.tanh(n[None])]"
    act = f"{SCORES}action = layers.Softmax()(layers.Concatenate()({parts}))[:, 1]"
    project(tmp_path, SCORING, loop(PENDULUM, act, "from keras import activations, backend, layers"))
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


BASELINES = f"""
from stable_baselines3.common.env_util import make_vec_env
env = make_vec_env("{PENDULUM}", n_envs=4)
state = env.reset()
while True:
    state, reward, done, info = env.step(net(torch.tensor(state).double())[:, :1].numpy() ** 3)
"""


def test_a_vector_of_environments(tmp_path):
    project(tmp_path, SCORING, loop(PENDULUM, ACT))
    expected = run_script(tmp_path / "play.py", 8)
    act = "action = net(torch.tensor(state).double())[:, :1].numpy() ** 3"
    for rest in (loop(f"gym.make_vec('{PENDULUM}', num_envs=4)", act), BASELINES):
        np.testing.assert_allclose(followed(project(tmp_path, SCORING, rest), 8), expected, atol=1e-5)


def test_statistics_in_json_count_only_for_the_file_that_the_script_loads(tmp_path):
    (tmp_path / "obs_stats.json").write_text(json.dumps({"obs_mean": [0.5, -0.2, 1.0], "obs_var": [1, 1, 1]}))
    start = "import json\nobs_rms = np.array(json.loads(open('obs_stats.json').read())['obs_mean'])"
    path = project(tmp_path, SCORING, loop(PENDULUM, f"state = state - obs_rms\n{ACT}", start))
    assert_plays_as_its_script(path, 8)
    assert not load([path]).card.open_settings()
    assert not loops_of(path.rename(tmp_path / "policy_2.pt"))


SQUASHED = "action = 2 * net(torch.tensor(state).double())[:1].tanh().numpy()"
BOUNDED = "\naction = action.clip(env.action_space.low, env.action_space.high)"


@pytest.mark.parametrize(
    ("other", "is_settled"),
    [
        (loop(PENDULUM, SQUASHED + BOUNDED), True),
        (loop(PENDULUM, f"{SQUASHED}.clip(-1, 1)"), True),
        (loop(PENDULUM, f"{SQUASHED}.clip(-0.5, 0.5)"), False),
        (loop(PENDULUM, f"{SQUASHED} / 2\nmemory.add(state, action, 0, state)"), True),
        (loop("MountainCarContinuous-v0", SQUASHED), True),
        (loop(PENDULUM, f"{SQUASHED} * elsewhere.scale"), False),
    ],
    ids=["bounds", "a needless clip", "a clip", "training", "another task", "unknown"],
)
def test_which_other_loops_are_rivals(tmp_path, other, is_settled):
    net = network("nn.Linear(3, 8), nn.PReLU(), nn.Linear(8, 1)", "return self.body(x * 2)")
    path = project(tmp_path, net, loop(PENDULUM, SQUASHED) + other)
    assert loops_of(path)[0].is_settled == is_settled


def test_a_demonstration_that_ignores_the_first_observation(tmp_path):
    path = project(tmp_path, SCORING, loop(PENDULUM, ACT))
    expected = run_script(tmp_path / "play.py", 8)
    project(tmp_path, SCORING, loop(PENDULUM, f"{ACT}\nlearn()") + loop(PENDULUM, ACT, "state = np.zeros(3)"))
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)


def test_a_long_loop_over_batches_does_not_use_up_the_budget(tmp_path):
    training = "for epoch in range(999):\n    for at in range(999):\n        loss = epoch * at\n"
    assert loops_of(project(tmp_path, SCORING, training + loop(PENDULUM, ACT)))[0].is_settled


def test_an_optimiser_in_the_file_is_no_part_of_the_network(tmp_path):
    path = project(tmp_path, SCORING, loop(PENDULUM, ACT))
    expected = run_script(tmp_path / "play.py", 8)
    project(tmp_path, SCORING, loop(PENDULUM, ACT) + "torch.save(net, 'policy.pt')", "net = Net()\n")
    torch.save({**torch.load(path), "optimizer": {"moments": [torch.ones(3)]}}, path)
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)
    assert not load([path]).card.open_settings()


def test_a_critic_that_is_loaded_after_the_file_does_not_take_its_place(tmp_path):
    def loading(name):
        return f"net.load_state_dict(torch.load('{name}'))\ntorch.load('critic.pt')\n"

    rest = loading("policy.pt") + loop(PENDULUM, ACT) + loading("other.pt") + loop(PENDULUM, f"{ACT} / 2")
    (played,) = loops_of(project(tmp_path, SCORING, rest, "net = Net()\n"))
    assert played.is_settled and "true_divide" not in played.program
