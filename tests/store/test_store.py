from typing import get_args

import numpy as np
import pytest

from rollscope.errors import BadInput, RunFailed
from rollscope.rollout.episode import Episode
from rollscope.store.folder import Store
from rollscope.store.runs import Status
from tests.working import played

pytest_plugins = ["tests.working"]


def test_a_run_that_fails_at_once_changes_the_revision(inline):
    runs = inline.store.runs
    run, revisions = played(inline, episodes=1).run, set()
    for status in get_args(Status):
        runs.update(run.id, status=status)
        revisions.add(runs.revision())
    assert len(revisions) == len(get_args(Status))


def test_a_folder_that_cannot_be_a_store_is_named(tmp_path):
    (tmp_path / "rollscope.sqlite").write_text("not a database, but long enough to be taken for one" * 9)
    with pytest.raises(RunFailed, match="is damaged"):
        Store(tmp_path)
    with pytest.raises(BadInput, match="cannot be the data folder"):
        Store(tmp_path / "rollscope.sqlite")


def test_an_episode_comes_back_as_it_was_stored_and_is_never_replaced(inline):
    run, episodes = played(inline, episodes=1).run, inline.store.episodes
    flags = np.arange(11) % 3 == 1
    stored = Episode(
        9, np.arange(22, dtype=np.int8).reshape(11, 2), np.full(11, 0.1), flags, True, False, "d"
    )
    episodes.add(run.id, [stored])
    episodes.add(run.id, [Episode(9, error="a second try")])
    np.testing.assert_equal(vars(episodes.get(run.id, 9)), vars(stored))
    assert episodes.get(run.id, 9).actions.dtype == np.int8
    outcomes = episodes.outcomes(run.id)
    assert (outcomes.flagged_steps.tolist(), outcomes.final_flags.tolist()) == ([0, 4], [False, True])


def test_a_run_is_found_by_the_start_of_its_id(inline):
    run = played(inline, episodes=1).run
    assert inline.store.runs.get(run.id[:6]) == run
    for guess in ("", run.id[:3], "%%%%%%"):
        with pytest.raises(BadInput, match="no run"):
            inline.store.runs.get(guess)


def test_deleting_a_run_takes_its_episodes_videos_and_batch(inline):
    gone, kept = played(inline, episodes=2).run, played(inline, episodes=3).run
    video = inline.recorder.video(gone, 1).path
    inline.store.delete_run(gone.id)
    assert not video.exists()
    assert [batch.id for batch in inline.store.runs.batches()] == [kept.batch]
    assert [row[0] for row in inline.store.database.rows("SELECT run FROM traces")] == [kept.id] * 3
