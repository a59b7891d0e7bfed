import gymnasium as gym
import numpy as np
import pytest

from rollscope.errors import BadInput
from rollscope.recording.replay import ReplayMismatch
from rollscope.workspace.exporting import export
from tests.working import EXAMPLES, played

pytest_plugins = ["tests.working"]


def arrays_of(workspace, results, folder):
    export([(workspace, result.run) for result in results], folder / "t.npz")
    with np.load(folder / "t.npz", allow_pickle=False) as arrays:
        return dict(arrays)


def test_transitions_of_a_known_environment(workspace, tmp_path):
    result = played(workspace, episodes=4, env_args={"flag": "success", "fault": "raise", "at": 3})
    arrays = arrays_of(workspace, [result], tmp_path)
    assert arrays["observations"].tolist() == [[0, 0], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]]
    assert arrays["next_observations"].tolist() == [[0, 1], [1, 1], [1, 2], [2, 1], [2, 2], [2, 3]]
    assert arrays["terminals"].tolist() == [1, 0, 0, 0, 0, 1]
    assert arrays["truncations"].tolist() == [0, 0, 1, 0, 0, 0]
    assert arrays["success"].tolist() == [1, 1, 1, 1, 1, 0]
    assert arrays["rewards"].tolist() == [1] * 6 and arrays["actions"].shape == (6, 1)
    assert arrays["episode_seeds"].tolist() == [0, 1, 2] and arrays["episode_lengths"].tolist() == [1, 2, 3]
    assert "1 episode failed" in arrays["warnings"][0]


def test_gymnasium_repeats_them(inline, tmp_path):
    arrays = arrays_of(
        inline, [played(inline, "baseline:random", "CartPole-v1", episodes=1, seed=7)], tmp_path
    )
    env = gym.make("CartPole-v1")
    seen = [env.reset(seed=7)[0], *(env.step(action)[0] for action in arrays["actions"])]
    np.testing.assert_array_equal(arrays["observations"], np.array(seen[:-1]), strict=True)
    np.testing.assert_array_equal(arrays["next_observations"], np.array(seen[1:]), strict=True)
    assert "success" not in arrays


def test_dict_observations_and_several_runs(workspace, tmp_path):
    fetch, other = (
        played(workspace, EXAMPLES / "fetch-reach", None, episodes=2),
        played(workspace, episodes=1),
    )
    arrays = arrays_of(workspace, [fetch, other], tmp_path)
    at, goal = (arrays[f"{fetch.run.id}/next_observations/{key}_goal"] for key in ("achieved", "desired"))
    success = arrays[f"{fetch.run.id}/success"]
    assert at.shape == (100, 3) and 0 < success.sum() < 100
    np.testing.assert_array_equal(np.linalg.norm(at - goal, axis=1) < 0.05, success)
    assert arrays[f"{other.run.id}/rewards"].tolist() == [1]


def test_a_mismatch_names_its_cause_and_keeps_the_old_file(workspace, tmp_path):
    bonus, target = tmp_path / "bonus", tmp_path / "out" / "t.npz"
    bonus.write_text("0")
    run = played(workspace, episodes=2, env_args={"bonus_from": str(bonus)}).run
    export([(workspace, run)], target)
    before = target.read_bytes()
    bonus.write_text("1")
    workspace.store.runs.update(run.id, versions={"numpy": "1.0"})
    with pytest.raises(ReplayMismatch, match=r"reward differs.*numpy 1\.0"):
        export([(workspace, workspace.store.runs.get(run.id))], target)
    assert list(target.parent.iterdir()) == [target] and target.read_bytes() == before


def test_the_size_limit_counts_all_runs(inline, tmp_path):
    pairs = [(inline, played(inline, episodes=5).run) for _ in range(2)]
    one_run = 15 * (2 * 16 + 4 + 8 + 2)
    export(pairs[:1], tmp_path / "t.npz", most_trajectory_bytes=one_run)
    with pytest.raises(BadInput, match="holds at most"):
        export(pairs, tmp_path / "t.npz", most_trajectory_bytes=2 * one_run - 1)
