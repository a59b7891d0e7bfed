"""What a project's scripts do around a policy: to its observations, its actions and its environment."""

import json
import math

import h5py
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rollscope.checkpoints.checkpoint import load
from rollscope.checkpoints.sources import sources_on_disk
from rollscope.errors import BadInput
from rollscope.files.links import anywhere
from rollscope.workspace import Order, Request
from tests.formats.test_keras import saved  # noqa: F401
from tests.formats.test_own_networks import BOX, THREE, X, actions
from tests.formats.test_q_table import CAR, save
from tests.formats.test_sb2 import layers, pickled, settings
from tests.formats.test_scripts import BUILT, IMPORTS, LOOP, USUAL, project, script, setting

pytest_plugins = ["tests.working"]

BARE = script("self.fc3(F.silu(self.fc2(F.silu(self.fc1(x)))))")
LEARNING = """
def learn(actor, states, actions, next_states):
    loss = ((actor(states) - actions) ** 2).mean() + (next_states - states).abs().mean()
"""
PROCESS = """
class OUNoise:
    def draw(self):
        self.state += 0.15 * (self.mu - self.state) + normal()
        return self.state
"""
SPARE = """
class Halved(gym.ObservationWrapper):
    def step(self, action):
        return self.env.step(action)

def wrapped(env):
    return Halved(env)
"""
TABULAR = """
def play_table(env, table):
    obs, _ = env.reset()
    obs, *_ = env.step(table[np.digitize(obs, edges)].argmax())

play(env, Actor())
"""
RESHAPING = "def preprocess(x):\n    return np.reshape(x, [1, space.shape[0]])"
AGENT = """
class Agent:
    def choose(self, seen):
        return CHOICE

def play(env, agent):
    state, _ = env.reset()
    state, reward, *_ = env.step(agent.choose(PASSED))
"""


def agent(choice="self.actor(seen)", passed="state"):
    return AGENT.replace("CHOICE", choice).replace("PASSED", passed)


def certainty(path):
    stated = load([path]).bundle.sorting.stated
    return stated and stated.certainty


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        (LOOP + LEARNING, "settled"),
        (LOOP.replace("    state, reward", "    action = add_noise(action)\n    state, reward"), "settled"),
        (LOOP.replace("step(action)", "step(action + noise.draw())") + PROCESS, "settled"),
        (agent() + LEARNING, "settled"),
        (LOOP + SPARE, "settled"),
        (LOOP + SPARE + "env = wrapped(env)", "written"),
        (LOOP + TABULAR, "settled"),
        ("asked.put(np.clip(state, -1, 1))\nstate, *_ = env.step(answered.get())", "written"),
        (agent(passed="preprocess(state)") + RESHAPING, "settled"),
        (agent(passed="preprocess(state)") + RESHAPING.replace("(x, [", "(-x, ["), "written"),
        (agent("3 * self.actor(seen)"), "written"),
        (agent(passed="state / 3"), "written"),
        (agent(passed="[np.digitize(state[0], edges), state[1]]"), "written"),
        (
            agent(passed="widened(state)") + "def widened(obs):\n    return np.concatenate([obs, obs])",
            "written",
        ),
        (LOOP.replace("    state, reward", "    state[0] *= 2\n    state, reward"), "written"),
        (LOOP.replace("    state, reward", "    for _ in range(4):\n        state, reward"), "written"),
    ],
    ids=[
        "a loss",
        "noise",
        "a process",
        "an agent",
        "a spare wrapper",
        "a wrapper",
        "another agent",
        "a queue",
        "reshaped",
        "negated",
        "scaled",
        "passed",
        "binned",
        "widened",
        "in place",
        "repeated",
    ],
)
def test_only_what_lies_on_the_way_to_the_environment_counts(tmp_path, loop, expected):
    assert certainty(project(tmp_path, USUAL, loop)[0]) == expected


