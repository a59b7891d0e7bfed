"""The example CartPole policy, which scores 500, in the forms in which other programs would have saved it."""

import json
import shutil
import zipfile

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from tests.working import EXAMPLES, start

STRONG = EXAMPLES / "cartpole-strong" / "model.zip"
MEAN, STD = np.array([0.3, -0.2, 0.15, 0.8]), np.array([2.0, 1.0, 0.5, 3.0])
MOMENTS = {"mean": MEAN.tolist(), "var": (STD**2).tolist()}
PLAIN = {"activation": "tanh", "head": "argmax"}
# Without its statistics the policy drops the pole within this many steps.
FALLEN = 50


def _take_normalised(layer):
    with torch.no_grad():
        layer.bias += layer.weight @ torch.tensor(MEAN).float()
        layer.weight *= torch.tensor(STD).float()


def actor(normalised=True):
    """With `normalised`, it acts as the example does only on (observation − MEAN) / STD."""
    policy = sb3.PPO.load(STRONG, device="cpu").policy
    network = nn.Sequential(*policy.mlp_extractor.policy_net, policy.action_net)
    if normalised:
        _take_normalised(network[0])
    return network


def vec_normalize(env="CartPole-v1", mean=MEAN, std=STD):
    wrapper = VecNormalize(DummyVecEnv([lambda: gym.make(env)]), training=False)
    if env == "CartPole-v1":
        wrapper.obs_rms.mean, wrapper.obs_rms.var = mean, std**2
    return wrapper


def save_zip(path, normalised=True, keep_record=False):
    model = sb3.PPO.load(STRONG, device="cpu")
    if normalised:
        _take_normalised(model.policy.mlp_extractor.policy_net[0])
        model._last_original_obs = model._last_obs
    if not keep_record:
        model.ep_info_buffer.clear()
    path.parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    return path


def save_onnx(path, network, width=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(network, (torch.zeros(1, width),), path, dynamo=False)
    return path


def save_torch(path, saved):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(saved, path)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(source, target)


def with_data(source, target, **changes):
    """A Stable-Baselines3 zip with other entries in its `data`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(json.loads(content) | changes) if name == "data" else content)
    return target


def play(workspace, checkpoint, env="CartPole-v1", answers=None, **request):
    if not hasattr(checkpoint, "card"):
        checkpoint = load(checkpoint if isinstance(checkpoint, list) else [checkpoint], answers)
    run = start(workspace, checkpoint, Request(env, **{"episodes": 3, **request}))
    workspace.jobs.play(run.id)
    return workspace.results.get(run.id)


def score(*arguments, **request):
    return play(*arguments, **request).summary.mean_return
