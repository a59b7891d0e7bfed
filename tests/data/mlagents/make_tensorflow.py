"""Writes the `tf_*` folders with ML-Agents' own policy classes and exporter.

Needs Python 3.7, mlagents 0.18.0, tensorflow 1.15.5 and tf2onnx 1.6.1. The weights are random. Each
`expected.npz` holds three consecutive steps of four agents, as computed by TensorFlow.
"""

import shutil
from pathlib import Path

import numpy as np
from mlagents.model_serialization import SerializationSettings, export_policy_model
from mlagents.tf_utils import tf
from mlagents.trainers.distributions import GaussianDistribution
from mlagents.trainers.models import ModelUtils
from mlagents.trainers.policy.nn_policy import NNPolicy
from mlagents.trainers.settings import NetworkSettings, TrainerSettings
from mlagents_envs.base_env import ActionType, BehaviorSpec

HERE = Path(__file__).parent
rng = np.random.RandomState(0)


class TransferShaped(NNPolicy):
    """The acting path of PPO_Transfer, beside a second encoder that only training would feed."""

    def _create_encoder(self, visual_in, vector_in, h_size, num_layers, vis_encode_type):
        def encode(source, scope):
            with tf.variable_scope(scope):
                hidden = ModelUtils.create_observation_streams([], source, 1, h_size, 2, vis_encode_type)[0]
                return tf.layers.dense(hidden, 3, tf.tanh, name="latent")

        encode(ModelUtils.create_vector_input(self.vec_obs_size), "target_enc")
        tf.placeholder(tf.float32, [None, 2], "current_action")
        tf.placeholder(tf.float32, [None], "current_reward")
        latent = tf.stop_gradient(encode(vector_in, "encoding"))
        with tf.variable_scope("policy"):
            return ModelUtils.create_vector_observation_encoder(
                latent, h_size, ModelUtils.swish, 1, "main_graph", False
            )

    def save_model(self, steps):
        super().save_model(steps)
        with self.graph.as_default():
            for scope in ("policy", "encoding", "encoding/latent"):
                part = tf.train.Saver(tf.trainable_variables(scope))
                part.save(self.sess, f"{self.model_path}/{scope.split('/')[-1]}.ckpt")


class FedNoise(NNPolicy):
    """Releases up to 0.14 took their noise from the placeholder `epsilon`."""

    def create_tf_graph(self):
        def sample(distribution, encoded):
            return encoded.mu + encoded.sigma * self.epsilon

        original, GaussianDistribution._create_sampled_policy = (
            GaussianDistribution._create_sampled_policy,
            sample,
        )
        super().create_tf_graph()
        GaussianDistribution._create_sampled_policy = original


def randomise(policy):
    with policy.graph.as_default():
        for variable in tf.global_variables():
            shape = variable.shape.as_list()
            if "normalization_steps" in variable.name:
                variable.load(7, policy.sess)
            elif "running_variance" in variable.name:
                variable.load(rng.uniform(0.5, 9, shape), policy.sess)
            elif variable.dtype.base_dtype == tf.float32:
                variable.load(rng.normal(0, 0.05 if len(shape) == 4 else 0.6, shape), policy.sess)


def trace(policy, shape):
    """Actions without noise and with the recorded noise; for discrete policies, log-probabilities."""
    observations = rng.uniform(*((0, 1) if len(shape) == 3 else (-2, 2)), (3, 4, *shape)).astype(np.float32)
    source = policy.visual_in[0] if len(shape) == 3 else policy.vector_in
    random = [op.outputs[0] for op in policy.graph.get_operations() if op.type == "RandomStandardNormal"]
    noise_source = random[-1] if random and "Initializer" not in random[-1].name else policy.epsilon
    noise = rng.normal(size=(3, 4, 2)).astype(np.float32)
    memory, previous = np.zeros((4, policy.m_size)), np.zeros((4, len(policy.act_size)))
    steps = []
    for step in range(3):
        feed = {source: observations[step], policy.sequence_length_ph: 1}
        if policy.use_recurrent:
            feed[policy.memory_in] = memory
        if policy.use_continuous_act:
            action = policy.sess.run("action:0", {**feed, noise_source: np.zeros((4, 2))})
            sampled = policy.sess.run("action:0", {**feed, noise_source: noise[step]})
            steps.append({"action": action, "sampled": sampled, "noise": noise[step]})
        else:
            feed[policy.action_masks] = np.ones((4, sum(policy.act_size)))
            if policy.use_recurrent:
                feed[policy.prev_action] = previous
            logits = policy.sess.run("action:0", feed)
            branches = np.split(logits, np.cumsum(policy.act_size)[:-1], axis=1)
            previous = np.stack([branch.argmax(axis=1) for branch in branches], axis=1)
            steps.append({"action": previous, "log_probabilities": logits})
        if policy.use_recurrent:
            memory = policy.sess.run(policy.memory_out, feed)
    return {"observations": observations, **{key: np.stack([one[key] for one in steps]) for key in steps[0]}}


def make(name, shape, actions, kind=NNPolicy, sac=False, memory=False, normalise=False, keep=()):
    run = HERE / name
    shutil.rmtree(run, ignore_errors=True)
    network = NetworkSettings(normalize=normalise, hidden_units=6, num_layers=2)
    network.memory = NetworkSettings.MemorySettings(sequence_length=4, memory_size=8) if memory else None
    spec = BehaviorSpec([shape], ActionType.CONTINUOUS if actions == 2 else ActionType.DISCRETE, actions)
    folder = str(run / "Simple")
    policy = kind(0, spec, TrainerSettings(network_settings=network), True, folder, False, sac, sac, sac)
    Path(folder).mkdir(parents=True)
    randomise(policy)
    policy.save_model(900)
    earlier = trace(policy, shape)
    randomise(policy)
    policy.save_model(1000)
    export_policy_model(SerializationSettings(folder, "Simple", False), policy.graph, policy.sess)
    for path in list(run.rglob("*.*")) + list(run.rglob("checkpoint")):
        if path.suffix == ".meta" or not any(path.match(one) for one in ("frozen_graph_def.pb", *keep)):
            path.unlink()
    arrays = {**trace(policy, shape), **{f"earlier_{key}": value for key, value in earlier.items()}}
    np.savez_compressed(run / "expected.npz", **arrays)


make("tf_transfer", (14,), 2, TransferShaped, normalise=True, keep=("*.ckpt.*", "raw_graph_def.pb"))
make("tf_sac", (4,), 2, sac=True, normalise=True, keep=("*.onnx",))
make("tf_epsilon", (4,), 2, FedNoise)
make("tf_memory", (4,), 2, memory=True, keep=("*.onnx",))
make("tf_discrete", (4,), (2, 3), keep=("*.onnx",))
make("tf_discrete_memory", (4,), (3, 2), memory=True, normalise=True, keep=("model-900.*", "*.onnx"))
make("tf_camera", (20, 24, 1), (3,))