@pytest.mark.parametrize(("line", "expected"), [("", "settled"), ("import model", "written")])
def test_an_experiment_that_does_not_use_the_class_does_not_count(tmp_path, line, expected):
    path, _ = project(tmp_path, USUAL, "from model import Actor" + LOOP)
    (tmp_path / "other.py").write_text(f"{line}\nenv = NormalizeObservation(env)" + LOOP)
    assert certainty(path) == expected


@pytest.mark.parametrize(
    ("choice", "factor"),
    [("torch.tanh(self.actor(seen))", 1), ("self.actor(seen).tanh() * self.max_action", 2)],
)
def test_the_head_may_lie_outside_the_class(tmp_path, choice, factor):
    path, outputs = project(tmp_path, BARE, agent(choice))
    np.testing.assert_allclose(actions(load([path]), BOX, 20 * X), factor * outputs.tanh(), atol=1e-4)
    with (tmp_path / "train.py").open("a") as file:
        file.write("\nclass Other(nn.Module):\n    def __init__(self):\n        self.one = nn.Linear(1, 1)")
    assert setting(load([path]), "head").value is None


PASSED_DOWN = BUILT.replace("activation=nn.Tanh", "activation").replace(
    "def make(hidden=(8, 8)):\n    return Actor(5, hidden, activation=nn.SiLU)",
    "def make(hidden=(8, 8), act_fn=nn.SiLU):\n    return Actor(5, hidden, act_fn)",
)
ALONE = """
def make():
    return nn.Sequential(nn.Linear(5, 8), nn.Mish(), nn.Linear(8, 2), nn.Tanh())
"""
HEIR = BARE.partition("def make")[0] + (
    "class Own(Actor):\n    def forward(self, x):\n        return 2 * super().forward(x).tanh()\n"
    "def make():\n    return Own()"
)


@pytest.mark.parametrize("code", [PASSED_DOWN, ALONE, HEIR], ids=["a setting", "no class", "an heir"])
def test_networks_that_are_not_written_out_in_one_class(tmp_path, code):
    path, expected = project(tmp_path, code)
    np.testing.assert_allclose(actions(load([path]), BOX, 20 * X), expected, atol=1e-4)


def test_of_two_experiments_with_the_same_layers_the_one_that_names_the_file_counts(tmp_path):
    path, expected = project(tmp_path, USUAL, "from model import Actor" + LOOP)
    (tmp_path / "other.py").write_text(IMPORTS + USUAL.replace("silu", "relu") + LOOP)
    np.testing.assert_allclose(actions(load([path]), BOX, 20 * X), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("cell", "expected"), [("see https://a.b", "settled"), ("print 'Python 2'", "written"), (None, "settled")]
)
def test_what_cannot_have_run_is_passed_over(tmp_path, cell, expected):
    path, _ = project(tmp_path, USUAL, "" if cell else "!pip install gym==0.26.0a5" + LOOP)
    cells = [{"cell_type": "code", "source": [one]} for one in ([cell, LOOP] if cell else [])]
    (tmp_path / "play.ipynb").write_text(json.dumps({"cells": cells}))
    assert certainty(path) == expected


def test_a_project_that_is_its_own_virtual_environment_and_a_name_in_a_comment(tmp_path):
    path, _ = project(tmp_path, USUAL, LOOP + "# save('kept.pt')")
    (tmp_path / "pyvenv.cfg").touch()
    (tmp_path / "src").mkdir()
    (tmp_path / "model.py").rename(tmp_path / "src" / "model.py")
    assert certainty(path.rename(path.with_name("kept.pt"))) == "settled"


@pytest.mark.parametrize(
    ("sizes", "cell", "expected"),
    [("SIZES", "int", "floor"), ("(SIZES - 1)", "int", None), ("SIZES", "round", None)],
)
@pytest.mark.parametrize("name", ["q_table.npy", "{episode}-q_table.npy"])
def test_bins_of_equal_widths(tmp_path, sizes, cell, expected, name):
    (tmp_path / "q.py").write_text(
        f"widths = (env.observation_space.high - env.observation_space.low) / {sizes}\n"
        f"cell = {cell}((state - env.observation_space.low) / widths)\nnp.save(f'{name}', table)"
    )
    assert setting(load([save(tmp_path, name.format(episode=40), CAR)]), "states").value == expected


