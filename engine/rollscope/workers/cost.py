"""Whether a GPU would finish a policy's run sooner than the CPUs. docs/gpu-and-ray.md has the figures."""

from __future__ import annotations

import math

from rollscope.checkpoints.card import Card
from rollscope.envs.task import Task
from rollscope.workers.devices import shard_width

_GPU_START_S, _GPU_CALL_S = 19, 0.2e-3
# The measured machine's, not this one's: the device decides a run's last bits, and workers must not.
_CORES = 16
# A longer time limit, such as Atari's, is seldom reached.
_MOST_STEPS = 2_000
# For each row and parameter. A convolution uses its weights many times.
_DENSE_S, _CONVOLUTION_S = 2.6e-3 / 50 / 1.07e6, 5.5e-3 / 10 / 1.69e6
# Solving a Gaussian process of this many points, and one row of it.
_POINTS = 6_729
_MEAN_SOLVE_S, _MEAN_ROW_S = 5.7, 5.8e-3 / 50
_VARIANCE_SOLVE_S, _VARIANCE_ROW_S = 59, 2.9e-3
# Their graphs need onnxruntime-gpu, which torch's finding a GPU does not promise.
_ON_ONNX_RUNTIME = ("onnx", "mlagents")


def gpu_pays(card: Card, format: str, task: Task, stochastic: bool) -> bool:
    """Judged by the task's usual run, so that an episode is the same in a run of any length."""
    if card.workload == "planner":
        return True
    if card.workload == "python" or format in _ON_ONNX_RUNTIME:
        return False
    load_s, row_s = _cpu_seconds(card, stochastic)
    steps = min(task.horizon or _MOST_STEPS, _MOST_STEPS)
    on_cpu, on_gpu = (1 if task.single else shard_width(card.workload, one) for one in ("cpu", "cuda"))
    rows_per_core = on_cpu * math.ceil(task.episodes / on_cpu / _CORES)
    calls = math.ceil(task.episodes / on_gpu)
    return load_s + steps * rows_per_core * row_s > _GPU_START_S + steps * calls * _GPU_CALL_S


def _cpu_seconds(card: Card, stochastic: bool) -> tuple[float, float]:
    """On one thread: to load the policy with an empty cache, and to act on one observation."""
    if card.workload != "kernel":
        return 0, card.parameters * (_CONVOLUTION_S if card.workload == "convolution" else _DENSE_S)
    if not card.solves:
        # A variational process has nothing large to solve.
        return 0, card.parameters * _DENSE_S
    size, factors = card.solves[0] / _POINTS, len(card.solves)
    solve_s = (_MEAN_SOLVE_S + stochastic * _VARIANCE_SOLVE_S) * size**3
    return factors * solve_s, factors * (_MEAN_ROW_S * size + stochastic * _VARIANCE_ROW_S * size**2)
