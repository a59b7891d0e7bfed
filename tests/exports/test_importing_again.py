"""A zip of runs that the data folder has already."""

import zipfile
from dataclasses import replace

import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.jobs.planning import Request
from rollscope.rollout.episode import Episode
from rollscope.store.database import new_id
from rollscope.store.runs import Gate
from rollscope.workspace.exporting import export
from rollscope.workspace.importing import import_runs
from rollscope.workspace.sweeps import start_sweep
from rollscope.workspace.workspace import Workspace
from tests.dashboard.using import User
from tests.exports.test_archive import contents
from tests.working import bits, played, toy_file

pytest_plugins = ["tests.working"]


@pytest.fixture
def other(toys, tmp_path):
    with Workspace(tmp_path / "other", inline=True) as opened:
        yield opened


@pytest.fixture
def zipped(tmp_path):
    def of(workspace):
        path = tmp_path / f"{new_id()}.zip"
        export([(workspace, run) for run in workspace.store.runs.all()], path)
        return path

    return of


@pytest.fixture
def run(inline, other, zipped, tmp_path):
    """In both folders."""
    run = played(inline, toy_file(tmp_path / "a.toy", 0.5), episodes=5, env_args={"flag": "success"}).run
    inline.results.annotate(run.id, "first try")
    assert import_runs(other, zipped(inline)).message == "Imported 1 run."
    return run


@pytest.fixture
def sweep(inline, other, zipped, tmp_path):
    found = [load([toy_file(tmp_path / f"policy_{step}000.toy", step / 4)]) for step in (1, 2)]
    batch = start_sweep(inline, found, Request(episodes=3, env_args={"flag": "success"}))
    User(inline).play()
    inline.jobs.play(inline.confirm_best(batch).id)
    import_runs(other, zipped(inline))
    return batch


def extend(workspace, id, episodes):
    workspace.jobs.extend(id, episodes)
    workspace.jobs.play(id)


def test_the_same_zip_changes_nothing_and_says_so(inline, other, zipped, run):
    before = other.store.runs.all()
    assert import_runs(other, zipped(inline)).message.startswith("1 run was already here")
    assert other.store.runs.all() == before


def test_a_correction_arrives_and_an_earlier_zip_does_not_undo_it(inline, other, zipped, run):
    earlier = zipped(inline)
    inline.results.rejudge([run.id], "return:4")
    inline.results.set_gate(run.id, Gate(min_success=0.5))
    inline.store.runs.edit(run.id, notes="second try", name="better", method="ours")
    message = import_runs(other, zipped(inline)).message
    assert "Imported" not in message and "success rule changed from unset to return:4" in message
    for _ in range(2):
        (copy,) = other.store.runs.all()
        assert (copy.name, copy.method, copy.notes) == ("better", "ours", "second try")
        assert copy.gate == Gate(min_success=0.5) and other.results.get(copy).summary.successes == 3
        assert "already here" in import_runs(other, earlier).message


def test_an_edit_back_to_an_earlier_value_is_not_undone(inline, zipped, run):
    inline.results.set_gate(run.id, Gate(1))
    earlier = zipped(inline)
    inline.results.set_gate(run.id, None)
    inline.results.annotate(run.id, "")
    import_runs(inline, earlier)
    assert (inline.results.run(run.id).gate, inline.results.run(run.id).notes) == (None, "")


def test_zips_without_the_times_of_their_edits_count_by_their_dates(inline, other, zipped, run):
    def as_released(rule, day):
        inline.results.rejudge([run.id], rule)
        members = contents(path := zipped(inline))
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                archive.writestr(
                    zipfile.ZipInfo(name, (2026, 1, day, 0, 0, 0)), data.replace(b'"edited"', b'"x"')
                )
        return path

    older, newer = as_released("any", 1), as_released("return:4", 2)
    for path in (older, newer, older):
        import_runs(other, path)
    assert other.results.run(run.id).success == "return:4"


def test_a_batchs_notes_are_corrected_too(inline, other, zipped, sweep):
    for notes in ("lr was 3e-4", "lr was 1e-3"):
        inline.results.annotate(sweep, notes)
        import_runs(other, zipped(inline))
        assert other.results.batch(sweep).notes == notes


