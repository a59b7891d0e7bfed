"""What a served policy call costs on top of the policy: `python -m benchmarks.gpu_serving`.

It needs no GPU. A real server holds a policy that does nothing, and this process asks it.
"""

from __future__ import annotations

import statistics
import tempfile
import time

import numpy as np

from rollscope.checkpoints.checkpoint import baseline
from rollscope.jobs.planning import Request
from rollscope.policies.protocol import Streams
from rollscope.workers.executor import Inline, Watch, WorkerContext
from rollscope.workers.playing import Job, policy_for
from rollscope.workers.served import Served
from rollscope.workspace import Order, Workspace

_CALLS, _REPEATS = 1000, 5
_BATCHES: dict[str, np.ndarray] = {
    "10 rows of 39 numbers": np.zeros((10, 39)),
    "10 stacks of Atari frames": np.zeros((10, 4, 84, 84), np.uint8),
}


def _milliseconds(context: WorkerContext, job: Job, batch: np.ndarray) -> float:
    policy, zeros = policy_for(context, job), np.zeros(len(batch))
    state = policy.start(Streams(range(len(batch))))
    started = time.perf_counter()
    for _ in range(_CALLS):
        policy.act(batch, zeros, zeros, state)
    return (time.perf_counter() - started) / _CALLS * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
        run = workspace.submit([Order(baseline("baseline:zero"), Request("Pendulum-v1"))]).runs[0]
        job = workspace.jobs.job_of(run)
        workspace.executors.count_gpus = lambda: 1
        with Served(Inline(), workspace.executors.for_gpus("cuda:0", False)).worker() as worker:
            for name, batch in _BATCHES.items():
                times = [worker.call(Watch(), _milliseconds, job, batch) for _ in range(_REPEATS)]
                print(f"{name}: {statistics.median(times):.2f} ms ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
