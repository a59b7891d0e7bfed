"""Files that only a script's loop explains, and scripts for windows and simulators of their time."""

import json
import sys
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.tensorflow_graphs import parse
from tests.formats.loop_scripts import (
    CAR,
    IMPORTS,
    PENDULUM,
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)

FLAT = np.random.default_rng(0).normal(size=21)
A, B, C, D = FLAT[:12].reshape(3, 4), FLAT[12:16], FLAT[16:20].reshape(4, 1), FLAT[20:]
ACT = "action = (np.tanh(state @ a + b) @ c + d) ** 3"
CUT = "a, b, c, d = np.reshape(v[:12], (3, 4)), np.array(v[12:16]), np.reshape(v[16:20], (4, 1)), v[20]"


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ([FLAT.tolist(), 312.5], f"v = saved[0]\n{CUT}"),
        (
            {"layers": [[A.tolist(), B.tolist()], [C.tolist(), D.tolist()]], "generation": 7},
            "(a, b), (c, d) = [map(np.array, one) for one in saved['layers']]",
        ),
    ],
    ids=["flat", "nested"],
)
def test_weights_in_json(tmp_path, content, start):
    (path := tmp_path / "best.json").write_text(json.dumps(content))
    (tmp_path / "config.json").write_text(json.dumps({"gains": [0.5, 2.0]}))
    loading = "import json\nsaved = json.load(open('best.json'))\nconfig = json.load(open('config.json'))\n"
    (tmp_path / "play.py").write_text(
        IMPORTS + loading + loop(PENDULUM, f"{ACT} * config['gains'][0]", start)
    )
    assert_plays_as_its_script(path, 8)
    with pytest.raises(BadInput, match="no weights"):
        load([tmp_path / "config.json"])


def test_a_torch_file_without_layers(tmp_path):
    torch.save({"genome": torch.tensor(FLAT)}, path := tmp_path / "best.pt")
    start = f"v = torch.load('best.pt')['genome'].numpy()\n{CUT}"
    (tmp_path / "play.py").write_text(IMPORTS + loop(PENDULUM, ACT, start))
    assert_plays_as_its_script(path, 8)


def varints(*numbers):
    return b"".join(
        bytes([one]) if one < 128 else bytes([one & 127 | 128]) + varints(one >> 7) for one in numbers
    )


def save_checkpoint(path, variables):
    """As TensorFlow's `save_weights` does."""

    def block(entries):
        return b"".join(varints(0, len(key), len(one)) + key + one for key, one in entries) + bytes(4)

    data, entries = b"", []
    for name, array in sorted(variables.items()):
        entry = parse("BundleEntry", b"")
        entry.dtype, entry.offset = 1, len(data)
        for size in array.shape:
            entry.shape.dim.add().size = size
        entries.append((f"{name}/.ATTRIBUTES/VARIABLE_VALUE".encode(), entry.SerializeToString()))
        data += array.astype("<f4").tobytes()
    first = block(entries)
    second = block([(b"~", varints(0, len(first)))])
    footer = varints(0, 0, len(first) + 5, len(second)).ljust(40, b"\0")
    magic = (0xDB4775248B80FB57).to_bytes(8, "little")
    path.write_bytes(first + bytes(5) + second + bytes(5) + footer + magic)
    path.with_suffix(".data-00000-of-00001").write_bytes(data)


SUBCLASSED = """
class Actor(keras.Model):
    def __init__(self):
        super().__init__()
        self.out, self.body = Dense(1), [Dense(4, activation="tanh")]
    def call(self, x):
        return self.out(self.body[0](x))
model = Actor()
"""
CHAINED = ("layer_with_weights-0", "layer_with_weights-1")


