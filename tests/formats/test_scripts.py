"""Weights beside their script, held to that script's own class as torch runs it."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import find, gather_with_companions, load
from rollscope.files import limits
from rollscope.store.serialise import from_json, to_json
from tests.formats.test_own_networks import BOX, X, actions

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
LOOP = """
def play(env, actor):
    state, _ = env.reset()
    action = actor(torch.tensor(state)).detach().numpy()
    state, reward, *_ = env.step(action)
"""
BUILT = """
def mlp(sizes, activation, last=nn.Identity):
    layers = []
    for i in range(len(sizes) - 1):
        layers += [nn.Linear(sizes[i], sizes[i + 1]), (activation if i < len(sizes) - 2 else last)()]
    return nn.Sequential(*layers)

class Actor(nn.Module):
    def __init__(self, inputs, hidden, activation=nn.Tanh):
        super().__init__()
        self.net = mlp([inputs, *hidden, 2], activation, nn.Tanh)
    def forward(self, x):
        return self.net(x)

def make(hidden=(8, 8)):
    return Actor(5, hidden, activation=nn.SiLU)
"""


def script(forward, name="Actor"):
    return f"""
class {name}(nn.Module):
    def __init__(self, inputs=5):
        super().__init__()
        self.fc1, self.fc2, self.fc3 = nn.Linear(inputs, 8), nn.Linear(8, 8), nn.Linear(8, 2)
        self.max_action = 2
    def forward(self, x):
        return {forward}

def make():
    return {name}()
