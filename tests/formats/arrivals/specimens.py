"""One small checkpoint of each format and layout, as names and bytes, and what becomes of such files."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rollscope.envs.spaces import Layout
from rollscope.policies.protocol import Setup, Streams

DATA = Path(__file__).parents[2] / "data"
COUNT = 8


@dataclass(frozen=True)
class Specimen:
    files: dict
    weights: str
    """The file that holds the policy."""
    answers: dict = field(default_factory=dict)


def folder(path, *patterns):
    files = (file for pattern in patterns or ["**/*"] for file in sorted(path.glob(pattern)))
    return {
        file.relative_to(path).as_posix(): file.read_bytes()
        for file in files
        if file.is_file() and file.stem not in ("reference", "evaluations")
    }


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def torch_bytes(value):
    stream = io.BytesIO()
    torch.save(value, stream)
    return stream.getvalue()


def network(*sizes):
    torch.manual_seed(0)
    layers = [part for layer in map(nn.Linear, sizes, sizes[1:]) for part in (layer, nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def _ending(files, end, **answers):
    return Specimen(files, max((name for name in files if name.endswith(end)), key=len), answers)


def _rllib(name, end):
    return _ending(unzipped((DATA / "rllib" / name).read_bytes()), end)


def _zoo(fixtures, name, *patterns):
    return _ending(folder(fixtures / "sb3" / name, *patterns), ".zip")


def _mlagents(fixtures, run, *policy):
    files = folder(fixtures / "mlagents" / run, *policy, "configuration.yaml", "run_logs/*")
    return _ending(files, policy[0])


def _cleanrl():
    agent = nn.ModuleDict({"critic": network(4, 64, 64, 1), "actor_mean": network(4, 64, 64, 2)})
    statistics = {"obs_mean": torch.full((4,), 0.25), "obs_var": torch.full((4,), 0.5)}
    saved = torch_bytes({"actor_logstd": torch.zeros(1, 2), **agent.state_dict(), **statistics})
    return _ending({"Task-v0__ppo__1__1700000000/ppo.cleanrl_model": saved}, "model")


def _onnx():
    stream = io.BytesIO()
    torch.onnx.export(network(5, 64, 2), (torch.zeros(1, 5),), stream, dynamo=False)
    return _ending({"policy.onnx": stream.getvalue()}, ".onnx", head="actions", bounds="clip")


MAKERS = {
    "sb3-zoo": lambda real: _zoo(real, "ars-Hopper-v3"),
    "sb3-goal": lambda real: _zoo(real, "tqc-FetchReach-v1"),
    "sb3-script": lambda real: _zoo(real, "a2c-Pendulum-v1", "*.zip", "*/*.pkl"),
    "gp": lambda _: _ending(folder(DATA / "gp", "*multitask*", "demos.npz"), ".pt", kernel="rbf"),
    "rllib-1.0": lambda _: _rllib("ray-1.0.1/filter-torch.zip", "checkpoint-0"),
    "rllib-2.0": lambda _: _rllib("ray-2.0.1/filter-torch.zip", "checkpoint-0"),
    "rllib-policy": lambda real: _ending(folder(real / "rllib/ray2.9-meanstd"), "policy_state.pkl"),
    "rllib-module": lambda _: _rllib("ray-2.61.0/filter.zip", "default_policy/module_state.pkl"),
    "tdmpc2": lambda _: _ending(
        {"models/final.pt": (DATA / "tdmpc2/episodic.pt").read_bytes()}, ".pt", planner="off"
    ),
    "mlagents-onnx": lambda real: _mlagents(real, "ppo_normal_s0", "Simple.onnx"),
    "mlagents-torch": lambda real: _mlagents(real, "ppo_normal_s0", "Simple/checkpoint.pt"),
    "mlagents-frozen": lambda real: _mlagents(real, "tf_ppo_normal_s0", "Simple/frozen_graph_def.pb"),
    "mlagents-ckpt": lambda _: _ending(
        folder(DATA / "mlagents/tf_transfer", "*/model-900*", "*/raw*"), "00001"
    ),
    "mjrl": lambda real: _ending(folder(real / "dapg", "door*"), ".pickle"),
    "cleanrl": lambda _: _cleanrl(),
    "mlp": lambda _: _ending(
        {"actor.pt": torch_bytes(network(5, 64, 2).state_dict())}, ".pt", activation="tanh", head="linear"
    ),
    "onnx": lambda _: _onnx(),
}


def write(files, root):
    """The files on disk, by name."""
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return {name: root / name for name in files}


def _space(layout):
    if layout.kind == "dict":
        return spaces.Dict({key: _space(part) for key, part in layout.parts})
    return spaces.Discrete(*layout.sizes) if layout.kind == "discrete" else spaces.Box(-1, 1, layout.sizes)


def _batch(space, random):
    if isinstance(space, spaces.Dict):
        return {key: _batch(part, random) for key, part in space.items()}
    return random.normal(0, 0.3, (COUNT, *space.shape)).astype(np.float32)


def _open_actions(checkpoint):
    return Layout.box(2) if checkpoint.format == "onnx" else Layout.discrete(3)


def behaviour(checkpoint, cache):
    """What the card says, apart from the files' names, and the actions for some fixed observations."""
    checkpoint.require_ready()
    card = checkpoint.card
    # Ray 1.0 saves no spaces, and an ONNX output may be actions or scores.
    seen, done = _space(card.observations or Layout.box(4)), _space(card.actions or _open_actions(checkpoint))
    if any(setting.key == "action_bounds" for setting in card.settings):
        checkpoint = checkpoint.answering({"action_bounds": "keep"})
    policy = checkpoint.build(Setup(seen, done, cache))
    previous = np.zeros((COUNT, *done.shape), done.dtype)
    observations = _batch(seen, np.random.default_rng(0))
    actions, _ = policy.act(observations, previous, np.zeros(COUNT), policy.start(Streams(range(COUNT))))
    return {
        "format": checkpoint.format,
        "algorithm": card.algorithm,
        "spaces": (card.observations, card.actions),
        "parameters": card.parameters,
        "recorded env": card.env.id if card.env and not card.env.guessed else None,
        "normalisation": card.normalisation.split(" (")[0],
        "preprocessing": card.preprocessing,
        "warnings": [notice.code for notice in card.warnings],
        "actions": actions.tolist(),
    }