def test_a_confirmation_may_come_before_its_sweep(inline, zipped, sweep, tmp_path):
    export([(inline, inline.results.runs(sweep)[-1])], tmp_path / "alone.zip")
    with Workspace(tmp_path / "third", inline=True) as third:
        assert not third.results.get(import_runs(third, tmp_path / "alone.zip").runs[0]).warnings
        import_runs(third, zipped(inline))
        assert third.results.sweep(sweep).verdict == inline.results.sweep(sweep).verdict


def test_what_was_edited_here_is_kept(inline, other, zipped, run):
    other.results.rejudge([run.id], "any")
    other.results.annotate(run.id, "mine")
    inline.results.annotate(run.id, "theirs")
    for _ in range(2):
        import_runs(other, zipped(inline))
        (copy,) = other.store.runs.all()
        assert (copy.success, copy.notes) == ("any", "mine\n\ntheirs")


def test_a_colleagues_earlier_notes_are_kept_and_the_two_sides_then_agree(inline, other, zipped, run):
    other.results.annotate(run.id, "theirs")
    inline.results.annotate(run.id, "mine")
    for receiver, sender in ((inline, other), (other, inline), (inline, other)):
        import_runs(receiver, zipped(sender))
        assert receiver.results.run(run.id).notes == "mine\n\ntheirs"


def test_an_episode_that_was_lost_is_replaced_by_the_one_that_was_played(inline, other, zipped, run):
    other.store.episodes.remove(run.id, [2])
    other.store.episodes.add(run.id, [Episode(2, error="The worker crashed.", lost=True)])
    broken = zipped(other)
    assert "1 episode added" in import_runs(other, zipped(inline)).message
    import_runs(other, broken)
    assert bits(other, run) == bits(inline, run) and len(other.store.runs.all()) == 1


def test_other_episodes_under_the_same_run_are_kept_apart(inline, other, zipped, sweep):
    run = inline.store.runs.of_batch(sweep)[0]
    episode, before = inline.store.episodes.get(run.id, 0), bits(other, run)
    inline.store.episodes.remove(run.id, [0])
    inline.store.episodes.add(run.id, [replace(episode, rewards=episode.rewards + 9)])
    imported = import_runs(other, zipped(inline))
    assert "both are kept" in imported.message
    assert bits(other, run) == before and bits(other, imported.runs[0]) == bits(inline, run)
    assert import_runs(other, zipped(inline)).new == 0
    assert len(other.store.runs.of_batch(sweep)) == 3


def test_a_checkpoint_with_more_episodes_counts_once(inline, other, zipped, sweep):
    earlier, first = zipped(inline), inline.store.runs.of_batch(sweep)[0]
    extend(inline, first.id, 7)
    assert "4 episodes added" in import_runs(other, zipped(inline)).message
    import_runs(other, earlier)
    assert [point.summary.played for point in other.results.sweep(sweep).points] == [7, 3]
    assert other.results.sweep(sweep).verdict == inline.results.sweep(sweep).verdict
    assert len(other.store.runs.all()) == 3 and other.results.get(first.id).complete


def test_a_sweep_that_already_holds_a_run_twice_counts_it_once(other, sweep):
    first = other.store.runs.of_batch(sweep)[0]
    other.store.runs.add(twin := replace(first, id=new_id(), status="cancelled"))
    extend(other, twin.id, 7)
    assert [point.summary.played for point in other.results.sweep(sweep).points] == [7, 3]


def test_a_sweep_keeps_one_rule(inline, other, sweep, tmp_path):
    first = inline.store.runs.of_batch(sweep)[0]
    inline.results.rejudge([first.id], "any")
    export([(inline, inline.store.runs.get(first.id))], tmp_path / "one.zip")
    import_runs(other, tmp_path / "one.zip")
    assert [run.success for run in other.store.runs.all()] == ["any"] * 3


def test_a_run_under_way_is_not_written_into(inline, other, zipped, run):
    extend(inline, run.id, 7)
    other.jobs.extend(run.id, 6)
    with pytest.raises(BadInput, match="still running"):
        import_runs(other, zipped(inline))
    assert len(bits(other, run)) == 5
