"""Code runs only for files that the operator named, in a process that was started with the flag."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rollscope.checkpoints import permission
from rollscope.errors import BadInput
from rollscope.workers.executor import Watch
from rollscope.workers.playing import prepare
from rollscope.workspace import Order, Request, Workspace, allow_code, export, import_runs, load
from rollscope_dashboard.access.site import Site
from rollscope_dashboard.access.visit import Visit
from rollscope_dashboard.report.document import report
from rollscope_dashboard.server import launch
from rollscope_dashboard.tabs import checkpoints, intake
from tests.dashboard.using import User
from tests.own_code.looping import CARTPOLE, linear_returns
from tests.working import start, start_command, wait_until

pytest_plugins = ["tests.working"]

REQUEST = Request("CartPole-v1", episodes=3, horizon=200)


@pytest.fixture
def user(inline, linear):
    """On a server with every flag, whose root also holds its data folder."""
    user = User(inline)
    user.site = Site(inline, (linear.parents[1],), allow_code("mine.py:load", trust=True))
    return user


def has_run():
    return Path("ran").exists()


def played_once(workspace, path, request=REQUEST):
    run = start(workspace, load([path], {}, code=allow_code("mine.py:load")), request)
    workspace.play(run.id)
    Path("ran").unlink()
    return workspace.results.run(run.id)


def test_a_file_under_the_root_is_loaded_and_the_same_bytes_uploaded_are_not(user, linear):
    with pytest.raises(BadInput, match="An upload never runs code"):
        intake.add_upload(Visit(user.site, user.workspace), {"agent.weights": linear})
    assert not user.do(checkpoints, "path", path=str(linear))["problems"]
    (entry,) = user.workspace.library.entries()
    assert not has_run()
    (run,) = user.workspace.submit([Order(entry.id, REQUEST)]).runs
    user.play()
    assert user.workspace.results.get(run.id).returns.tolist() == linear_returns(0, 0, 1, 0.1)

    with pytest.raises(BadInput, match="takes no files from elsewhere"):
        intake.add_upload(Visit(user.site, user.workspace, {"attach": entry.id}), {"agent.weights": linear})
    (stored,) = user.workspace.library.checkpoint(entry.id).bundle
    assert "include uploads" in user.do(checkpoints, "path", path=str(stored.location))["problems"][0]


def test_an_upload_is_not_trusted_on_a_server_that_trusts_its_root(user, tmp_path):
    torch.save(torch.nn.GRU(4, 2), tmp_path / "whole.pt")
    user.site.code = allow_code(trust=True)
    with pytest.raises(BadInput, match=r"(?s)An upload never runs code.*rollscope eval PATH --trust"):
        user.workspace.library.add_files({"whole.pt": tmp_path / "whole.pt"})
    user.do(checkpoints, "path", path=str(tmp_path / "whole.pt"))
    assert [one.source.format for one in user.workspace.library.entries()] == ["trusted:torch"]


@pytest.mark.parametrize("flags", [("--trust",), ("--policy", "mine.py:load")])
def test_neither_the_hub_nor_a_hosted_server_takes_the_flags(command, linear, flags, monkeypatch):
    monkeypatch.setattr("rollscope.files.hub.download", lambda *_, **__: pytest.fail("it was fetched"))
    for name in ("eval", "sweep", "inspect"):
        assert "download it yourself" in command(name, "hf://someone/agent", *flags).err
    with pytest.raises(BadInput, match="hosted server runs no code"):
        launch._site(launch.ServerOptions(hosted=True, code=allow_code(trust=True)))


def test_a_stored_run_needs_its_flag_again(workspace, linear, project):
    run = played_once(workspace, linear)
    project("other.py", "def load(path): pass")
    permission.take_over(())
    allow_code("other.py:load", trust=True)
    for attempt in (
        lambda: workspace.extend([run.id], 5),
        lambda: workspace.submit([Order(run.checkpoint, REQUEST)]),
        lambda: workspace.submit([Order(run, REQUEST)]),
        lambda: workspace.recorder.new_recording(run, 0),
    ):
        with pytest.raises(BadInput, match=f"Start Rollscope with --policy {Path.cwd()}/mine.py:load"):
            attempt()
    assert not has_run()


def test_a_worker_refuses_what_its_parent_was_not_allowed(workspace, linear):
    job = workspace.jobs.job_of(played_once(workspace, linear))
    job = replace(job, spec=replace(job.spec, stochastic=True))
    permission.take_over(())
    with (
        workspace.executors.playing.worker() as worker,
        pytest.raises(BadInput, match="Start Rollscope with"),
    ):
        worker.call(Watch(), prepare, job)
    assert not has_run()


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_an_imported_run_never_runs_code(inline, linear, tmp_path, with_checkpoint):
    run = played_once(inline, linear)
    export([(inline, run)], tmp_path / "runs.zip", with_checkpoint=with_checkpoint)
    assert import_runs(inline, tmp_path / "runs.zip").new == 0
    with Workspace(tmp_path / "elsewhere", inline=True) as other:
        # The files are here in any case, so only the guard stands in the way.
        played_once(other, linear)
        (arrived,) = import_runs(other, tmp_path / "runs.zip").runs
        assert other.results.get(arrived).returns.tolist() == linear_returns(0, 0, 1, 0.1)
        orders = [Order(one, REQUEST) for one in (arrived, arrived.checkpoint) if one]
        for attempt in (
            lambda: other.extend([arrived.id], 5),
            *(lambda one=one: other.submit([one]) for one in orders),
        ):
            with pytest.raises(BadInput, match=r"came in an archive.*--policy"):
                attempt()
    assert not has_run()


def test_a_killed_run_goes_on_only_with_the_flag(inline, linear, project):
    project(
        "rules.py",
        """
        import os, time

        def decide(weights, observation):
            while os.path.exists("stall") and observation[0] == FIRST_OF_SEED_2:
                open("stalled", "w").close()
                time.sleep(0.05)
            return int(weights @ observation > 0)

        import gymnasium
        FIRST_OF_SEED_2 = gymnasium.make("CartPole-v1").reset(seed=2)[0][0]
        """,
    )
    project("stall", "")
    process = start_command("eval", linear, "--policy", "mine.py:load", *CARTPOLE, "--workers", 1)
    try:
        wait_until(lambda: Path("stalled").exists() or process.poll() is not None)
    finally:
        process.kill()
        process.communicate()
    Path("stall").unlink()
    Path("ran").unlink()
    (run,) = inline.jobs.waiting()
    with pytest.raises(BadInput, match="Start Rollscope with --policy"):
        inline.play(run.id)
    assert not has_run()
    assert inline.results.get(run.id).summary.played == 2
    allow_code("mine.py:load")
    inline.extend([run.id])
    inline.play(run.id)
    assert inline.results.get(run.id).returns.tolist() == linear_returns(0, 0, 1, 0.1)


def test_a_report_has_no_path_of_this_machine_and_each_video_once(inline, linear, tmp_path):
    runs = [played_once(inline, linear, replace(REQUEST, horizon=3)) for _ in range(2)]
    visit = Visit(Site(inline), inline, {"seed": "1"})
    for run in runs:
        inline.recorder.video(run, 1)
    for ids in ([runs[0].id], [run.id for run in runs]):
        page = report(visit, ids)
        assert "rollscope eval agent.weights --env" in page
        assert "--policy mine.py:load" in page
        assert "--plugin toys.py" in page
        assert str(tmp_path) not in page
        assert page.count('<video class="screen" src="data:') == len(ids)
