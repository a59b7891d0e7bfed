"""With real workers and simulated GPUs. A planner's shard on a GPU starts 32 episodes wide."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput, RunFailed
from rollscope.jobs.planning import Request
from rollscope.plugins import loading
from rollscope.workers.executors import Executors
from rollscope.workers.placement import cluster_device, local_device
from rollscope.workspace.workspace import Workspace
from tests.working import played, start, wait_until

pytest_plugins = ["tests.working"]


@pytest.fixture(scope="module")
def two_gpus():
    executors = Executors(4)
    executors.count_gpus = lambda: 2
    yield executors
    executors.close()


@pytest.fixture
def machine(toys, two_gpus):
    loading.load_plugins([str(Path(__file__).with_name("simulated_gpu.py"))])
    with Workspace(executors=two_gpus) as workspace:
        yield workspace


@pytest.fixture
def policy(tmp_path):
    def write(**options):
        (tmp_path / "policy.gpu").write_text(json.dumps({"log": str(tmp_path / "log"), **options}))
        return tmp_path / "policy.gpu"

    return write


def shards_played(tmp_path):
    """The device and process of each."""
    return [tuple(line.split()[:2]) for line in (tmp_path / "log").read_text().splitlines()]


@pytest.mark.parametrize(
    ("settle", "asked", "pays", "gpus", "expected"),
    [
        (local_device, "auto", True, 2, "cuda"),
        (local_device, "auto", True, 1, "cuda:0"),
        (local_device, "auto", False, 2, "cpu"),
        (local_device, "cuda", False, 2, "cuda"),
        (local_device, "cuda:0", False, 2, "cuda:0"),
        (cluster_device, "auto", True, 1, "cuda"),
        (cluster_device, "auto", True, 0, "cpu"),
    ],
)
def test_the_device(settle, asked, pays, gpus, expected):
    assert settle(asked, pays, lambda: gpus) == expected


def test_a_cluster_without_gpus_refuses_cuda():
    with pytest.raises(BadInput, match="cluster has no GPU"):
        cluster_device("cuda", True, lambda: 0)


def test_every_gpu_gets_one_worker(machine, policy, tmp_path):
    assert played(machine, policy(meet=2), episodes=200).complete
    assert sorted(device for device, _ in set(shards_played(tmp_path))) == ["cuda:0", "cuda:1"]
    assert len({process for _, process in shards_played(tmp_path)}) == 2


def test_a_second_run_waits_for_its_pinned_gpu(machine, policy, tmp_path):
    go, checkpoint = tmp_path / "go", load([policy()])
    first = start(machine, checkpoint, Request(env_args={"wait_for": str(go)}, episodes=30, device="cuda:1"))
    second = start(machine, checkpoint, Request(episodes=40, device="cuda:1"))
    with ThreadPoolExecutor(2) as threads:
        try:
            threads.submit(machine.jobs.play, first.id)
            wait_until((tmp_path / "go.stalled").exists)
            threads.submit(machine.jobs.play, second.id)
            wait_until(lambda: machine.store.runs.get(second.id).activity == "Waiting for a GPU", 20)
            assert len(shards_played(tmp_path)) == 1
        finally:
            go.touch()
    assert machine.results.get(first.id).complete and machine.results.get(second.id).complete
    assert [device for device, _ in set(shards_played(tmp_path))] == ["cuda:1"]


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_out_of_memory_restarts_the_run_narrower(machine, policy, device):
    # The first shard fits, and is stored before the second fails.
    result = played(machine, policy(rows=8, from_seed=32), env_args={"steps": 1}, episodes=70, device=device)
    assert result.run.spec.width == 8 and result.returns.tolist() == [1 + 8 / 64] * 70
    assert [(notice.code, "shards of 8" in notice.message) for notice in result.warnings] == [
        ("shards-narrowed", True)
    ]


@pytest.mark.parametrize(("from_seed", "when"), [(0, "one episode at a time"), (None, "policy was loaded")])
def test_out_of_memory_that_no_width_mends(machine, policy, from_seed, when):
    with pytest.raises(RunFailed, match=f"{when}.*--device cpu"):
        played(machine, policy(rows=0, from_seed=from_seed), episodes=40)
    (run,) = machine.store.runs.all()
    assert run.status == "failed" and not len(machine.results.get(run).outcomes.seeds)


def test_a_run_is_not_continued_without_its_gpu(machine, policy, two_gpus, monkeypatch):
    run = played(machine, policy(), episodes=2, device="cuda:1").run
    monkeypatch.setattr(two_gpus, "count_gpus", lambda: 1)
    assert machine.jobs.job_of(run).spec.device == "cpu"
    machine.jobs.extend(run.id, 4)
    with pytest.raises(BadInput, match="does not have"):
        machine.jobs.play(run.id)
