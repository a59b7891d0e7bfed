"""Trains tiny agents for a few steps with the installed d3rlpy, and packs them: `python make.py [FOLDER]`.

Each archive is named after a release. With a folder, it gets every agent that the release has.
"""

import io
import sys
import tempfile
import zipfile
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from d3rlpy.models import encoders, q_functions

VERSION = d3rlpy.__version__
IS_FIRST = VERSION.startswith("1.")
# By algorithm, encoder, Q-function and observation scaler.
AGENTS = {
    "dqn": ("DQN", {}, "Mean", None),
    "double-qr": ("DoubleDQN", {"activation": "tanh", "use_batch_norm": True}, "QR", "MinMax"),
    "cql-iqn": ("DiscreteCQL", {"dropout_rate": 0.2}, "IQN", "Standard"),
    "bc-pixel": ("BC", "pixel", None, "Pixel"),
    "bcq-pixel": ("DiscreteBCQ", "pixel", "Mean", "Pixel"),
    "dqn-pixel": ("DQN", "pixel", "Mean", "Pixel"),
    "discrete-bcq": ("DiscreteBCQ", {}, "Mean", None),
    "discrete-bc": ("DiscreteBC", {}, None, None),
    "discrete-sac": ("DiscreteSAC", {}, "Mean", None),
    "bc": ("BC", {"activation": "swish"}, None, "Standard"),
    "bc-stochastic": ("BC", {}, None, None),
    "td3": ("TD3PlusBC", {"use_layer_norm": True, "exclude_last_activation": True}, "Mean", "Standard"),
    "ddpg-dense": ("DDPG", {"use_dense": True}, "Mean", "MinMax"),
    "sac": ("SAC", {}, "Mean", None),
    "sac-simba": ("SAC", "simba", "Mean", None),
    "cql": ("CQL", {"last_activation": "tanh"}, "Mean", None),
    "iql": ("IQL", {}, None, None),
    "awac": ("AWAC", {}, "Mean", None),
    "bcq": ("BCQ", {}, "Mean", None),
    "bear": ("BEAR", {}, "QR", None),
    "crr": ("CRR", {}, "Mean", None),
    "plas": ("PLAS", {}, "Mean", None),
    "plas-perturbed": ("PLASWithPerturbation", {}, "Mean", None),
}
KEPT = {
    "1.1.1": ("double-qr", "ddpg-dense", "bc-pixel", "sac", "plas-perturbed"),
    "2.3.0": ("plas",),
    "2.8.1": tuple(name for name in AGENTS if name not in ("ddpg-dense", "plas", "dqn-pixel", "bcq-pixel")),
}


def encoder(options):
    if options == "pixel":
        return encoders.PixelEncoderFactory([[4, 4, 2], [3, 3, 1]], 6, use_batch_norm=True)
    if options == "simba":
        return encoders.SimBaEncoderFactory(feature_size=4, hidden_size=6, n_blocks=2)
    return encoders.VectorEncoderFactory([8, 6], **options)


def make(name, algorithm, options, q_function, scaler, is_discrete):
    roles = ["actor_", "critic_"]
    roles += ["value_"] * (algorithm == "IQL") + ["imitator_"] * algorithm.startswith(("BCQ", "BEAR", "PLAS"))
    roles = [""] if algorithm == "BC" or (is_discrete and algorithm != "DiscreteSAC") else roles
    settings = {f"{role}encoder_factory": encoder(options) for role in roles} | {"batch_size": 8}
    if q_function:
        sizes = {"QR": {"n_quantiles": 3}, "IQN": {"embed_size": 5}}.get(q_function, {})
        settings |= {
            "q_func_factory": getattr(q_functions, f"{q_function}QFunctionFactory")(**sizes),
            "n_critics": 2,
        }
    settings |= {"policy_type": "stochastic"} if name == "bc-stochastic" else {}
    settings |= {"action_flexibility": 0.8} if name == "discrete-bcq" else {}
    settings |= {"n_action_samples": 4} if algorithm in ("BCQ", "BEAR", "CRR") else {}
    scales_actions = not is_discrete and name != "sac"
    if IS_FIRST:
        settings["scaler"] = scaler and scaler.replace("Max", "_max").lower()
        settings |= {"action_scaler": "min_max"} if scales_actions else {}
        return getattr(d3rlpy.algos, algorithm)(**settings)
    settings["observation_scaler"] = scaler and getattr(d3rlpy.preprocessing, f"{scaler}ObservationScaler")()
    settings["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler() if scales_actions else None
    return getattr(d3rlpy.algos, f"{algorithm}Config")(**settings).create()


def train(name, folder):
    """Leaves the agent and its params.json in the folder, and returns what it did."""
    d3rlpy.seed(0)
    random, (algorithm, options, *rest) = np.random.default_rng(0), AGENTS[name]
    is_discrete = algorithm.startswith(("Discrete", "DQN", "Double"))
    states = random.normal(1, 2, (64, 4)).astype(np.float32)
    states = random.integers(0, 256, (64, 3, 10, 12), np.uint8) if options == "pixel" else states
    actions = np.arange(64) % 5 if is_discrete else random.uniform((-1, 0), (3, 0.5), (64, 2))
    data = d3rlpy.dataset.MDPDataset(states, actions, random.normal(size=64), np.arange(64) % 16 == 15)
    agent = make(name, algorithm, options, *rest, is_discrete)
    logs = folder / "logs"
    where = (
        {"logdir": str(logs)}
        if IS_FIRST
        else {"logger_adapter": d3rlpy.logging.FileAdapterFactory(str(logs))}
    )
    agent.fit(data, n_steps=4, n_steps_per_epoch=4, show_progress=False, **where)
    # So few steps leave the networks with nearly the same action everywhere.
    for module in vars(getattr(agent.impl, "modules", agent.impl)).values():
        for weight in module.parameters() if isinstance(module, torch.nn.Module) else ():
            weight.data += torch.randn_like(weight) * (weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
    agent.save_model(str(folder / "model.pt"))
    next(logs.glob("*/params.json")).rename(folder / "params.json")
    if not IS_FIRST:
        agent.save(str(folder / "model.d3"))
    same = states[:1].repeat(400, 0)
    did = {"observations": states[:24], "best": agent.predict(states[:24])}
    if algorithm in ("BCQ", "BEAR", "CRR"):
        did["drawn"] = agent.predict(same)
    if name in ("sac", "iql", "awac", "discrete-sac", "bear", "crr"):
        did["sampled"] = agent.sample_action(same)
    return did


def main(target, names):
    with zipfile.ZipFile(target / f"{VERSION}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    did = train(name, Path(folder))
                except (TypeError, AttributeError, ValueError) as error:
                    print(f"{VERSION} lacks {name}: {error}", file=sys.stderr)
                    continue
                is_bare = IS_FIRST or name == "sac" or bool(sys.argv[1:])
                for file in ("model.d3",) * (not IS_FIRST) + ("model.pt", "params.json") * is_bare:
                    archive.write(Path(folder, file), f"{name}/{file}")
            np.savez(stream := io.BytesIO(), **did)
            archive.writestr(f"{name}/reference.npz", stream.getvalue())


if __name__ == "__main__":
    main(*((Path(sys.argv[1]), AGENTS) if sys.argv[1:] else (Path(__file__).parent, KEPT[VERSION])))
