"""Builds the door GP in a process of its own, and says how right it was and what that took."""

import json
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

WORKER = """
import json, sys
from pathlib import Path
import numpy as np
from rollscope.checkpoints.checkpoint import load
from tests import driving

folder, cache, quantity = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
checkpoint, reference = load([folder]), np.load(folder / "reference.npz")
policy = driving.build(checkpoint, driving.env_spec(checkpoint), cache)
error = abs(getattr(policy, quantity)(reference["observations"]) - reference[quantity]).max()
# Unlike ru_maxrss, this peak does not include that of the parent process.
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps({"error": error, "bytes": int(peak.split()[1]) * 1024, "torch": "torch" in sys.modules}))
"""


def solve(fixtures, cache, quantity):
    """Only once for each cache, whose first solve is the one that is reported."""

    report = cache.with_name(f"door-{quantity}.json")
    with FileLock(report.with_suffix(".lock")):
        if not report.exists():
            command = [sys.executable, "-c", WORKER, fixtures / "gp" / "door", cache, quantity]
            report.write_bytes(subprocess.check_output(command, cwd=Path(__file__).parents[1]))
    return json.loads(report.read_text())
