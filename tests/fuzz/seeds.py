"""Sound files to start from. A seed is {name: bytes}. The real checkpoints join in where they are present."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import joblib
import numpy as np
import safetensors.torch
import torch
from torch import nn

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope.workspace.exporting import export
from rollscope.workspace.workspace import Workspace
from tests.conftest import FIXTURES
from tests.files.test_any_bytes import samples, written
from tests.formats import test_minigrid, test_q_table, test_torchscript
from tests.formats import test_own_networks as own
from tests.fuzz.mutations import ARRAYS, unzipped, zipped
from tests.working import start

DATA = Path(__file__).parents[1] / "data"
EXAMPLES = DATA.parents[1] / "checkpoints"
_LARGEST = 700_000


def each(root, *patterns):
    """A seed for each file."""
    paths = sorted(path for pattern in patterns for path in root.glob(pattern))
    return [{path.name: path.read_bytes()} for path in paths if path.stat().st_size < _LARGEST]


def folders(root, pattern, *members):
    """A seed for each folder that has such members."""
    seeds = [
        {
            path.relative_to(folder.parent).as_posix(): path.read_bytes()
            for member in members
            for path in sorted(folder.glob(member))
            if path.is_file()
        }
        for folder in sorted(root.glob(pattern))
    ]
    return [seed for seed in seeds if 0 < sum(map(len, seed.values())) < _LARGEST]


def _samples(*kinds):
    return [{"upload.pkl" if "pickle" in kind else "upload": samples()[kind]} for kind in kinds]


def _saved(value, **options):
    return written(lambda to: torch.save(value, to, **options))


def _network(*sizes):
    layers = [part for layer in map(nn.Linear, sizes, sizes[1:]) for part in (layer, nn.Tanh())]
    return nn.Sequential(*layers[:-1])


def _tensors():
    kinds = (torch.bfloat16, torch.half, torch.bool, torch.uint16, torch.int64, torch.float32)
    return {str(kind): torch.ones(2, 2, dtype=kind) for kind in kinds}


def tarred(files, format):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=format) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            if name == "sparse":
                info.pax_headers = {"GNU.sparse.map": "0,2,8,2", "GNU.sparse.size": "10"}
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue().rstrip(b"\0") + bytes(1536)


def archives():
    files = {"run/é.pkl": pickle.dumps([1]), f"{'long/' * 25}a.yml": b"a: 1\nb: 2\n", "sparse": b"abcd"}
    tars = [tarred(files, format) for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)]
    packed = [
        *tars,
        *(module.compress(tars[1]) for module in (gzip, bz2, lzma)),
        zipped(files),
        zipped({**files, "page": b"<!-- a --><html>", "t": b"#\na,b\n1,2\n"}, zipfile.ZIP_DEFLATED),
        zipped({"a/data.pkl": b"N.", "a/version": b"3"}),
        (DATA / "gp/demos.npz").read_bytes(),
    ]
    nested = [
        zipped({"a.tgz": packed[2], "b.zip": zipped({"c.zip": packed[5]})}),
        tarred({"a": packed[6]}, 1),
    ]
    return [{"upload": data} for data in packed + nested]


def pickles():
    plain = [*ARRAYS, {(1, (2,)): {3}}, frozenset("a"), bytearray(2), np.arange(4, dtype=">i4"), np.str_("a")]
    saved = [
        *(pickle.dumps(plain, protocol) for protocol in range(6)),
        *(_saved(_network(2, 2, 1), _use_new_zipfile_serialization=new) for new in (False, True)),
        _saved(_tensors()),
    ]
    return [
        *({"upload.pkl": data} for data in saved),
        *_samples("pickle 0", "pickle 5", "torch zip", "torch legacy"),
        *each(DATA, "gp/*batch*.pt"),
        *each(EXAMPLES, "*/*.pkl"),
        *each(FIXTURES, "dapg/door*", "rllib/ray2.0-lstm-tf/*.pkl"),
    ]


def arrays():
    return [
        *({"a.npy": written(lambda to, array=array: np.save(to, array))} for array in ARRAYS[5:]),
        {"a.npy": written(lambda to: np.save(to, np.ones((2, 2), "i2,2f4").T))},
        *_samples("npy", "npz"),
        *each(DATA, "gp/*.npz"),
        *({"a.safetensors": safetensors.torch.save({name: one})} for name, one in _tensors().items()),
        {"a.safetensors": safetensors.torch.save(_tensors(), {"format": "pt"})},
    ]


def text():
    logs = [
        {name: b"".join(data.splitlines(True)[:4])}
        for seed in each(FIXTURES, "rllib/ray1*/progress.csv", "rllib/ray1*/result.json", "tdmpc2/*/eval.csv")
        for name, data in seed.items()
    ]
    monitor = samples()["monitor"]
    return [
        *_samples("yaml", "json lines", "table", "pairs", "npz"),
        {"0.monitor.csv": monitor, "1.monitor.csv": monitor, "eval.csv": b"step,episode_reward\n99,1\n"},
        {"run-tag-rollout_ep_rew_mean.csv": "Wall time\tStep\tValue\r\n1\t2\t3,5\r\n".encode("utf-16")},
        *folders(DATA, "curves", "first.events", "resumed.events"),
        *each(DATA, "curves/*.events"),
        *each(EXAMPLES, "fetch-reach/*.yml"),
        *each(
            FIXTURES,
            "sb3/tqc*/*/*.yml",
            "sb3/tqc*/eval*",
            "mlagents/ppo_lstm_s0/*.yaml",
            "rllib/ray1*/p*.json",
        ),
        *logs,
    ]


def graphs():
    return [
        *each(DATA, "mlagents/*/*.onnx", "mlagents/*/*/frozen*.pb"),
        *folders(DATA, "mlagents/*/Simple", "model-900*") * 4,
        *folders(DATA, "mlagents/*/Simple", "policy*", "latent*") * 4,
    ]


def runs():
    small = (DATA / "exports/cartpole-format-1.zip").read_bytes()
    members = unzipped(small)
    video = next(name for name in members if name.endswith(".mp4"))
    members[video.replace(".mp4", "-traces.json")] = b'{"value": [1.0, 2.5]}'
    rezipped = zipped({f"unpacked/{name}": data for name, data in members.items()})
    return [{"runs.zip": data} for data in (small, rezipped, _sweep())]


def _sweep():
    """Two short runs that carry their checkpoint."""
    with tempfile.TemporaryDirectory() as scratch, Workspace(scratch, inline=True) as workspace:
        checkpoint = load([EXAMPLES / "cartpole-weak"])
        first, second = (start(workspace, checkpoint, Request(episodes=3, seed=seed)) for seed in (0, 3))
        workspace.store.runs.update(
            second.id, batch=first.batch, step=10, confirms=first.id, success="return:9"
        )
        for run in (first, second):
            workspace.jobs.play(run.id)
        export([(workspace, run) for run in workspace.store.runs.all()], Path(scratch, "runs.zip"))
        return Path(scratch, "runs.zip").read_bytes()


def sb3_rllib_gp():
    sb3 = [
        *each(DATA, "sb3/*.zip"),
        *folders(EXAMPLES, "[cf]*", "*.zip", "*.yml", "*.pkl"),
        *folders(FIXTURES, "sb3/*", "*.zip", "*/*", "evaluations.npz"),
    ]
    gp = [
        *({**model, **each(DATA, "gp/demos.npz")[0]} for model in each(DATA, "gp/*.pt")),
        *folders(EXAMPLES, "gp-*", "*"),
    ]
    rllib = [seed for seed in each(DATA, "rllib/*/*.zip") if sum(map(len, seed.values())) < 60_000]
    unconfigured = [
        {name: data for name, data in unzipped(seed).items() if "params." not in name}
        for [seed] in map(dict.values, each(DATA, "rllib/ray-1.0.1/[ps]*.zip"))
        if len(seed) < 60_000
    ]
    return [*sb3 * 6, *gp * 16, *rllib, *unconfigured * 3]


def other_formats():
    torch.manual_seed(0)
    mlagents = [
        *folders(DATA, "mlagents/*", "*.onnx"),
        *folders(DATA, "mlagents/*", "*.pt"),
        *folders(DATA, "mlagents/*", "*/frozen*"),
        *folders(DATA, "mlagents/tf_transfer", "*/model-900*", "*/raw*"),
        *folders(FIXTURES, "mlagents/*_[ld]*_s0", "*.onnx", "*.yaml", "run_logs/*", "*/checkpoint.pt") * 4,
    ]
    hydra = b"task: cartpole-balance\nhorizon: 3\nmpc: true\nnum_samples: 8\nvmin: -10\nvmax: 10\n"
    tdmpc2 = [
        {"models/0.pt": data, ".hydra/config.yaml": hydra}
        for [data] in map(dict.values, each(DATA, "tdmpc2/*.pt"))
    ]
    tdmpc2 += each(FIXTURES, "tdmpc2/*/final.pt")
    others = [*tdmpc2, *each(FIXTURES, "dapg/*") * 3, *_cleanrl(), *_onnx()]
    return [*others * 3, *mlagents]


def _cleanrl():
    def state(**parts):
        return nn.ModuleDict(parts).state_dict()

    actor = state(fc1=nn.Linear(3, 256), fc2=nn.Linear(256, 256), fc_mu=nn.Linear(256, 1))
    actor |= {"action_scale": torch.ones(1), "action_bias": torch.zeros(1)}
    critic, layers = _network(4, 64, 64, 1), _network(4, 64, 64, 2)
    c51 = {"atoms": torch.linspace(-1, 1, 5), **state(network=_network(4, 120, 84, 10))}
    saved = {
        "ppo": state(critic=critic, actor=layers),
        "ppo_continuous_action": {
            "actor_logstd": torch.zeros(1, 2),
            **state(critic=critic, actor_mean=layers),
        },
        "dqn": state(network=_network(4, 120, 84, 2)),
        "c51": {"model_weights": c51, "args": {"env_id": "CartPole-v1", "n_atoms": 5}},
        "ddpg_continuous_action": (actor, critic.state_dict()),
    }
    return [{f"Task-v0__{name}__1__17/{name}.cleanrl_model": _saved(one)} for name, one in saved.items()]


def own_weights():
    network = _network(4, 8, 2)
    heads = nn.ModuleDict({"fc1": nn.Linear(4, 8), "mean": nn.Linear(8, 2), "log_std": nn.Linear(8, 2)})
    rainbow = {"fc": nn.Linear(4, 8), "value": own.Noisy(8, 5), "adv": own.Noisy(8, 10)}
    norms = {
        "fc1": nn.Linear(4, 8),
        "bn1": nn.BatchNorm1d(8),
        "rnn": nn.GRUCell(8, 3),
        "fc2": nn.Linear(3, 2),
    }
    pictures = nn.Sequential(nn.Conv2d(4, 1, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(400, 2))
    return [
        {"dqn-CartPole-v1.pt": _saved(network.state_dict())},
        {"whole.pt": _saved(nn.ModuleDict({"body": network, "act": nn.ReLU()}))},
        {"rainbow.pt": _saved(own.trained(own.Net(**rainbow)).state_dict())},
        {"pong.pt": _saved(pictures.state_dict())},
        {"norms.pt": _saved(own.trained(own.Net(**norms)).state_dict())},
        {"weights.pkl": pickle.dumps({"W1": np.ones((4, 3)), "b1": np.ones(3)})},
        {"agent.pt": _saved({"actor": heads.state_dict(), "critic": network.state_dict(), "step": 3})},
        {"actor.safetensors": safetensors.torch.save(network.state_dict())},
        {"her.pt": _saved([*map(torch.ones, (3, 3, 1, 1)), network.state_dict()])},
        {"dueling.pkl": pickle.dumps(list(map(np.ones, [(4, 3), 3, (3, 1), 1, (3, 2), 2])))},
        *each(DATA, "paddle/*.pdparams", "paddle/*.ckpt"),
    ]


def openai_baselines():
    """What joblib wrote, alone and in a DQN's pickle, which once held a TensorFlow checkpoint instead."""
    shapes = {"fully_connected/weights": (4, 3), "fully_connected/biases": 3, "LayerNorm/gamma": 3}
    shapes |= {"LayerNorm/beta": 3, "fully_connected_1/weights": (3, 2), "fully_connected_1/biases": 2}
    variables = {
        f"deepq/{scope}/{name}:0": np.ones(shape, np.float32, order)
        for scope, order in (("q_func", "C"), ("target_q_func", "F"))
        for name, shape in shapes.items()
    }
    dumps = [written(lambda to, at=at: joblib.dump(variables, to, protocol=at)) for at in (2, 4)]
    checkpoints = folders(DATA, "mlagents/tf_transfer/Simple", "model-900*")
    packed = [
        pickle.dumps((zipped(files), {"q_func": print, "num_actions": 2}), 3)
        for files in (*({"model": data} for data in dumps), *checkpoints)
    ]
    return [{"model.pkl": data} for data in dumps * 2 + packed]


