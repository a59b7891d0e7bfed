"""What the page says when a run goes wrong. A shard of a baseline is 25 episodes."""

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.jobs.planning import Request
from rollscope_dashboard.tabs import checkpoints, results
from tests.dashboard.using import User
from tests.working import TOYS, start, start_command, toy_file, wait_until

pytest_plugins = ["tests.working"]


@pytest.fixture
def user(workspace):
    return User(workspace)


def test_an_environment_that_raises_is_quoted(user):
    run = user.run("baseline:zero", env="Counter", env_args={"fault": "raise", "at": 3})
    shown = user.see(results, id=run.id, only="errors", seed="3")
    assert "1 episode failed to run" in shown["headline"]
    for section in ("headline", "table", "episode"):
        assert shown[section].count("RuntimeError: the gearbox fell off") == 1


def test_a_worker_that_dies_is_named_and_its_episodes_can_be_played_again(user):
    run = user.run("baseline:zero", env="Counter", env_args={"fault": "segfault", "at": 25}, episodes=30)
    shown = user.see(results, id=run.id)
    assert "5 episodes failed to run" in shown["headline"]
    assert "crashed (Segmentation fault" in shown["headline"]
    assert "Finish it" in shown["heading"]


def test_a_checkpoint_deleted_before_its_run_ends_is_told(user, tmp_path):
    file = toy_file(tmp_path / "half.toy", 0.5)
    run = start(user.workspace, load([file]), Request(episodes=5))
    user.workspace.library.delete(run.checkpoint)
    assert "deleted from the library. The run still plays" in user.see(results, id=run.id)["headline"]
    user.play()
    shown = user.see(results, id=run.id)
    assert "to play more, add it again" in shown["headline"]
    assert "Add episodes" not in shown["further"]

    user.workspace.library.keep(load([file]))
    shown = user.see(results, id=run.id)
    assert "deleted" not in shown["headline"]
    assert "Add episodes" in shown["further"]


def test_a_commands_run_shows_and_can_be_cancelled_after_it_was_killed(user, tmp_path):
    file = toy_file(tmp_path / "half.toy", 0.5)
    stall = ("--env-arg", f"wait_for={tmp_path / 'go'}", "--env-arg", "at=3")
    with start_command("eval", file, "--plugin", TOYS, "--episodes", 6, "--workers", 1, *stall) as command:
        try:
            wait_until((tmp_path / "go.stalled").exists)
            assert "half.toy" in user.see(checkpoints)["list"]
            assert "3 of 6 episodes" in user.see(results)["progress"]
        finally:
            command.kill()
    assert "Interrupted" in user.see(results)["progress"]
    (run,) = user.workspace.store.runs.all()
    user.do(results, "cancel", id=run.id)
    assert "was cancelled after 3 of 6" in user.see(results)["headline"]