@pytest.mark.parametrize(
    ("model", "names", "call"),
    [
        (SUBCLASSED, ("body/0", "out"), "model.call"),
        ("model = keras.Sequential([Dense(4), keras.layers.Activation('tanh'), Dense(1)])", CHAINED, "model"),
        ("x = keras.Input((3,))\nmodel = keras.Model(x, Dense(1)(Dense(4, 'tanh')(x)))", CHAINED, "model"),
    ],
    ids=["subclassed", "sequential", "functional"],
)
def test_a_tensorflow_checkpoint(tmp_path, model, names, call):
    keys = [f"{name}/{part}" for name in names for part in ("kernel", "bias")]
    save_checkpoint(path := tmp_path / "actor.index", variables := dict(zip(keys, (A, B, C, D), strict=True)))
    (twin := tmp_path / "play.py").write_text(IMPORTS + loop(PENDULUM, ACT, f"v = {FLAT.tolist()}\n{CUT}"))
    expected = run_script(twin, 8)
    start = "from tensorflow import keras\nfrom tensorflow.keras.layers import Dense\n"
    start += f"{model}\nmodel.load_weights('actor')"
    twin.write_text(IMPORTS + loop(PENDULUM, f"action = {call}(state[None])[0] ** 3", start))
    np.testing.assert_allclose(followed(path, 8), expected, rtol=1e-4, atol=1e-5)
    assert loops_of(path)[0].is_settled
    # Loading would also have set this variable.
    save_checkpoint(path, variables | {"gain": np.ones(1)})
    assert not loops_of(path)


WINDOW = """
import pygame
def paint(x):
    for column in range(900):
        pygame.draw.line(None, "green", (column, 0), (column, np.sin(x * column)))
    for place in range(20):
        gains[place] = 2.0
gains = [1.0] * 20
"""
KEYS = """
action = F.torch.tanh(net(torch.tensor(state).double())).numpy() ** 3
for event in pygame.event.get():
    if event.type == pygame.KEYDOWN:
        action = [2.0]
paint(state[0])
"""


def test_a_script_that_paints_a_window_and_listens_to_keys(tmp_path, monkeypatch):
    pygame = MagicMock()
    pygame.event.get, pygame.draw.line = list, lambda *_: None
    monkeypatch.setitem(sys.modules, "pygame", pygame)
    net = network("nn.Linear(3, 1)")
    assert_plays_as_its_script(project(tmp_path, net, WINDOW + loop(PENDULUM, KEYS)), 8)
    assert not loops_of(project(tmp_path, net, WINDOW + loop(PENDULUM, f"{KEYS}action = action * gains[19]")))


@pytest.mark.parametrize(("trained", "shown"), [(27, "zero"), (111, "real"), (0, None)])
def test_the_weights_show_whether_an_old_ant_felt_its_contacts(tmp_path, trained, shown):
    net = network("nn.Linear(111, 256), nn.ReLU(), nn.Linear(256, 8), nn.Tanh()")
    path = project(tmp_path, net, loop("Ant-v2", "action = net(torch.tensor(state)).numpy()"))
    state = torch.load(path)
    columns = [at for at in range(trained) if not 27 <= at < 33]
    state["body.0.weight"][:, columns] *= 3
    torch.save(state, path)
    (setting,) = (one for one in load([path]).card.settings if one.key == "contact_forces")
    # A trial would take zeros unplayed, since they need no argument of the environment.
    assert (setting.value, setting.likely) == (shown, ())
    if shown:
        sees = "np.pad(state[:27], (0, 84))" if shown == "zero" else "state"
        today = loop(
            "gym.make('Ant-v4', use_contact_forces=True)", f"action = net(torch.tensor({sees})).numpy()"
        )
        script = path.with_name("play.py").read_text().partition("\nenv = ")[0]
        actions = followed(path, 25)
        path.with_name("play.py").write_text(script + today)
        with pytest.warns(DeprecationWarning, match="out of date"):
            np.testing.assert_allclose(actions, run_script(path.with_name("play.py"), 25), atol=1e-3)


def test_a_button_that_is_pressed_after_a_time_without_rewards(tmp_path):
    act = """
    action = [2.0] if is_stuck else net(torch.tensor(state).double()).numpy()
    if reward == 0:
        idle += 1
    else:
        idle = 0
    is_stuck = False
    if idle >= 600:
        is_stuck = True
    """
    path = project(tmp_path, network("nn.Linear(3, 1)"), loop(PENDULUM, act, "idle = reward = is_stuck = 0"))
    assert load([path]).bundle.sorting.stated.departing == "play.py"


