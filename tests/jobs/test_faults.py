"""With real processes. A shard of a baseline is 25 episodes."""

import resource
import signal
import time
from dataclasses import replace

import psutil
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import RunFailed
from rollscope.jobs.planning import Request
from rollscope.store.folder import Store
from rollscope.workspace.workspace import Workspace
from tests.working import (
    TOYS,
    bits,
    finish,
    is_gone,
    played,
    run_command,
    start,
    start_command,
    toy_file,
    wait_until,
)

pytest_plugins = ["tests.working"]


@pytest.fixture
def stalled(tmp_path):
    """A command that has stored its first shard and is stuck in its second until `go` exists."""
    go = tmp_path / "go"
    process = start_command(
        *("eval", "baseline:random", "--plugin", TOYS, "--env", "Counter", "--episodes", 60, "--json"),
        *("--env-arg", f"wait_for={go}", "--env-arg", "at=30", "--workers", 1),
    )
    with process:
        try:
            wait_until((tmp_path / "go.stalled").exists)
            workers = psutil.Process(process.pid).children(recursive=True)
            assert workers
            yield process, workers, go
        finally:
            go.touch()
            process.kill()


def test_a_killed_process_leaves_no_worker_and_its_run_is_resumed(workspace, stalled):
    process, workers, go = stalled
    (run,) = workspace.store.runs.all()
    process.kill()
    wait_until(lambda: all(map(is_gone, workers)), 20)
    assert workspace.results.get(run.id).summary.played == 25

    go.touch()
    undisturbed = played(workspace, "baseline:random", episodes=60).run
    workspace.start_queue()
    wait_until(lambda: workspace.store.runs.get(run.id).status == "done")
    assert bits(workspace, run) == bits(workspace, undisturbed)


def test_ctrl_c_keeps_what_was_played(workspace, stalled):
    process, workers, _ = stalled
    process.send_signal(signal.SIGINT)
    ended = finish(process)
    assert ended.status == 130 and "Interrupted" in ended.err
    assert all(map(is_gone, workers))
    (run,) = workspace.store.runs.all()
    assert (run.status, workspace.results.get(run).summary.played) == ("cancelled", 25)


def test_a_server_and_a_command_share_a_data_folder(workspace, stalled):
    process, _, go = stalled
    (theirs,) = workspace.store.runs.all()
    workspace.start_queue()
    ours = start(workspace, load(["baseline:zero"]), Request("Counter", episodes=60))
    wait_until(lambda: workspace.store.runs.get(ours.id).status == "done")
    assert workspace.store.runs.get(theirs.id).holder == theirs.holder
    go.touch()
    assert finish(process).json["summary"]["played"] == 60
    assert [workspace.results.get(run.id).complete for run in (theirs, ours)] == [True, True]


@pytest.mark.parametrize(
    ("fault", "limit", "value", "cause"),
    [
        ("segfault", "patience_s", 300, "crashed (Segmentation fault"),
        ("hang", "patience_s", 1.5, "no progress for 1.5 s"),
        ("memory", "memory_gb", 0.35, "more than 0.35 GB"),
    ],
)
def test_a_lost_worker_costs_one_shard(toys, fault, limit, value, cause):
    with Workspace(workers=1) as workspace:
        request = Request("Counter", {"fault": fault, "at": 30}, episodes=60)
        run = start(workspace, load(["baseline:zero"]), request)
        pool = workspace.executors.playing
        pool.confinement = replace(pool.confinement, **{limit: value})
        workspace.jobs.play(run.id)
        result = workspace.results.get(run.id)
    assert result.seeds.tolist() == [*range(25), *range(50, 60)]
    assert result.summary.errors == 25 and cause in result.warnings[0].message


