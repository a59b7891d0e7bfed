"""Fixtures and functions for tests that go through the store, the workers or the command line.

Tests import it before pytest loads it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from rollscope.checkpoints import registry as formats
from rollscope.checkpoints.checkpoint import load
from rollscope.envs.facts import naming
from rollscope.envs.families import user_envs
from rollscope.envs.preprocessing import registry as wrappers
from rollscope.jobs.planning import Request
from rollscope.plugins import loading, registration
from rollscope.workers.executors import Executors
from rollscope.workspace import Batch, Order, Workspace, crossing

TOYS = Path(__file__).with_name("toys.py")
EXAMPLES = Path(__file__).parents[1] / "checkpoints"
COMMAND = [sys.executable, "-m", "rollscope_dashboard"]
# The threads that BLAS starts in every process would double the cost of a short command.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture
def registries():
    """Forgets what a test registers."""
    tables = user_envs.REGISTERED, wrappers._registered, formats._registered, registration._outside_plugins
    tables += naming.REGISTERED, registration._scripts_facts
    before, loaded = [table.copy() for table in tables], loading._loaded.copy()
    yield
    loading._loaded[:] = loaded
    for table, content in zip(tables, before, strict=True):
        table.clear()
        table.update(content)


@pytest.fixture
def toys(registries):
    loading.load_plugins([str(TOYS)])
    return sys.modules["toys"]


@pytest.fixture
def planted(toys):
    loading.load_plugins([str(TOYS.with_name("planted.py"))])
    return sys.modules["planted"]


@pytest.fixture(scope="session")
def warm_executors():
    executors = Executors(2)
    yield executors
    executors.close()


@pytest.fixture
def workspace(toys, warm_executors):
    """An empty store with real workers, which all tests share because each takes a second to start."""
    with Workspace(executors=warm_executors) as opened:
        yield opened


@pytest.fixture
def inline(toys):
    with Workspace(inline=True) as opened:
        yield opened


def start(workspace, checkpoint, request, name=None):
    return workspace.submit([Order(checkpoint, request, name or "")]).runs[0]


def start_batch(workspace, ids, request, envs=(), name=None):
    """As the page does it: beside checkpoints, a baseline plays each of their tasks."""
    entries = [id for id in ids if not id.startswith("baseline:")]
    baselines = [id for id in ids if entries and id not in entries]
    return workspace.submit(crossing(entries or ids, request, envs), name and Batch(name), baselines).batch


def played(workspace, path="baseline:zero", env="Counter", name=None, **request):
    run = start(workspace, load([path]), Request(env, **request), name)
    workspace.jobs.play(run.id)
    return workspace.results.get(run.id)


def bits(workspace, run):
    """Everything that is stored of a run's episodes."""
    seeds = workspace.store.episodes.outcomes(run.id).seeds.tolist()
    episodes = (workspace.store.episodes.get(run.id, seed) for seed in seeds)
    return [
        (one.seed, one.actions.tobytes(), one.rewards.tobytes(), one.digest, one.error) for one in episodes
    ]


def toy_file(path, action):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(action))
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_command(*words, env=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = {**os.environ, **ONE_THREAD, **(env or {})}
    # A shell starts background jobs with SIGINT ignored, and children inherit that unless it has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([*COMMAND, *map(str, words)], env=variables, **pipes, **options)


class Ended:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err
        assert "Traceback" not in err, err

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def finish(process):
    try:
        out, err = process.communicate(timeout=500)
    finally:
        process.kill()
    return Ended(process.returncode, out, err)


def run_command(*words, **options):
    """In a process of its own."""
    return finish(start_command(*words, **options))


@pytest.fixture
def command(toys, warm_executors, monkeypatch, capfd):
    """The command's `main` in this process, with the shared workers."""
    from rollscope_dashboard.cli import main

    def run(*words):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr("rollscope.workspace.workspace.Executors", lambda workers: warm_executors)
            patch.setattr(warm_executors, "close", lambda: None)
            patch.setattr(sys, "argv", ["rollscope", *map(str, words)])
            capfd.readouterr()
            main()
        return Ended(ended.value.code, *capfd.readouterr())

    return run
