import pickle

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from tests import door, driving


@pytest.mark.parametrize(
    ("quantity", "limit"), [("mean", 2e9), pytest.param("variance", 4e9, marks=pytest.mark.slow)]
)
def test_all_of_door_within_its_memory(fixtures, door_cache, quantity, limit):
    result = door.solve(fixtures, door_cache, quantity)
    assert result["error"] < 1e-6
    assert result["bytes"] < limit
    assert not result["torch"]


def test_all_of_pen(fixtures, cache):
    checkpoint, reference = load([fixtures / "gp/pen"]), np.load(fixtures / "gp/pen/reference.npz")
    assert (checkpoint.card.env.id, checkpoint.card.env.guessed) == ("pen-binary-v0", True)
    policy = driving.build(checkpoint, driving.env_spec(checkpoint), cache)
    np.testing.assert_allclose(policy.mean(reference["observations"]), reference["mean"], atol=1e-6)


@pytest.mark.parametrize(("task", "file"), [("door", "door-v0_demos.pickle"), ("pen", "pen2_sparse.npy")])
def test_the_first_trajectory_against_gpytorch(fixtures, tmp_path, task, file):
    folder = fixtures / "gp" / task
    (tmp_path / "first.pkl").write_bytes(pickle.dumps([np.load(folder / file, allow_pickle=True)[0]]))
    checkpoint, reference = (
        load([*folder.glob("*.pt"), tmp_path / "first.pkl"]),
        np.load(folder / "reference.npz"),
    )
    policy = driving.build(checkpoint, driving.env_spec(checkpoint), tmp_path)
    for quantity in ("mean", "variance"):
        found = getattr(policy, quantity)(reference["observations"])
        np.testing.assert_allclose(found, reference[f"first_trajectory_{quantity}"], atol=1e-5)


def test_the_door_opens_about_half_the_time(fixtures, door_cache):
    checkpoint = load([fixtures / "gp" / "door"])
    assert checkpoint.card.env.id == "door-binary-v0"
    played = driving.episodes(checkpoint, driving.env_spec(checkpoint), door_cache, 16)
    # At the true rate of 58%, a count outside these has a probability under 1%.
    assert 4 <= sum(episode.flags[-1] for episode in played) <= 14