def test_a_script_is_found_above_thousands_of_snapshots_and_pictures(tmp_path):
    (folder := tmp_path / "tables").mkdir()
    for name in (*(f"tables/{at}.png" for at in range(6000)), "README.md", "q.py"):
        (tmp_path / name).touch()
    assert [one.name.name for one in sources_on_disk(folder, anywhere)] == ["q.py"]


def test_a_table_that_is_not_recognised_is_read_once_it_is_named_as_the_refusal_says(tmp_path):
    path = save(tmp_path, "car.npy", np.random.default_rng(0).random((9, 9, 10)))
    with pytest.raises(BadInput, match="put q_table in its name"):
        load([path])
    assert load([path.rename(tmp_path / "car_q_table.npy")]).format == "q_table"


def test_a_setting_with_two_values_settles_nothing(tmp_path):
    assert certainty(project(tmp_path, PASSED_DOWN + "def other():\n    make(act_fn=nn.ELU)")[0]) is None


def test_means_that_share_a_layer_with_their_deviations(tmp_path):
    path, expected = project(
        tmp_path, script("self.fc3(self.fc2(self.fc1(x).relu()).relu()).chunk(2, -1)[0].tanh()")
    )
    np.testing.assert_allclose(actions(load([path]), spaces.Box(-1, 1, (1,)), 20 * X), expected, atol=1e-4)


def test_the_widths_that_a_script_passes_may_have_been_edited(tmp_path):
    path, expected = project(tmp_path, USUAL)
    code = tmp_path / "model.py"
    code.write_text(code.read_text().replace("return Actor()", "return Actor(9)"))
    np.testing.assert_allclose(actions(load([path]), BOX, 20 * X), expected, atol=1e-4)


@pytest.mark.parametrize(("name", "expected"), [("actor_kept.pt", "settled"), ("actor_relu.pt", "fitting")])
def test_a_renamed_file_is_the_script_s_unless_its_name_speaks_of_a_variation(tmp_path, name, expected):
    path, _ = project(tmp_path, USUAL)
    assert certainty(path.rename(path.with_name(name))) == expected


SEQUENTIAL = """
model = Sequential([Dense(8, input_dim=5), Activation("elu"), Dense(8, activation=tf.nn.swish)])
model.add(Dense(n, activation="tanh"))
"""
FUNCTIONAL = """
def get_actor():
    x = Dense(8, activation="swish")(Dense(8, activation="elu")(Input(5)))
    outputs = Dense(2, activation="tanh")(x)
    return Model(inputs, outputs * upper_bound)

def get_critic():
    return Dense(n)(Dense(8, activation="relu")(Dense(8, activation="relu")(x)))

model = get_actor()
"""


def keras_project(folder, code):
    p = layers((5, 8), (8, 8), (8, 2))
    with h5py.File(folder / "ddpg.weights.h5", "w") as file:
        file.create_group("vars")
        for index, array in enumerate(p):
            file[f"layers/dense_{index // 2}/vars/{index % 2}"] = array
    (folder / "ddpg.py").write_text(code + "model.load_weights('ddpg.weights.h5')\nenv.step(model(state))")
    p = list(map(torch.tensor, p))
    hidden = torch.nn.functional.silu(torch.nn.functional.elu(X @ p[0] + p[1]) @ p[2] + p[3])
    return folder / "ddpg.weights.h5", (hidden @ p[4] + p[5]).tanh()


@pytest.mark.parametrize(
    ("code", "factor"), [(SEQUENTIAL, 1), (FUNCTIONAL, 2)], ids=["sequential", "functional"]
)
def test_a_keras_script_settles_how_its_weights_are_played(tmp_path, code, factor):
    path, expected = keras_project(tmp_path, code)
    np.testing.assert_allclose(actions(load([path]), BOX), factor * expected, atol=1e-4)


