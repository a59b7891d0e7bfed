"""Saves a checkpoint of each graph here, with the actions that TensorFlow gives.

Run it with tensorflow-cpu 2.15.1, tf_slim, tflearn and gymnasium installed.
"""

import json
import os
from pathlib import Path

HERE = Path(__file__).resolve().parent
GRAPHS = {
    "two_copies_by_hand": """
def net(x):
    a, b = tf.Variable(tf.zeros([3, 4])), tf.Variable(tf.zeros([4]))
    c, d = tf.Variable(tf.zeros([4, 1]), name='w'), tf.Variable(tf.zeros([1]), name='W')
    return tf.add(tf.matmul(tf.nn.tanh(tf.matmul(x, a) + b, name='h'), c), d)
target, out = net(x), net(x)
""",
    "name_scopes": """
def net(x):
    with tf.name_scope('net'):
        a, b = tf.Variable(tf.zeros([3, 4])), tf.Variable(tf.zeros([4]), name='bias')
        with tf.variable_scope('out'):
            c, d = tf.get_variable(f'c{len(made)}', [4, 1]), tf.Variable(tf.zeros([1]))
    made.append(c)
    return tf.nn.xw_plus_b(tf.tanh(tf.nn.bias_add(x @ a, b)), c, d)
made = []
target, out = net(x), net(x)
""",
    "layers": """
def net(x, reuse=None):
    with tf.variable_scope('pi', reuse=reuse):
        return tf.layers.dense(tf.layers.dense(x, 4, tf.nn.tanh), 1, kernel_initializer=None)
value = tf.layers.dense(tf.layers.dense(x, 4, tf.nn.relu), 1)
first, out = net(x * 2), net(tf.layers.flatten(x), True)
""",
    "named_layers": """
with tf.variable_scope('a') as scope:
    other = tf.layers.dense(x, 4, name='h')
with tf.variable_scope('b'):
    h = tf.layers.dense(inputs=x, units=4, activation=tf.tanh, name='h')
    with tf.variable_scope(scope):
        out = tf.layers.dense(tf.layers.dropout(h, 0.5), 1)
""",
    "slim": """
value = slim.fully_connected(x, 4)
out = slim.fully_connected(slim.fully_connected(x, 4, activation_fn=tf.tanh), 1, None)
""",
    "norm": """
h = slim.layer_norm(slim.fully_connected(x, 4, biases_initializer=None, scope='h'))
out = tf.clip_by_value(slim.fully_connected(tf.nn.elu(h), 1, activation_fn=None), -0.7, 0.9)
""",
    "batch_norm": """
training = tf.placeholder_with_default(False, ())
other = tf.layers.batch_normalization(x)
h = tf.layers.batch_normalization(tf.layers.dense(x, 4), training=training)
out = tf.layers.dense(tf.tanh(h), 1)
""",
    "tflearn": """
import tflearn
def net():
    x = tflearn.input_data(shape=[None, 3])
    h = tflearn.layers.normalization.batch_normalization(tflearn.fully_connected(x, 8))
    return x, tflearn.fully_connected(tflearn.activations.relu(h), 1, activation='tanh')
target, (x, out) = net(), net()
""",
    "draw": """
mu = tf.layers.dense(tf.concat([x, -x[:, :1]], axis=1), 1)
out = tf.squeeze(tf.distributions.Normal(mu, 1e-9).sample(1), axis=0)
""",
    "choice": """
q = tf.layers.dense(tf.nn.leaky_relu(tf.layers.dense(x, 4)), 5)
chosen = tf.one_hot(tf.argmax(q, 1), 5)
out = tf.reduce_sum(chosen * tf.constant([-1., -.5, 0, .5, 1]), axis=1, keep_dims=True)
""",
    "graph": """
old = tf.layers.dense(x, 1)
tf.reset_default_graph()
x = tf.placeholder(tf.float32, [None, 3])
keep = tf.placeholder_with_default(1.0, ())
out = tf.layers.dense(x, 1, tf.nn.softplus) * keep
""",
}
SCRIPT = """
import tensorflow.compat.v1 as tf, tf_slim as slim, gymnasium as gym
tf.disable_v2_behavior()
x = tf.placeholder(tf.float32, [None, 3])
#GRAPH
sess, saver = tf.Session(), tf.train.Saver()
#SAVE
saver.restore(sess, './#NAME')
env = gym.make('Pendulum-v1')
state, _ = env.reset(seed=0)
for t in range(200):
    action = sess.run(out, feed_dict={x: [state]})[0] ** 3
    state, *_ = env.step(action)
    #NOTE
"""
SAVING = """
for one in tf.global_variables():
    drawn = random.normal(size=one.shape.as_list()) * 0.6
    one.load(False if 'is_training' in one.name else abs(drawn) if 'variance' in one.name else drawn, sess)
saver.save(sess, './#NAME', write_meta_graph=False, write_state=False)
"""


def script(name, saving=""):
    return SCRIPT.replace("#GRAPH", GRAPHS[name]).replace("#SAVE", saving).replace("#NAME", name)


if __name__ == "__main__":
    import numpy as np
    import tensorflow.compat.v1 as tf
    from PIL import Image
    from tensorflow.python.util import nest

    # TFLearn imports two names that these libraries have dropped.
    nest.is_sequence, Image.ANTIALIAS = nest.is_nested, Image.LANCZOS
    os.chdir(HERE)
    actions = {}
    for name in GRAPHS:
        tf.reset_default_graph()
        names = {"noted": [], "random": np.random.default_rng(0)}
        exec(script(name, SAVING).replace("#NOTE", "noted.append(action.item())"), names)
        actions[name] = [round(one, 7) for one in names["noted"][:10]]
    (HERE / "actions.json").write_text(json.dumps(actions) + "\n")
