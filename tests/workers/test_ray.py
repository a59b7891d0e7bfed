"""On a real cluster of two nodes, on loopback. The tests share it, and the last one kills a node."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import rollscope
from rollscope.checkpoints import permission
from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.plugins import loading
from rollscope.workspace import allow_code, paths
from rollscope.workspace.workspace import Workspace
from tests.own_code.looping import returns_of
from tests.working import EXAMPLES, bits, is_gone, played, run_command, start, wait_until

pytest_plugins = ["tests.working"]
ray = pytest.importorskip("ray", reason="the extra `ray` is not installed")

HERE = Path(__file__).parent
POLICY = EXAMPLES / "cartpole-weak"
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def kill(process):
    if process.poll() is None:
        for member in family(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


@pytest.fixture(scope="module")
def cluster():
    # Not pytest's folder, whose path is too long for a Unix socket.
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in LOOPBACK_ONLY.items():
            patch.setenv(name, value)
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)

        def start(name, *head):
            own = Path(folder, name)
            own.mkdir()
            # Thread counts that a worker must not inherit.
            variables = {"TEST_NODE": name, "TMPDIR": own, "XDG_CACHE_HOME": own, "OMP_NUM_THREADS": "2"}
            process = subprocess.Popen(
                [sys.executable, "-P", HERE / "ray_node.py", folder, *head],
                env={**os.environ, **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.callback(kill, process)
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            return process, address

        head, address = start("head")
        second, _ = start("second", address)
        stack.callback(ray.shutdown)
        yield SimpleNamespace(address=address, head=head, second=second, folder=folder)


@pytest.fixture
def witness(registries, tmp_path):
    """The plugin and a module that it imports, in a folder that is on no node's import path."""
    folder = tmp_path / "plugin"
    folder.mkdir()
    (folder / "ray_plugin_part.py").write_text('ENV = "CartPole-v1"')
    path = list(sys.path)
    loading.load_plugins([str(shutil.copy(HERE / "ray_plugin.py", folder))])
    yield lambda: [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    sys.path[:] = path
    del sys.modules["ray_plugin_part"]


@pytest.fixture
def remote(cluster, witness, warm_executors):
    with Workspace(executors=warm_executors, ray=cluster.address) as workspace:
        yield workspace


@contextlib.contextmanager
def playing(workspace, run):
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(workspace.jobs.play, run.id)
        try:
            yield ended
        finally:
            workspace.jobs.cancel([run.id])


@pytest.mark.slow
def test_the_command_plays_on_the_cluster_and_films_here(cluster):
    words = ("eval", POLICY, "--episodes", 3, "--horizon", 20, "--json")
    there = run_command(*words, "--ray", cluster.address, "--videos", 1)
    assert there.status == 0 and Path(there.json["videos"][0]).is_file()
    assert there.json["episodes"] == rollscope.evaluate(POLICY, episodes=3, horizon=20, workers=1).episodes


@pytest.mark.slow
def test_the_operators_function_is_sent_with_the_modules_beside_it(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(permission, "_allowed", set())
    (tmp_path / "rule.py").write_text("def act(observation): return observation[2] > 0")
    (tmp_path / "mine.py").write_text(
        f"from rule import act\ndef load(path): assert not __file__.startswith({str(tmp_path)!r}); return act"
    )
    checkpoint = paths.load([tmp_path / "rule.py"], {}, code=allow_code(f"{tmp_path}/mine.py:load"))
    run = start(remote, checkpoint, Request("CartPole-v1", episodes=1))
    remote.play(run.id)
    assert remote.results.get(run.id).returns.tolist() == returns_of(lambda x: int(x[2] > 0), episodes=1)


def test_the_cluster_is_the_judge_of_gpus(remote, witness, tmp_path):
    result = played(remote, env="Witness", env_args={"folder": str(tmp_path)}, episodes=2, device="cuda")
    assert result.complete and result.run.spec.device == "cuda"
    assert {(line[0], line[5]) for line in witness()} == {("head", "0")}
    with pytest.raises(BadInput, match="Ray chooses the GPUs"):
        played(remote, env="Witness", device="cuda:1")


def test_a_module_that_the_nodes_lack_is_named(cluster, registries, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    loading.load_plugins(["only_here"])
    with Workspace(ray=cluster.address) as remote, pytest.raises(BadInput, match=r"only_here.*every node"):
        played(remote, env="CartPole-v1", episodes=1)


def test_a_shard_that_always_crashes_is_tried_three_times(remote, witness, tmp_path):
    result = played(remote, env="Witness", env_args={"folder": str(tmp_path), "crash_at": 0}, episodes=1)
    assert len(witness()) == 3 and result.summary.errors == 1


def test_progress_arrives_and_cancel_ends_the_workers(remote, witness, tmp_path):
    request = Request("Witness", {"folder": str(tmp_path), "slow": 0.05}, episodes=1)
    run = start(remote, load(["baseline:zero"]), request)
    with playing(remote, run) as ended:
        wait_until(lambda: 0 < remote.store.runs.get(run.id).progress < 1 or ended.done())
        worker = psutil.Process(int(witness()[0][2]))
    assert remote.store.runs.get(run.id).status == "cancelled"
    wait_until(lambda: is_gone(worker) and ray.available_resources().get("CPU") == 2, 20)


def test_a_run_outlives_a_node_bit_for_bit(cluster, remote, witness, warm_executors, tmp_path, monkeypatch):
    puts, put = [], ray.put
    monkeypatch.setattr(ray, "put", lambda value: puts.append(value) or put(value))
    request = Request("Witness", {"folder": str(tmp_path), "stall_on": "second"}, 100, stochastic=True)
    with Workspace(tmp_path / "local", executors=warm_executors) as local:
        expected = start(local, load([POLICY]), request)
        local.jobs.play(expected.id)
        run = start(remote, load([POLICY]), request)
        with playing(remote, run) as ended:
            wait_until(lambda: remote.store.runs.get(run.id).progress >= 25 or ended.done())
            sockets = [
                one for member in family(cluster.head) + family(cluster.second) for one in listening(member)
            ]
            kill(cluster.second)
            ended.result(120)
        assert local.results.get(expected.id).complete and bits(remote, run) == bits(local, expected)

    assert sockets and {address.removeprefix("::ffff:") for address in sockets} == {"127.0.0.1"}
    assert len(puts) == len(run.source.files)
    assert {line[0] for line in witness()} == {"head", "second"} and len(witness()) == 101
    for node, _, _, threads, plugin, _ in witness():
        assert threads == "1" and Path(plugin).is_relative_to(Path(cluster.folder, node))
    notices = {notice.code: notice.message for notice in remote.results.get(run.id).warnings}
    assert "numpy" in notices["versions-differ"]


def listening(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    return []