"""


USUAL = script("torch.tanh(self.fc3(F.silu(self.fc2(F.silu(self.fc1(x))))))")


def project(folder, code, loop=LOOP):
    """Gives the weights' path, and the actions of the script's own network."""
    names = {}
    exec(IMPORTS + code, names)
    torch.manual_seed(0)
    net = names["make"]()
    (folder / "models").mkdir(parents=True)
    (folder / "README.md").touch()
    (folder / "model.py").write_text(IMPORTS + code)
    (folder / "train.py").write_text(f"{loop}\nPATH = 'models/actor.pt'")
    torch.save(net.state_dict(), folder / "models" / "actor.pt")
    return folder / "models" / "actor.pt", net(20 * X).detach()


def setting(checkpoint, key):
    return next(one for one in checkpoint.card.settings if one.key == key)


@pytest.mark.parametrize(
    "code",
    [
        USUAL,
        BUILT,
        script("self.max_action * self.fc3(F.leaky_relu(self.fc2(self.fc1(x).tanh()), 0.2)).tanh()"),
        script("0.5 * torch.tanh(self.fc3(F.elu(self.fc1(x))))"),
    ],
    ids=["unscaled", "built in a loop", "mixed and stretched", "a layer unused"],
)
def test_the_script_settles_how_its_weights_are_played(tmp_path, code):
    path, expected = project(tmp_path, code)
    checkpoint = load([path])
    assert not checkpoint.card.blockers
    assert ("Read from", "class Actor in model.py") in checkpoint.card.details
    assert setting(checkpoint, "activation").origin == "model.py"
    np.testing.assert_allclose(actions(checkpoint, BOX, 20 * X), expected, atol=1e-4)


def test_actions_stay_unclipped_where_the_script_leaves_them_so(tmp_path):
    path, expected = project(tmp_path, script("self.fc3(self.fc2(self.fc1(x).relu()).relu())"))
    assert expected.abs().max() > 2 and setting(load([path]), "head").likely[-1] == "unclipped"
    np.testing.assert_allclose(actions(load([path], {"head": "unclipped"}), BOX, 20 * X), expected, atol=1e-4)


def test_a_zipped_notebook_is_read_but_neither_run_nor_kept(tmp_path):
    _, expected = project(tmp_path / "repo", USUAL)
    cells = ["!pip install gym", f"open({str(tmp_path / 'ran')!r}, 'w')", IMPORTS + USUAL]
    notebook = {"cells": [{"cell_type": "code", "source": [one]} for one in cells]}
    (tmp_path / "repo" / "model.py").rename(tmp_path / "repo" / "a.ipynb").write_text(json.dumps(notebook))
    checkpoint = load([shutil.make_archive(tmp_path / "upload", "zip", tmp_path / "repo")])
    np.testing.assert_allclose(actions(checkpoint, BOX, 20 * X), expected, atol=1e-4)
    assert [file.name.name for file in checkpoint.bundle] == ["actor.pt"] and not (tmp_path / "ran").exists()
    assert not any("a.ipynb" in name for name in checkpoint.card.unused)
    sorting = checkpoint.bundle.sorting
    assert from_json(to_json(sorting), type(sorting)) == sorting


@pytest.mark.parametrize(
    "loop",
    [
        "",
        "print 'Python 2'",
        LOOP.replace("tensor(state)", "tensor(state / 10)"),
        LOOP.replace("step(action)", "step(2 * action)"),
        LOOP + "    env = NormalizeObservation(env)",
    ],
    ids=["no loop", "unreadable", "observations", "actions", "a wrapper"],
)
def test_a_trial_must_confirm_what_the_code_around_the_class_may_change(tmp_path, loop):
    activation = setting(load([project(tmp_path, USUAL, loop)[0]]), "activation")
    assert (activation.value, activation.likely) == (None, ("silu",))


@pytest.mark.parametrize(
    "code",
    [
        script("self.fc3(self.fc2(h := self.fc1(x).relu()) + h)"),
        script("self.fc3(self.fc2(self.fc1(x / 10).relu()).relu())"),
        script("self.fc3(self.fc2(self.fc1(x).relu()).sin())"),
        script("self.fc3(self.fc2(self.fc1(x).relu()).relu())", "Other") + USUAL,
        BUILT + "def other():\n    return Actor(5, [8, 8])",
        USUAL + "Actor.forward = lambda self, x: self.fc3(self.fc2(self.fc1(x)))",
        USUAL + "class Own(Actor):\n    def forward(self, x):\n        return super().forward(x / 10)",
        script("self.fc3(self.fc2(self.fc1(x).relu()).relu()).argmin(1)"),
    ],
    ids=[
        "a skip",
        "scaled inputs",
        "another function",
        "two classes",
        "two uses",
        "patched",
        "extended",
        "argmin",
    ],
)
def test_what_is_not_understood_settles_nothing(tmp_path, code):
    assert load([project(tmp_path, code)[0]]).bundle.sorting.stated is None


@pytest.mark.parametrize(
    "line",
    [
        "self.__init__()",
        "a = [0] * 99\n        a = [[[0 for _ in a] for _ in a] for _ in a]",
        "a = [[[0] * 200] * 200] * 200\n        for _ in a: print(a)",
        "a = nn.ModuleList([0])\n        for _ in range(60): a.extend(a)",
        "(" * 5000 + ")" * 5000,
        "1" + "+1" * 50_000,
        "a;" * 20_000,
    ],
    ids=["recursion", "loops", "shared lists", "doubling", "brackets", "a long sum", "many nodes"],
)
def test_a_script_without_an_end_is_given_up(tmp_path, line):
    path, _ = project(tmp_path, USUAL)
    (tmp_path / "model.py").write_text(IMPORTS + USUAL.replace("self.max_action = 2", line))
    assert load([path]).bundle.sorting.stated is None


def test_scripts_are_passed_over_when_their_time_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SCRIPTS_CPU_SECONDS", -1)
    assert load([project(tmp_path, USUAL)[0]]).bundle.sorting.stated is None


def test_scripts_that_do_not_name_the_file_may_be_those_of_other_weights(tmp_path):
    path, _ = project(tmp_path, USUAL)
    activation = setting(load([path.rename(path.with_name("downloaded.pt"))]), "activation")
    assert (activation.value, activation.likely, activation.close) == (None, ("silu",), ("relu", "tanh"))


@pytest.mark.parametrize(
    ("body", "is_settled"), [("torch.tensor(x).float()", True), ("torch.tensor(x[::-1])", False)]
)
def test_a_function_that_only_converts_changes_no_observation(tmp_path, body, is_settled):
    loop = f"def transform(x):\n    return {body}\n" + LOOP.replace("torch.tensor(state)", "transform(state)")
    assert setting(load([project(tmp_path, USUAL, loop)[0]]), "activation").value == (
        "silu" if is_settled else None
    )


def test_a_keras_script_names_the_activation_that_untrained_weights_cannot_show(tmp_path):
    random = np.random.default_rng(0)
    with h5py.File(path := tmp_path / "ppo.weights.h5", "w") as file:
        file.create_group("vars")
        for index, shape in enumerate([(6, 128), (128, 64), (64, 3)]):
            glorot = 1.05 * (6 / sum(shape)) ** 0.5
            file[f"layers/dense_{index}/vars/0"] = random.uniform(-glorot, glorot, shape).astype("f4")
            file[f"layers/dense_{index}/vars/1"] = np.zeros(shape[1], "f4")
    assert setting(load([path]), "activation").likely == ("relu", "tanh")
    (tmp_path / "ppo.py").write_text("a = Dense(128, activation='elu')\nb = Dense(3, activation='softmax')")
    assert setting(load([path]), "activation").likely == ("elu",)
    (tmp_path / "ppo.py").write_text("a = Dense(128, activation='relu')\nmu = Dense(3, activation='tanh')")
    head = setting(load([path]), "head")
    assert "tanh" in head.likely and "linear" not in head.likely and "linear" in head.close
    (tmp_path / "a2c.py").write_text("a = Dense(128)\nb = Activation('elu')")
    assert load([path]).bundle.sorting.stated is None


BETA = """
class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.fc_alpha, self.fc_beta = nn.Linear(5, 8), nn.Linear(8, 2), nn.Linear(8, 2)
    def dist(self, x):
        x = F.relu(self.fc(x))
        alpha, beta = F.softplus(self.fc_alpha(x)) + ADDED, F.softplus(self.fc_beta(x)) + ADDED
        return torch.distributions.Beta(alpha, beta)
    def forward(self, x):
        return 4 * self.dist(x).mean - 2

