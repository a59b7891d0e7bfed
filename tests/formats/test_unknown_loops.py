"""Where a script's loop is unknown, or is seen to do more than can be played, no run starts unasked."""

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.workspace import Order, Request
from tests.formats.loop_scripts import IMPORTS, PENDULUM, followed, loop, network, project, run_script

pytest_plugins = ["tests.working"]

POLE = "CartPole-v1"
CHOOSING = network("self.a, self.b = nn.Linear(4, 8), nn.Linear(8, 2)", "return self.b(F.relu(self.a(x)))")
SCORES = "net(torch.tensor(state).double())"
ACT = f"action = {SCORES}.argmax().item()"
GENERATOR = """
def late(kept=0):
    while True:
        kept, before = (yield before), kept
def swapped(one):
    yield (1, 0)[one]
"""
HOLDER = """
class Whitener:
    def __init__(self):
        self.a, self.b = np.loadtxt("a.txt"), np.loadtxt("b.txt")
    def __call__(self, x):
        return (x - self.a) / self.b
class Agent:
    def __init__(self):
        self.f, self.g = Whitener(), elsewhere.fitted()
agent = Agent()
"""
UNKNOWN = {
    "a generator": loop(POLE, f"for action in swapped({SCORES}.argmax()):\n    pass", GENERATOR),
    "an attribute": loop(POLE, ACT.replace("(state)", "(agent.f(state))"), HOLDER),
    "a library's": loop(POLE, ACT.replace("(state)", "(agent.g(state))"), HOLDER[HOLDER.index("class A") :]),
}


def open_keys(path, **answers):
    return [one.key for one in load([path], answers).card.open_settings()]


@pytest.mark.parametrize("name", UNKNOWN)
def test_the_class_is_only_the_likely_reading(tmp_path, name):
    card = load([project(tmp_path, CHOOSING, UNKNOWN[name])]).card
    likely = {one.key: one.likely for one in card.open_settings()}
    assert likely["activation"] == ("relu",)
    assert any(one.serious for one in card.doubts) == (name != "a generator")


@pytest.mark.parametrize("name", ["a generator", "an attribute"])
def test_the_same_around_an_environment_of_the_script_s_own(tmp_path, name):
    rest = UNKNOWN[name].replace(f"gym.make({POLE!r})", "Balancing()")
    assert "activation" in open_keys(project(tmp_path, CHOOSING, rest))


def test_nor_does_the_class_settle_a_loop_that_is_never_reached(tmp_path):
    rest = loop(f"elsewhere.prepared(gym.make('{POLE}'))", ACT)
    assert "activation" in open_keys(project(tmp_path, CHOOSING, rest))
    assert "activation" not in open_keys(project(tmp_path, CHOOSING, loop(POLE, ACT)))


def whole(folder, rest):
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2)
    torch.save(torch.nn.Sequential(*layers), folder / "policy.pt")
    (folder / "play.py").write_text(IMPORTS + "net = torch.load('policy.pt')" + rest)
    return folder / "policy.pt"


def test_a_whole_model_needs_a_trial_too(inline, tmp_path):
    path = whole(tmp_path, UNKNOWN["a generator"])
    with pytest.raises(BadInput, match="A trial played"):
        inline.submit([Order(load([path]), Request(POLE, episodes=1))])
    assert not open_keys(path, head="argmax")
    assert "loop" in open_keys(whole(tmp_path, loop(POLE, f"{ACT} * (t < 50)")), head="argmax")


RANDOM_IF = f"if {{}}:\n    action = env.action_space.sample()\nelse:\n    {ACT}"


@pytest.mark.parametrize(
    "act",
    [
        RANDOM_IF.format("random.random() < abs(state[2])"),
        RANDOM_IF.format("random.random() < (0.9 if state[0] > 0 else 0.1)"),
        RANDOM_IF.format("random.random() < 0.01 or state[0] > 0"),
        RANDOM_IF.format(f"random.random() > {SCORES}.softmax(0).max()"),
        RANDOM_IF.format(f"{SCORES}.max() < 1"),
        f"{ACT}\naction = int(0 if np.random.rand() < max(state[0], 0.1) else action)",
    ],
)
def test_a_draw_that_observations_steer_is_no_exploration(tmp_path, act):
    assert "loop" in open_keys(project(tmp_path, CHOOSING, loop(POLE, act)), head="argmax")


@pytest.mark.parametrize(
    "act",
    [
        RANDOM_IF.format("random.random() < share") + "\nif state[0] > 0.5:\n    share *= 0.99",
        RANDOM_IF.format(f"{SCORES}[0] == {SCORES}[1]"),
    ],
    ids=["a schedule", "a tie"],
)
def test_blind_draws_are_still_left_out(tmp_path, act):
    assert open_keys(project(tmp_path, CHOOSING, loop(POLE, act, "share = 0.5"))) == ["head"]


SCALED = network(
    "self.a, self.scale = nn.Linear(3, 1), torch.tensor(1.5)",
    "return torch.distributions.Normal(self.a(x), 0.1)",
)
MOVED = "    def to(self, device):\n        self.scale = self.scale.to(device)\n        return self\n"


@pytest.mark.parametrize(
    "act",
    [
        f"action = ({SCORES}.sample() if t % 20 > 11 else {SCORES}.mean).tanh() * net.scale",
        f"action = {SCORES}.mean.tanh() * net.scale + np.array([random.random() for _ in range(1)])",
    ],
    ids=["a draw or its mean", "a list of draws"],
)
def test_what_only_exploration_leaves_open_is_played(tmp_path, act):
    path = project(tmp_path, SCALED + MOVED, loop(PENDULUM, f"action = {SCORES}.mean.tanh().numpy() * 1.5"))
    expected = run_script(tmp_path / "play.py", 10)
    project(tmp_path, SCALED + MOVED, loop(PENDULUM, act))
    np.testing.assert_allclose(followed(path, 10), expected, atol=1e-5)


def test_evenly_spaced_actions_are_not_guessed_for_a_script_s_own_table(tmp_path):
    scoring = network("nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 5)")
    path = project(tmp_path, scoring, loop(PENDULUM, f"action = elsewhere.TORQUES[{SCORES}.argmax()]"))

    def tried(**answers):
        (head,) = (one for one in load([path], answers).card.settings if one.key == "head")
        return *head.likely, *head.unlikely

    assert "bins" not in tried() and "bins" in tried(source="none")


def test_a_tanh_that_no_script_has_is_only_a_rare_reading(tmp_path):
    net = network("self.a, self.b = nn.Linear(3, 8), nn.Linear(8, 1)", "return self.b(F.relu(self.a(x)))")
    path = project(tmp_path, net, loop("Pendulum-v1", f"action = elsewhere.mix({SCORES}.numpy() * gain)"))
    head = next(one for one in load([path], {"activation": "relu"}).card.settings if one.key == "head")
    assert "linear" in head.likely and "tanh" not in head.likely and "tanh" in head.unlikely
