"""CPU workers simulate while a server acts. The GPUs are simulated, or stood in for by torch's `cpu:0`."""

import json
import os
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import AuthenticationError
from pathlib import Path

import psutil
import pytest

from rollscope.checkpoints.checkpoint import baseline, load
from rollscope.jobs.planning import Request
from rollscope.jobs.together import play_together
from rollscope.plugins import loading
from rollscope.store.runs import Gate
from rollscope.workers.executor import Inline, Watch
from rollscope.workers.executors import Executors
from rollscope.workers.gpus import Gpus
from rollscope.workers.playing import play_shard
from rollscope.workers.served import Served
from rollscope.workspace.workspace import Workspace
from tests.working import EXAMPLES, bits, is_gone, played, start, wait_until

pytest_plugins = ["tests.working"]
DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def one_gpu():
    executors = Executors(3)
    executors.count_gpus = lambda: 1
    yield executors
    executors.close()


@pytest.fixture
def machine(toys, one_gpu, monkeypatch):
    loading.load_plugins([str(Path(__file__).with_name("simulated_gpu.py"))])
    monkeypatch.setattr(Gpus, "device", lambda self, index: "cpu:0")
    with Workspace(executors=one_gpu) as workspace:
        yield workspace


@pytest.fixture
def policy(tmp_path):
    def write(**options):
        options = {"log": str(tmp_path / "log"), "wanders": True, **options}
        (tmp_path / "policy.gpu").write_text(json.dumps(options))
        return tmp_path / "policy.gpu"

    return write


def gpu_of(machine):
    return machine.executors.for_gpus("cuda:0", False)


def in_place(machine, run):
    """What `bits` gives, had the GPU's worker both acted and simulated."""
    with gpu_of(machine).worker() as worker:
        job = machine.jobs.job_of(run)
        episodes = [
            one for seeds in run.spec.shards() for one in worker.call(Watch(), play_shard, job, seeds)
        ]
    return [
        (one.seed, one.actions.tobytes(), one.rewards.tobytes(), one.digest, one.error) for one in episodes
    ]


def servers(tmp_path):
    return {int(line.split()[1]) for line in (tmp_path / "log").read_text().splitlines()}


def test_a_recurrent_stochastic_policy_plays_as_in_place_with_any_number_of_workers(
    machine, policy, monkeypatch
):
    runs = []
    for workers in (3, 1):
        monkeypatch.setattr(machine.executors.playing, "workers", workers)
        runs.append(played(machine, policy(), env_args={"steps": 30}, episodes=100).run)
    expected = in_place(machine, runs[0])
    assert len({actions for _, actions, *_ in expected}) == 100
    assert bits(machine, runs[0]) == bits(machine, runs[1]) == expected


@pytest.mark.parametrize(
    ("path", "env", "episodes"),
    [(EXAMPLES / "gp-pendulum", None, 23), (DATA / "rllib/ray-2.0.1/lstm-torque-torch.zip", "TwoMotors", 53)],
)
def test_real_policies_play_as_in_place(machine, path, env, episodes):
    result = played(machine, path, env, episodes=episodes, horizon=20, stochastic=True, device="cuda")
    assert result.run.spec.device == "cuda:0" and not result.summary.errors
    assert bits(machine, result.run) == in_place(machine, result.run)


def test_every_worker_simulates_for_one_server(machine, policy, tmp_path):
    (met := tmp_path / "met").mkdir()
    assert played(machine, policy(), "Meeting", env_args={"folder": str(met), "of": 3}, episodes=96).complete
    simulators = {int(file.name) for file in met.iterdir()}
    assert len(simulators) == 3 and len(servers(tmp_path)) == 1 and not simulators & servers(tmp_path)


def test_own_code_stays_with_its_simulator(machine, policy, tmp_path):
    (met := tmp_path / "met").mkdir()
    request = {"env_args": {"folder": str(met), "of": 1}, "episodes": 3, "device": "cuda"}
    assert played(machine, policy(workload="python"), "Meeting", **request).complete
    assert {int(file.name) for file in met.iterdir()} == servers(tmp_path)


def test_a_policy_that_raises_fails_its_own_shard_in_the_same_words(machine, policy):
    run = played(machine, policy(fault="raise", at=40), episodes=96).run
    episodes = bits(machine, run)
    assert [seed for seed, *_, error in episodes if error] == list(range(32, 64))
    assert "ValueError: no such action (at " in episodes[40][-1] and episodes == in_place(machine, run)