def test_the_command_line_picks_an_entry_of_the_settings(tmp_path):
    table = {"gentle": {"env": PENDULUM, "gain": 0.5}, "hard": {"env": PENDULUM, "gain": 2.0}}
    act = "action = (net(torch.tensor(state).double()) ** 3).numpy() * chosen['gain']"
    rest = f"import sys\nchosen = {table}[sys.argv[1]]\n" + loop("gym.make(chosen['env'])", act)
    (folder := tmp_path / "runs/of/hard").mkdir(parents=True)
    path = project(folder, network("nn.Linear(3, 1)"), rest)
    (twin := folder / "twin.txt").write_text(
        (folder / "play.py").read_text().replace("sys.argv[1]", "'hard'")
    )
    np.testing.assert_allclose(followed(path, 8), run_script(twin, 8), rtol=1e-4)
    assert [one.is_settled for one in loops_of(path)] == [True]
    unnamed = folder.rename(folder.with_name("mine")) / path.name
    assert [one.is_settled for one in loops_of(unnamed)] == [False, False]


def test_a_cars_grey_pictures_are_not_taken_for_ataris(tmp_path):
    net = network("nn.Conv2d(1, 2, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(800, 3)")
    path = project(tmp_path, net, "import unlisted\n" + loop(CAR, "action = net(unlisted.grey(state))"))
    assert not load([path]).card.preprocessing


@pytest.mark.parametrize("separator", [" ", ","])
def test_weights_as_text(tmp_path, separator):
    np.savetxt(path := tmp_path / "best.csv", FLAT.reshape(3, 7), delimiter=separator)
    start = f"v = np.loadtxt('best.csv', delimiter={separator!r}).ravel()\n{CUT}"
    (tmp_path / "play.py").write_text(IMPORTS + loop(PENDULUM, ACT, start))
    assert_plays_as_its_script(path, 8)
    (tmp_path / "play.py").write_text(
        IMPORTS + loop(PENDULUM, ACT, start.replace("delim", "unpack=True, delim"))
    )
    with pytest.raises(BadInput, match="holds no policy"):
        load([path])


PIECE = "torch.tensor(v[at : at + one.numel()])"


@pytest.mark.parametrize(
    "filling",
    [
        "nn.utils.vector_to_parameters(torch.tensor(v), net.parameters())",
        f"for one in net.parameters():\n    one.data.copy_({PIECE}.view_as(one))\n    at += one.numel()",
        f"for one in net.parameters():\n    one.data = {PIECE}.view(one.size())\n    at += one.numel()",
        f"for key, one in net.state_dict().items():\n    new[key] = {PIECE}.reshape(one.shape)\n"
        "    at += one.numel()\nnet.load_state_dict(new)",
    ],
)
def test_a_genome_that_fills_torch_s_layers(tmp_path, filling):
    np.save(path := tmp_path / "best.npy", FLAT)
    start = f"v, net, at, new = np.load('best.npy'), Net().double(), 0, {{}}\n{filling}"
    rest = loop(PENDULUM, "action = net(torch.tensor(state).double()).numpy() ** 3", start)
    net = network(
        "self.b = None\nself.a, self.b = nn.Linear(3, 4), nn.Linear(4, 1)", "return self.b(self.a(x))"
    )
    (tmp_path / "play.py").write_text(IMPORTS + net + rest)
    assert_plays_as_its_script(path, 8)


def test_jax_s_arrays_and_evostra_s_weights(tmp_path):
    np.save(path := tmp_path / "best.npy", FLAT)
    (script := tmp_path / "play.py").write_text(
        IMPORTS + loop(PENDULUM, ACT, f"v = np.load('best.npy')\n{CUT}")
    )
    expected = run_script(script, 8)
    start = "import evostra, jax, jax.numpy as jnp\nes = evostra.EvolutionStrategy(None)\n"
    start += f"es.weights = jnp.load('best.npy')\nv, squash = es.get_weights(), jax.jit(jax.nn.tanh)\n{CUT}"
    script.write_text(IMPORTS + loop(PENDULUM, ACT.replace("np.tanh", "squash"), start))
    np.testing.assert_allclose(followed(path, 8), expected, atol=1e-5)