def _onnx():
    vector = (torch.zeros(1, 4),)
    exports = [
        (_network(4, 8, 2), vector, ["obs"], ["action"]),
        (_network(4, 8, 2).append(nn.Softmax(1)), vector, ["input"], ["output"]),
        (nn.GRUCell(4, 3), (*vector, torch.zeros(1, 3)), ["obs", "state_in"], ["state_out"]),
        (nn.RNN(4, 3), (*vector, torch.zeros(1, 3)), ["obs", "h_in"], ["logits", "h_out"]),
        (
            nn.Sequential(nn.Conv2d(3, 1, 3), nn.Flatten()),
            (torch.zeros(1, 3, 4, 4),),
            ["image"],
            ["q_values"],
        ),
    ]
    seeds = []
    for module, examples, inputs, outputs in exports:
        with warnings.catch_warnings(action="ignore"):
            stream = io.BytesIO()
            torch.onnx.export(
                module, examples, stream, input_names=inputs, output_names=outputs, dynamo=False
            )
        seeds.append({"policy.onnx": stream.getvalue()})
    return seeds


def libraries():
    seeds = each(DATA, "sbx/*.zip")
    for library in ("rsl_rl", "skrl", "rl_games"):
        seeds += folders(DATA / library, "*/", "**/*")
    for path in sorted([*DATA.glob("d3rlpy/*.zip"), *DATA.glob("tianshou/*.zip")]):
        agents = {}
        for name, data in unzipped(path.read_bytes()).items():
            if "reference" not in name:
                agents.setdefault(name.partition("/")[0], {})[name] = data
        seeds += agents.values()
    with tempfile.TemporaryDirectory() as scratch:
        status = test_minigrid.status(Path(scratch, "status.pt"), test_minigrid.starter(True))
        return [*seeds, *[{status.name: status.read_bytes()}] * 4]