@pytest.mark.parametrize(("fault", "cause"), [("exit", "exit status 3"), ("hang", "no progress for 3 s")])
def test_a_lost_server_is_replaced(machine, policy, tmp_path, monkeypatch, fault, cause):
    monkeypatch.setattr(machine.executors.playing, "workers", 1)
    pool = gpu_of(machine).pool(0)
    monkeypatch.setattr(pool, "confinement", replace(pool.confinement, patience_s=3))
    run = played(machine, policy(fault=fault, at=5), episodes=40).run
    errors = [error for *_, error in bits(machine, run)]
    assert all(cause in error for error in errors[:32]) and errors[32:] == [None] * 8
    assert list(machine.store.episodes.lost_seeds(run.id)) == list(range(32))
    assert len(servers(tmp_path)) == 2


def test_a_lost_simulator_costs_only_its_shard(machine, policy, tmp_path):
    run = played(machine, policy(), env_args={"fault": "segfault", "at": 40}, episodes=128).run
    assert list(machine.store.episodes.lost_seeds(run.id)) == list(range(32, 64))
    assert len(servers(tmp_path)) == 1


def test_cancelling_ends_a_server_that_hangs_and_frees_the_gpu(machine, policy, tmp_path):
    run = start(machine, load([policy(fault="hang")]), Request(episodes=96))
    with ThreadPoolExecutor(1) as thread:
        playing = thread.submit(machine.jobs.play, run.id)
        wait_until((tmp_path / "faulty").exists)
        server = psutil.Process(*servers(tmp_path))
        machine.jobs.cancel([run.id])
        playing.result()
    assert machine.store.runs.get(run.id).status == "cancelled" and is_gone(server)
    assert played(machine, policy(), episodes=2).complete


def test_the_servers_loading_is_shown(machine, policy, tmp_path):
    run = start(machine, load([policy(solving=str(tmp_path / "solved"))]), Request(episodes=96))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(machine.jobs.play, run.id)
        try:
            wait_until(lambda: machine.store.runs.get(run.id).activity == "Solving", 60)
        finally:
            (tmp_path / "solved").touch()
    assert machine.results.get(run.id).complete


def test_runs_side_by_side_take_turns_with_one_warm_server(machine, policy, tmp_path, monkeypatch):
    monkeypatch.setattr(machine.jobs, "runs_at_once", lambda spec: 4)
    requests = (Request(episodes=70, perturb={"action-delay": delay}) for delay in range(4))
    runs = [start(machine, load([policy()]), request) for request in requests]
    play_together(machine.jobs, [run.id for run in runs], lambda id: None)
    assert len(servers(tmp_path)) == 1
    assert all(bits(machine, run) == in_place(machine, run) for run in runs)


def test_until_decided(machine, policy):
    request = Request(episodes=1000, until="decided", gate=Gate(100, None, None, False))
    run = start(machine, load([policy()]), request)
    machine.play(run.id)
    run = machine.store.runs.get(run.id)
    assert run.status == "done" and run.spec.episodes < 1000
    assert bits(machine, run) == in_place(machine, run)


def test_one_worker_may_play_several_policies_as_controls_do(machine, policy):
    job = machine.jobs.job_of(start(machine, load([policy()]), Request(episodes=2)))
    jobs = job, replace(job, checkpoint=baseline("baseline:zero")), job
    with Served(Inline(), gpu_of(machine)).worker() as worker:
        first, zero, again = (worker.call(Watch(), play_shard, one, [4])[0].total_reward for one in jobs)
    assert first == again != zero == 5


def address_of(context, job):
    return job.server


@pytest.mark.skipif(os.name != "posix", reason="Windows has named pipes")
@pytest.mark.parametrize("folder", ["", "long" * 30])
def test_the_connection_is_private_and_ends_with_the_work(machine, policy, tmp_path, monkeypatch, folder):
    job = machine.jobs.job_of(start(machine, load([policy()]), Request(episodes=2)))
    if folder:
        (tmp_path / folder).mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    with Served(Inline(), gpu_of(machine)).worker() as worker:
        address = worker.call(Watch(), address_of, job)
        socket = Path(address.path)
        assert socket.is_socket() and stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        with pytest.raises(AuthenticationError):
            replace(address, key=b"another").connect()
        assert [one.error for one in worker.call(Watch(), play_shard, job, range(2))] == [None, None]
    assert not socket.parent.exists()