def test_a_full_disk_fails_the_run_and_loses_nothing(workspace):
    earlier = played(workspace, episodes=5)
    room = (workspace.store.folder / "rollscope.sqlite").stat().st_size + 300_000
    ended = run_command(
        *("eval", "baseline:random", "--env", "Pendulum-v1", "--episodes", 500, "--workers", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert ended.status == 3 and "free space" in ended.out + ended.err
    store = Store()
    assert store.database.rows("PRAGMA integrity_check")[0][0] == "ok"
    assert workspace.results.get(earlier.run.id).returns.tolist() == [1, 2, 3, 4, 5]
    assert workspace.results.get(store.runs.all()[-1]).summary.played in range(25, 500, 25)


def test_the_queue_waits_for_a_store_that_takes_no_writes(workspace, monkeypatch):
    tries = []

    def refuse(id, holder):
        tries.append(id)
        raise RunFailed("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(workspace.store.runs, "begin", refuse)
        run = start(workspace, load(["baseline:zero"]), Request("Counter", episodes=2))
        workspace.start_queue()
        wait_until(lambda: tries)
        time.sleep(0.3)
        assert len(tries) <= 2
    wait_until(lambda: workspace.results.get(run.id).complete)


def test_a_checkpoint_deleted_while_it_runs_finishes_and_is_then_freed(workspace, tmp_path):
    file, go = toy_file(tmp_path / "half.toy", 0.5), tmp_path / "go"
    run = start(workspace, load([file]), Request(env_args={"wait_for": str(go)}, episodes=5))
    file.unlink()
    workspace.library.delete(run.checkpoint)
    assert workspace.store.blobs.has(run.source)
    workspace.start_queue()
    wait_until((tmp_path / "go.stalled").exists)
    go.touch()
    wait_until(lambda: not workspace.store.blobs.has(run.source))
    assert workspace.results.get(run.id).returns.tolist() == [1.5, 3, 4.5, 6, 7.5]


def test_a_run_deleted_while_it_plays_frees_the_queue(workspace, tmp_path):
    workspace.start_queue()
    zero = load(["baseline:zero"])
    doomed = start(workspace, zero, Request("Counter", {"wait_for": str(tmp_path / "never")}, episodes=5))
    after = start(workspace, zero, Request("Counter", episodes=5))
    wait_until((tmp_path / "never.stalled").exists)
    workspace.store.delete_run(doomed.id)
    wait_until(lambda: workspace.results.get(after.id).complete)
    assert [run.id for run in workspace.store.runs.all()] == [after.id]


def test_finishing_a_run_plays_its_lost_shard_again(workspace, tmp_path):
    go = tmp_path / "go"
    request = Request("Counter", {"wait_for": str(go), "at": 25}, episodes=30)
    run = start(workspace, load(["baseline:random"]), request)
    pool = workspace.executors.playing
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "confinement", replace(pool.confinement, patience_s=1.5))
        workspace.jobs.play(run.id)
    assert workspace.store.episodes.lost_seeds(run.id) == [*range(25, 30)]
    go.touch()
    workspace.jobs.extend(run.id)
    workspace.jobs.play(run.id)
    assert bits(workspace, run) == bits(workspace, played(workspace, "baseline:random", episodes=30).run)


def test_a_killed_command_is_listed_as_interrupted(command, stalled):
    assert command("runs", "--json").json["runs"][0]["status"] == "running"
    stalled[0].kill()
    stalled[0].wait()
    assert command("runs", "--json").json["runs"][0]["status"] == "interrupted"
    assert "25 of 60, interrupted" in command("runs").out


def test_a_failed_video_is_among_the_warnings(command, monkeypatch):
    def fail(*_):
        raise RunFailed("There is no encoder.")

    monkeypatch.setattr("rollscope.workspace.recorder.Recorder.video", fail)
    ended = command("eval", "baseline:zero", "--env", "Counter", "--episodes", 2, "--videos", 1, "--json")
    assert ended.status == 0
    assert ended.json["warnings"] == [
        {"code": "video-failed", "message": "No video of seed 0: There is no encoder."}
    ]
