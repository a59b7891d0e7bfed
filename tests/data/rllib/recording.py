"""What both generators do: replace the weights, pack a checkpoint, and store RLlib's answers beside it."""

import json
import os
import socket
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path

import numpy as np
import ray
import toy


def scrambled(weights, seed):
    """Random weights, large enough that every input and every nonlinearity shows in the outputs."""
    random = np.random.RandomState(seed)

    def one(name, value):
        value = np.asarray(value)
        if name.endswith("_beta"):
            return np.full_like(value, 1.7)
        if value.dtype.kind != "f" or not value.ndim or "inverse_freq" in name or "const" in name:
            return value
        if "sigma" in name:
            # Noisy layers draw noise even when RLlib does not explore.
            return np.zeros_like(value)
        scale = 0.3 if value.ndim == 1 else 1.2 * (value.size / min(value.shape[0], value.shape[-1])) ** -0.5
        if value.ndim == 4:
            scale = 2.5 * value.size**-0.5
        return (random.randn(*value.shape) * scale).astype(value.dtype)

    if isinstance(weights, list):
        return [one("", value) for value in weights]
    return type(weights)((name, one(name, value)) for name, value in weights.items())


def seeds():
    """Until the actions vary, since a policy that repeats one action shows little."""
    for seed in range(60):
        yield seed
        if len({str(toy.RECEIVED[step]) for step in range(toy.STEPS - 1)}) > 1:
            return


def scrubbed(data, folder):
    """Paths and the host name are overwritten in place, which keeps the pickles valid."""
    for path in (
        folder.parent,
        sys.prefix,
        Path(ray.__file__).parents[1],
        Path(__file__).parent,
        Path.home(),
    ):
        data = data.replace(str(path).encode(), b"x" * len(str(path)))
    host = socket.gethostname().encode()
    # A short name could occur in the weights, so it is replaced only as a whole value.
    for around in (b'"%b"', b",%b,", b"\x8c" + bytes([len(host)]) + b"%b\x94"):
        data = data.replace(around % host, around % (b"x" * len(host)))
    return data


def pack(folder, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.name.startswith(("events.out", "basic-variant")):
                archive.writestr(
                    path.relative_to(folder.parent).as_posix(), scrubbed(path.read_bytes(), folder)
                )


def start_ray():
    """Ray looks for a route out even so: run these scripts where there is only loopback (`unshare -rn`)."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)


def record(cases, run):
    """`run(case, folder)` saves a checkpoint and returns the network's outputs over one episode."""
    start_ray()
    target = Path(os.environ.get("TARGET", Path(__file__).parent)) / f"ray-{ray.__version__}"
    target.mkdir(parents=True, exist_ok=True)
    answers = target / "reference.json"
    reference = json.loads(answers.read_text()) if answers.exists() else {}
    for name in sys.argv[1:] or cases:
        case = {"sees": "box", "does": "discrete", **cases[name]}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, name)
            folder.mkdir()
            try:
                outputs = run(case, folder)
            except Exception:
                print("FAILED", name, traceback.format_exc(limit=-2))
                continue
            pack(folder, target / f"{name}.zip")
        reference[name] = {
            "sees": case["sees"],
            "does": case["does"],
            "outputs": np.asarray(outputs, float).round(7).tolist(),
            "actions": [toy.RECEIVED[step] for step in range(toy.STEPS)],
        }
        lines = [f"{json.dumps(key)}: {json.dumps(reference[key])}" for key in sorted(reference)]
        answers.write_text("{\n" + ",\n".join(lines) + "\n}\n")
