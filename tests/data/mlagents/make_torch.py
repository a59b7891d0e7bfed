"""Writes the `torch_*` folders for the installed ML-Agents, with its own policy class and exporter.

Needs Python 3.8 and torch 1.9.1; run once each with mlagents 0.22.0, 0.23.0, 0.25.1 and 0.28.0. The
weights are random. Each `expected.npz` holds three consecutive steps of four agents, computed by ML-Agents.
"""

import shutil
from pathlib import Path

import numpy as np
from mlagents.torch_utils import torch
from mlagents.trainers import __version__
from mlagents.trainers.policy.torch_policy import TorchPolicy
from mlagents.trainers.settings import NetworkSettings, TrainerSettings
from mlagents.trainers.torch import networks
from mlagents.trainers.torch.model_serialization import ModelSerializer
from mlagents_envs import base_env

HERE = Path(__file__).parent
MINOR = int(__version__.split(".")[1])
rng = np.random.RandomState(0)


def sensor(shape):
    if MINOR < 24:
        return shape
    axes = base_env.DimensionProperty
    properties = (axes.VARIABLE_SIZE, axes.NONE) if len(shape) == 2 else (axes.UNSPECIFIED,) * len(shape)
    return base_env.ObservationSpec(shape, properties, base_env.ObservationType.DEFAULT, "sensor")


def trace(actor, shapes, continuous, branches, memory_size, sac):
    sensors = [rng.uniform(-2 * (len(one) == 1), 1, (3, 4, *one)).astype(np.float32) for one in shapes]
    memory, masks, steps = torch.zeros(1, 4, memory_size), torch.ones(4, sum(branches)), []
    for step in range(3):
        inputs = [torch.from_numpy(one[step]) for one in sensors]
        arguments = ([torch.cat(inputs, dim=1)], []) if MINOR < 24 else (inputs,)
        encoding, memory = actor.network_body(*arguments, memories=memory)
        if MINOR == 22:
            heads = actor.distribution(encoding) if continuous else actor.distribution(encoding, masks)
            gaussian, categoricals = (heads[0], []) if continuous else (None, heads)
        else:
            gaussian, categoricals = actor.action_model._get_dists(encoding, masks)
        parts = [one.probs.argmax(dim=1, keepdim=True).float() for one in categoricals or []]
        if gaussian is not None:
            parts.insert(0, torch.tanh(gaussian.mean) if sac else torch.clamp(gaussian.mean, -3, 3) / 3)
        steps.append(torch.cat(parts, dim=1).detach().numpy())
    return {"action": np.stack(steps), **{f"sensor_{i}": one for i, one in enumerate(sensors)}}


def make(name, shapes, continuous=0, branches=(), sac=False, memory=0, normalise=True):
    run = HERE / f"torch_0.{MINOR}_{name}"
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir()
    network = NetworkSettings(normalize=normalise, hidden_units=6, num_layers=2)
    network.memory = NetworkSettings.MemorySettings(sequence_length=4, memory_size=memory) if memory else None
    spec = base_env.BehaviorSpec([sensor(one) for one in shapes], base_env.ActionSpec(continuous, branches))
    settings = TrainerSettings(network_settings=network)
    policy = TorchPolicy(0, spec, settings, tanh_squash=sac, condition_sigma_on_obs=sac)
    actor = policy.get_modules()["Policy"]
    for key, value in actor.state_dict().items():
        if "normalization_steps" in key:
            value.fill_(7)
        elif "running_variance" in key:
            value.copy_(torch.from_numpy(rng.uniform(0.5, 9, value.shape)))
        elif "." in key:
            value.copy_(torch.from_numpy(rng.normal(0, 0.05 if value.dim() == 4 else 0.6, value.shape)))
    policy.set_step(1000)
    torch.save({key: one.state_dict() for key, one in policy.get_modules().items()}, run / "checkpoint.pt")
    ModelSerializer(policy).export_policy_model(str(run / "Agent"))
    np.savez_compressed(run / "expected.npz", **trace(actor, shapes, continuous, branches, memory, sac))


if MINOR == 22:
    make("continuous", [(3,), (1,)], continuous=2)
    make("discrete", [(4,)], branches=(2, 3))
if MINOR == 23:
    make("sac", [(4,)], continuous=2, sac=True)
    make("memory", [(4,)], continuous=2, memory=8)
if MINOR == 25:
    make("hybrid_memory", [(3,), (2,)], continuous=2, branches=(3, 2), memory=8)
if MINOR == 28:
    make("hybrid_memory", [(3,), (2,)], continuous=2, branches=(3, 2), memory=8)
    make("one_branch", [(4,)], branches=(2,), normalise=False)
    make("camera", [(20, 24, 1), (2,)], continuous=2)
    networks.ObservationEncoder.ATTENTION_EMBEDDING_SIZE = 8  # for a small file
    make("attention", [(5, 3), (4,)], continuous=2)
