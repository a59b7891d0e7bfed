"""The libraries' functions that look like others, and mean something else."""

import numpy as np
import pytest

from tests.formats.loop_scripts import (
    CAR,
    PENDULUM,
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)

NET = network("self.a, self.b = nn.Linear(3, 8), nn.Linear(8, 4)", "return self.b(F.relu(self.a(x)))")
BEFORE = """
import copy, os, scipy.special
import torch.distributions as D
os.environ["ROLLSCOPE_TEST_GAIN"] = "0.5"
class Squashed(D.Normal):
    @property
    def mean(self):
        return torch.tanh(9 * self.loc)
class Fixed(D.Categorical):
    def mode(self):
        return self.probs.argmax(dim=-1, keepdim=True)
"""


def script(folder, terms, start="", before=BEFORE):
    """Each term has a weight of its own, so that no two faults cancel."""
    total = " + ".join(f"np.ravel({one})[0] / {at}" for at, one in enumerate(terms, 2))
    act = f"y = net(torch.tensor(state).double())\nv = y.numpy().copy()\n{start}\naction = [{total}]"
    return project(folder, NET, loop(PENDULUM, act, before))


@pytest.fixture(autouse=True)
def _restored_environment(monkeypatch):
    monkeypatch.setenv("ROLLSCOPE_TEST_GAIN", "1")


def weighted(*tests):
    return [f"({one}) * v" for one in tests]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("terms", "start"),
    [
        (["y[None].std(1, False)", "y.var(False)", "y.view(2, 2).amax(1)[1]", "y.where(y > 0, -3 * y)"], ""),
        (["scipy.special.softmax(v[:, None])", "np.ravel(v.reshape(2, 2), 'F')[1]"], ""),
        (["v", "np.isfinite(z).sum()", "np.nan_to_num(z, neginf=-1.0)"], "z = v.copy()\nz[0] = -np.inf"),
        (["v", "np.nan_to_num(np.sqrt(v - v.mean())).sum()"], ""),
        (["Squashed(y, 1).mean", "Fixed(logits=y).mode()", "D.Categorical(y.abs()).probs"], ""),
        (["D.Categorical(logits=y).logits", "y[None].norm(2, dim=(1,))"], ""),
        (["d.probs", "d.logits"], "d = D.Categorical(y.sigmoid())\nd.probs[0] /= 2\nd.logits[0] += 2"),
        (weighted("isinstance(v[0], np.ndarray)", "isinstance(y[0].numpy(), np.ndarray)"), ""),
        (weighted("isinstance(v.argmax(), int)", "hasattr(y[0], 'shape')", "np.isscalar(y[0])"), ""),
        (weighted("y.dtype == torch.double", "y.float().dtype is torch.float", "y.dtype != torch.long"), ""),
        (["v[0]", "v[1]", "v[2]"], "np.asanyarray(v)[0] = 0.5\n(+v)[1] = 0.5\nv.round(1, v)"),
        (["y[0]", "y[1]", "y[2]"], "copy.copy(y)[0] = 0.5\ny.to(torch.float64, copy=True)[1] = 0.5"),
        (["(30 * y).type('torch.LongTensor')", "(30 * y).to(y.argmax())", "(type(v[0]) == float) * v"], ""),
        (["y[0]", "y[1]", "np.flip(v)"], "torch.tanh_(F.relu_(y.add_(0.2)))\ny.narrow(0, 1, 1).fill_(2)"),
        (["sum(gains.values()) * v"], "gains = {'a': 1, 'b': 2, 'c': 4}\ndel gains['a'], gains['b']"),
        (["gains['a'] * v"], "gains = same = {'a': 1}\nsame |= {'a': 2}"),
        (["[lambda: k for k in (1, 2)][0]() * v"], ""),
    ],
)
def test_what_they_compute(tmp_path, terms, start):
    assert_plays_as_its_script(script(tmp_path, terms, start), 20)


@pytest.mark.parametrize(
    ("term", "start"),
    [
        ("y.add(2, y)", ""),
        ("np.linalg.norm(v.reshape(2, 2), 2, (0, 1))", ""),
        ("v * float(os.getenv('ROLLSCOPE_TEST_GAIN', 2))", ""),
        ("v * sum(gains)", "gains = (k for k in [1, 2])\nsum(gains)"),
        ("v * gains[0]", "gains = [1, 2]\nrandom.shuffle(gains)"),
        ("v * gains[0]", "gains = np.ones(2)\nnp.add.at(gains, 0, 1)"),
        ("v * sum(gains)", "gains = iter([1, 2])\nnext(gains)"),
    ],
)
def test_what_is_not_known_leaves_no_loop(tmp_path, term, start):
    assert loops_of(script(tmp_path, ["v"], start))
    assert not loops_of(script(tmp_path, [term], start))


def test_tensorflow_s_defaults(tmp_path):
    ours = ["v.reshape(2, 2).argmax(0)", "v.reshape(2, 2).argmax(1)", "-0.2 * abs(v)", "v"]
    expected = run_script(script(tmp_path, ours).with_name("play.py"), 20)
    theirs = [
        "tf.argmax(v.reshape(2, 2))",
        "tf.keras.backend.argmax(v.reshape(2, 2))",
        "tf.nn.leaky_relu(-abs(v))",
        "tf.random.normal([4], mean=v, stddev=0.1)",
    ]
    path = script(tmp_path, theirs, before="import tensorflow as tf")
    np.testing.assert_allclose(followed(path, 20), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_picture_that_torch_resizes(tmp_path, mode):
    act = (
        "x = torch.tensor(state).double().permute(2, 0, 1)[None] / 255\n"
        f"action = net(F.interpolate(x, size=(14, 9), mode='{mode}'))[0].numpy()"
    )
    net = network("nn.Flatten(), nn.Linear(378, 3), nn.Sigmoid()")
    assert_plays_as_its_script(project(tmp_path, net, loop(CAR, act)), 8)


@pytest.mark.parametrize("shape", ["1, 2, 6", "2, 6"])
def test_a_convolution_along_a_row(tmp_path, shape):
    net = network(
        "self.a, self.out = nn.Linear(3, 12), nn.Linear(8, 1)\n"
        "self.b, self.c = nn.Conv1d(2, 3, 3, 2, 2), nn.Conv1d(3, 2, 2, padding='same', bias=False)",
        f"return self.out(self.c(self.b(self.a(x).view({shape})).tanh()).flatten())",
    )
    path = project(tmp_path, net, loop(PENDULUM, "action = net(torch.tensor(state).double()).numpy()"))
    assert_plays_as_its_script(path, 10)