@pytest.mark.parametrize(
    "code",
    [
        SEQUENTIAL.replace("Dense(8, input_dim=5)", "Dense(9)"),
        SEQUENTIAL.replace('Activation("elu")', "LeakyReLU()"),
        FUNCTIONAL.replace("(Input(5))", "(Lambda(halve)(Input(5)))"),
        FUNCTIONAL.replace('"tanh")(x)', '"tanh")(Add()([x, y]))'),
        FUNCTIONAL.replace("* upper_bound", "* 0.5"),
        FUNCTIONAL.replace("get_critic", "get_other"),
    ],
    ids=["another width", "a slope", "scaled inputs", "a skip", "a factor", "two networks"],
)
def test_a_keras_script_that_does_more_leaves_a_question(tmp_path, code):
    assert load([keras_project(tmp_path, code)[0]]).card.blockers


def test_a_whole_model_is_asked_about_where_its_script_changes_observations(saved, tmp_path):  # noqa: F811
    (path := tmp_path / "dqn.h5").write_bytes((saved / "sequential.h5").read_bytes())
    code = "model = load_model('dqn.h5')\nenv.step(model(state))"
    (tmp_path / "play.py").write_text(code)
    assert not load([path], {"head": "linear"}).card.blockers
    (tmp_path / "play.py").write_text(code.replace("(state)", "(state / 10)"))
    (question,) = load([path], {"head": "linear"}).card.blockers
    assert "seem to change observations" in question


@pytest.mark.parametrize(("factor", "head"), [("", "linear"), (" * action_bound", "rescale"), (" * 3", None)])
def test_the_script_of_a_whole_model_shows_whether_its_actions_are_stretched(tmp_path, factor, head):
    path, _ = keras_project(tmp_path, "")
    layers = [
        {"class_name": "Dense", "config": {"name": f"dense_{index}", "units": units, "activation": "tanh"}}
        for index, units in enumerate((8, 8, 2))
    ]
    layers[0]["config"]["batch_input_shape"] = [None, 5]
    with h5py.File(path) as weights, h5py.File(path := tmp_path / "actor.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": {"layers": layers}})
        file.create_group("model_weights").attrs["layer_names"] = list(weights["layers"])
        for name, layer in weights["layers"].items():
            group = file.create_group(f"model_weights/{name}")
            group["kernel:0"], group["bias:0"] = layer["vars/0"][()], layer["vars/1"][()]
            group.attrs["weight_names"] = ["kernel:0", "bias:0"]
    code = f"model = load_model('actor.h5')\naction = model.predict(state)\nenv.step(action{factor})"
    (tmp_path / "ddpg.py").write_text(code)
    assert setting(load([path]), "head").value == head


MAKING = (
    "table = np.load('q_table.npy')\nenv = gym.make('FrozenLake-v1', is_slippery=False, render_mode=mode)\n"
)


@pytest.mark.parametrize(
    ("more", "given", "expected"),
    [
        ("", {}, {"is_slippery": False}),
        ("", {"is_slippery": True}, {"is_slippery": True}),
        ("gym.make('FrozenLake-v1', is_slippery=0)", {}, {"is_slippery": False}),
    ],
)
def test_the_environment_is_made_as_all_the_scripts_make_it(inline, tmp_path, more, given, expected):
    (tmp_path / "lake.py").write_text(MAKING + more)
    checkpoint = load([save(tmp_path, "q_table.npy", np.random.default_rng(0).random((16, 4)))])
    run = inline.jobs.plan(checkpoint, Request(env_args=given))
    assert (run.spec.env.id, run.spec.env.args) == ("FrozenLake-v1", expected)