make = Actor
"""


@pytest.mark.parametrize(("added", "head"), [("1.0", "beta"), ("1e-6", "beta_plain")])
def test_a_beta_distribution_has_what_its_script_adds(tmp_path, added, head):
    path, expected = project(tmp_path, BETA.replace("ADDED", added))
    assert {"beta", "beta_plain"} <= set(setting(load([path], {"source": "none"}), "head").likely)
    assert [one for one in setting(load([path]), "head").likely if "beta" in one] == [head]
    played = load([path], {"head": head, "activation": "relu"})
    np.testing.assert_allclose(actions(played, BOX, 20 * X), expected, atol=1e-4)


def test_a_control_checks_what_a_script_alone_settles(tmp_path):
    path, _ = project(tmp_path, USUAL)
    assert "activation=relu" in [doubt.instead for doubt in load([path]).card.doubts]
    assert not any(doubt.instead for doubt in load([path], {"activation": "silu"}).card.doubts)
    snapshot = load([path.rename(path.with_name("actor_100.pt"))])
    assert not snapshot.card.blockers and not any(doubt.instead for doubt in snapshot.card.doubts)


def test_a_download_whose_folder_is_not_told_is_read_with_its_own_scripts(tmp_path):
    project(tmp_path, USUAL)
    bundle = replace(gather_with_companions([tmp_path]), origin="")
    assert find(bundle).checkpoints[0].bundle.sorting.stated.certainty == "settled"


def test_a_link_to_a_forbidden_script_is_not_read(tmp_path):
    path, _ = project(tmp_path / "repo", USUAL)
    inside = tmp_path / "repo" / "model.py"
    inside.symlink_to(inside.rename(tmp_path / "model.py"))
    assert load([path]).bundle.sorting.stated
    bundle = gather_with_companions([path], lambda one: one.resolve().is_relative_to(tmp_path / "repo"))
    assert find(bundle).checkpoints[0].bundle.sorting.stated is None


def test_a_trial_must_confirm_a_class_that_changes_its_choice(tmp_path):
    path, _ = project(tmp_path, script("self.fc3(self.fc2(self.fc1(x).relu()).relu()).argmax(1) - 1"))
    assert setting(load([path]), "activation").value is None


def test_statistics_are_clipped_as_in_the_script(tmp_path):
    path, _ = project(tmp_path, USUAL, LOOP + "    state = np.clip((state - mean) / std, -5, 5)")
    path.with_name("obs_rms.json").write_text(json.dumps({"mean": [0.0] * 5, "var": [2.0] * 5}))
    assert setting(load([path]), "clip").value == "5"


def test_a_class_of_other_sizes_is_another_network(tmp_path):
    path, _ = project(tmp_path, USUAL)
    (tmp_path / "model.py").write_text(IMPORTS + USUAL.replace("8", "16"))
    assert load([path]).bundle.sorting.stated is None


def test_the_script_can_be_left_out_and_is_not_read_where_that_is_forbidden(tmp_path):
    path, _ = project(tmp_path, USUAL)
    assert setting(load([path], {"source": "none"}), "activation").value is None
    bundle = gather_with_companions([path], lambda one: one.is_relative_to(path.parent))
    assert find(bundle).checkpoints[0].bundle.sorting.stated is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json", '{"net": {"activation": "ELU", "output_activation": "tanh"}}'),
        ("config.yaml", "# activation: relu\nactivation_fn:\n  value: elu\n"),
        ("args.txt", "Namespace(lr=0.001, hidden_activation='nn.ELU')"),
        ("params.txt", "act_fn = <class 'torch.nn.modules.activation.ELU'>"),
    ],
)
def test_hyperparameters_name_the_likely_activation(tmp_path, name, text):
    path, _ = project(tmp_path, USUAL)
    (tmp_path / "model.py").unlink()
    (tmp_path / name).write_text(text)
    checkpoint = load([path])
    assert setting(checkpoint, "activation").likely == ("elu",)
    assert ("Read from", name) in checkpoint.card.details
