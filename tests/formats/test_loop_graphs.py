"""Loops that feed a graph of TensorFlow 1, against the actions that TensorFlow gave."""

import json
import shutil

import numpy as np
import pytest

from rollscope.errors import BadInput
from tests.data.tf1.make import GRAPHS, HERE, script
from tests.formats.loop_scripts import followed, loops_of

RUNNING = "sess.run(out, feed_dict={x: [state]})"
ACTIONS = json.loads((HERE / "actions.json").read_text())


def project(folder, name, old="", new=""):
    for file in HERE.glob(f"{name}.*"):
        shutil.copy(file, folder)
    assert old in script(name)
    (folder / "play.py").write_text(script(name).replace(old, new))
    return folder / f"{name}.index"


@pytest.mark.parametrize("name", GRAPHS)
def test_the_variables_have_tensorflow_s_names(tmp_path, name):
    path = project(tmp_path, name)
    assert len(set(ACTIONS[name])) > 1
    np.testing.assert_allclose(followed(path, 10).ravel(), ACTIONS[name], atol=1e-5)
    assert loops_of(path)[0].is_settled


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (RUNNING, "out.eval({x: state[None]})"),
        (RUNNING, "sess.run({'a': [out, x]}, {x: [state]})['a'][0]"),
        ("Saver()", "Saver(tf.trainable_variables())"),
    ],
)
def test_other_ways_to_run_it(tmp_path, old, new):
    path = project(tmp_path, "layers", old, new)
    np.testing.assert_allclose(followed(path, 10).ravel(), ACTIONS["layers"], atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("value =", "with slim.arg_scope([slim.fully_connected], activation_fn=None):\n    value ="),
        ("Saver()", "Saver({'fully_connected/weights': other})"),
        ("activation_fn=tf.tanh", "normalizer_fn=slim.batch_norm"),
        ("value =", "more = slim.fully_connected(x, 4)\nvalue ="),
        ("{x: [state]}", "{}"),
        ("Saver()", "Saver(tf.train.ExponentialMovingAverage(0.9).variables_to_restore())"),
    ],
)
def test_what_changes_the_graph_unseen_leaves_no_loop(tmp_path, old, new):
    assert not loops_of(project(tmp_path, "slim", old, new))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("batch_norm", "{x: [state]}", "{x: [state], training: True}"),
        ("tflearn", "env =", "tflearn.is_training(True, sess)\nenv ="),
    ],
)
def test_a_batch_norm_in_training_leaves_no_loop(tmp_path, name, old, new):
    with pytest.raises(BadInput, match="--policy"):
        loops_of(project(tmp_path, name, old, new))


def test_variables_that_were_made_unseen_may_have_shifted_the_names(tmp_path):
    path = project(tmp_path, "two_copies_by_hand", "net(x), net(x)", "tf.cond(flag, lambda: net(x)), net(x)")
    with pytest.raises(BadInput, match="--policy"):
        loops_of(path)