@pytest.mark.parametrize(
    ("code", "env", "expected"),
    [
        ("map_name='8x8'", None, ("FrozenLake-v1", 100, {"map_name": "8x8", "is_slippery": False})),
        ("map_name='8x8'", "FrozenLake8x8-v1", ("FrozenLake8x8-v1", 200, {"is_slippery": False})),
        ("map_name=size", "FrozenLake-v1", ("FrozenLake-v1", 100, {"map_name": "8x8"})),
    ],
)
def test_the_large_lake_under_either_id(inline, tmp_path, code, env, expected):
    making = MAKING.replace("render_mode=mode", code)
    (tmp_path / "lake.py").write_text(making.replace("is_slippery=False, ", "") if "size" in code else making)
    checkpoint = load([save(tmp_path, "q_table.npy", np.random.default_rng(0).random((64, 4)))])
    spec = inline.jobs.plan(checkpoint, Request(env)).spec
    assert (spec.env.id, spec.horizon, spec.env.args) == expected


ONE_BY_ONE = """
LIMIT = 2.4
places = np.linspace(-LIMIT, LIMIT, 5)
angles = np.linspace(-math.radians(60), np.pi / 3, 5)
def cell(state):
    angle = np.digitize(state[1], angles)
    return np.digitize(state[0], places), angle
"""
LISTED = """
bins = [np.linspace(-2, 2, 7)[1:-1], np.linspace(-1, 3, num=7)[1:-1]]
def cell(state):
    return tuple(np.digitize(state[i], bins[i]) for i in range(2))
"""
UNPACKED = """
first = np.linspace(-1, 1, 5)
second = np.linspace(-3, 2, 5)
def cell(state):
    x, y = state
    return np.digitize(x, first), np.digitize(y, second)
"""
LOOPED = """
lows = np.array([-1, -3])
sizes = [6, 6]
bins = [np.linspace(low, -low, size - 1, dtype=float) for low, size in zip(lows, sizes)]
def cell(state):
    return tuple(np.digitize(one, edges) for one, edges in zip(state, bins))
"""


@pytest.mark.parametrize(
    "code", [ONE_BY_ONE, LISTED, UNPACKED, LOOPED], ids=["one by one", "listed", "unpacked", "looped"]
)
def test_a_table_is_binned_as_in_its_script(tmp_path, code):
    table, names = np.random.default_rng(0).random((6, 6, 3)), {"np": np, "math": math}
    exec(code, names)
    path, seen = save(tmp_path, "q_table.npy", table), X[:, :2].numpy()
    (tmp_path / "q.py").write_text(code + "np.save('q_table.npy', table)")
    chosen = actions(load([path]), THREE, seen, spaces.Box(-np.inf, np.inf, (2,)))
    assert chosen.tolist() == [table[names["cell"](one)].argmax() for one in seen]
    (tmp_path / "q.py").write_text(code.replace("linspace", "geomspace") + "np.save('q_table.npy', table)")
    assert setting(load([path]), "states").value is None


@pytest.mark.parametrize(("line", "expected"), [("", "raw"), ("env = VecNormalize(env)", None)])
def test_the_script_of_a_stable_baselines_2_model_shows_raw_observations(tmp_path, line, expected):
    path = pickled(tmp_path / "dqn.pkl", settings(THREE, prioritized_replay=False), layers((5, 8), (8, 3)))
    (tmp_path / "train.py").write_text(f"from stable_baselines import DQN\n{line}\nmodel.save('dqn')")
    assert setting(load([path]), "observations").value == expected


def test_the_question_says_that_the_script_changes_observations(inline, tmp_path):
    code = script("self.fc3(self.fc2(self.fc1(x).relu()).relu())").replace("inputs=5", "inputs=4")
    (tmp_path / "train.py").write_text(
        "from torch import nn" + code + LOOP.replace("tensor(state)", "tensor(state / 9)") + "'q.pt'.upper()"
    )
    shapes = {"fc1": (8, 4), "fc2": (8, 8), "fc3": (2, 8)}
    torch.save({f"{name}.weight": torch.zeros(shape) for name, shape in shapes.items()}, tmp_path / "q.pt")
    with pytest.raises(BadInput, match=r"seem to change observations.*--policy"):
        inline.submit([Order(load([tmp_path / "q.pt"], {"reading": "best"}), Request("CartPole-v1"))])