def q_tables():
    with tempfile.TemporaryDirectory() as scratch:
        course = {"env_id": "FrozenLake-v1", "max_steps": 99, "qtable": test_q_table.solved_lake()}
        binned = {"Q": test_q_table.CAR[:4, :4], "bins": [np.linspace(0, 1, 3)] * 2, "bounds": [[0, 1]] * 2}
        saved = [*test_q_table.SAVED, ("q-learning.pkl", course), ("q.pkl", binned)]
        return [
            {name: test_q_table.save(Path(scratch), name, content).read_bytes()} for name, content in saved
        ]


def keras():
    seeds = []
    for path in sorted(DATA.glob("keras/*.zip")):
        files = unzipped(path.read_bytes())
        seeds += [{name: data} for name, data in files.items() if name.endswith(".keras")] * 3
        seeds += [
            {"scaled.h5": files["scaled.h5"]},
            {name: files[name] for name in files if "plain." in name and name != "plain.h5"},
        ]
        saved_models = (
            {name: files[name] for name in files if f"{one}_folder" in name} for one in ("wired", "scaled")
        )
        seeds += [*filter(None, saved_models)] * 4
    return seeds


def torchscript():
    made = test_torchscript
    vectors = [made.every_activation(), made.Wired(), made.Several("critic")]
    modules = [*((one, "script") for one in (*vectors, made.Recurrent(), made.Pixels(), made.convolutions()))]
    modules += [(made.Wired(), "trace"), (made.Wired(), "freeze"), (vectors[0], "pickle")]
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        saved = [made.save(Path(scratch), module, how).read_bytes() for module, how in modules]
    # Nothing but a library's name is read from the notes, which would draw most of the changes.
    members = [{name: data for name, data in unzipped(one).items() if "debug" not in name} for one in saved]
    return [{"policy.pt": zipped(one)} for one in members]


def companions():
    """Plain weights, each time with one file of statistics, settings or returns."""
    mean, std = np.arange(3.0), np.arange(1.0, 4.0)
    beside = {
        "scaler.json": b'{"obs": {"mean": [0, 1, 2], "var": [1, 4, 9], "clip": 5}, "y_mean": [1]}',
        "stats.csv": b"name;mean;std\na;0,5;1\nb;1;2\nc;2;3\n",
        "mean_std.txt": b"0 1 2\n1 2 3\n",
        "obs_rms.npz": written(lambda to: np.savez(to, mean=mean, var=std, count=9)),
        "stats.pkl": pickle.dumps((mean, std)),
        "norm.pt": _saved({"running_mean": torch.zeros(3), "running_var": torch.ones(3), "eps": 1e-5}),
        "config.yml": b"Pendulum-v1:\n  frame_stack: 1\n  normalize: dict(norm_obs=False)\n"
        b"  env_wrapper:\n  - gymnasium.wrappers.TimeLimit: {max_episode_steps: 9}\n"
        b"  env_kwargs: {g: 2e0}\ndefault: {n_timesteps: 1}\n",
        "config.json": b'{"env": {"value": {"id": "Pendulum-v1", "kwargs": {"g": 2}}}, "frame_stack": 1}',
        "train.toml": b'env_id = "Pendulum-v1"\nnormalize_obs = false\n[env_kwargs]\ng = 2\n',
        "progress.csv": b"time/total_timesteps,rollout/ep_rew_mean\n1000,-900\n2000,-200\n",
    }
    weights = _saved(_network(3, 2, 1).state_dict())
    return [{"run/actor_2000.pt": weights, f"run/{name}": data} for name, data in beside.items()]
