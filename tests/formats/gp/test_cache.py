import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.formats.gp import cache, posterior
from tests.formats.gp.gpytorch_models import QUERIES, Independent, Multitask, save, setup_for, shaken, steps


@pytest.fixture
def checkpoint(tmp_path):
    return load([save(tmp_path / "run", shaken(Multitask(steps())), steps())])


def entries(folder):
    return sorted(path for path in (folder / "gp").iterdir() if path.suffix != ".lock")


def solve(checkpoint, folder, **options):
    """The means, and what was reported meanwhile."""
    said = []
    return checkpoint.build(setup_for(folder, report=said.append, **options)).mean(QUERIES), said


def test_a_cached_solve_is_not_repeated_and_has_the_same_bits(checkpoint, tmp_path):
    (fresh, first), (again, second) = solve(checkpoint, tmp_path), solve(checkpoint, tmp_path)
    assert "Solving the Gaussian process on 40 steps" in first[0]
    assert second == []
    assert fresh.tobytes() == again.tobytes()


def test_the_variance_is_computed_only_when_needed(checkpoint, tmp_path):
    solve(checkpoint, tmp_path)
    assert [path.suffix for path in entries(tmp_path)] == [".mean"]
    assert "variance" in solve(checkpoint, tmp_path, stochastic=True)[1][0]
    assert len(entries(tmp_path)) == 2
    assert solve(checkpoint, tmp_path, stochastic=True)[1] == []


def test_entries_go_by_content(checkpoint, tmp_path):
    model, (x, y) = shaken(Multitask(steps())), steps()
    solve(checkpoint, tmp_path)
    assert not solve(load([save(tmp_path / "copy", model, (x, y), "renamed_matern52.pt")]), tmp_path)[1]
    assert solve(checkpoint.answering({"kernel": "rbf"}), tmp_path)[1]
    assert solve(load([save(tmp_path / "other", model, (x, y + 1e-6))]), tmp_path)[1]
    model.likelihood.noise = 0.5
    assert solve(load([save(tmp_path / "noisier", model, (x, y))]), tmp_path)[1]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-40], lambda data: bytes([data[0] ^ 1]) + data[1:]]
)
def test_a_damaged_entry_is_solved_again(checkpoint, tmp_path, damage):
    fresh, _ = solve(checkpoint, tmp_path)
    (entry,) = entries(tmp_path)
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert solve(checkpoint, tmp_path)[0].tobytes() == fresh.tobytes()
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_costs_only_time(checkpoint, tmp_path):
    (tmp_path / "file").touch()
    means, said = solve(checkpoint, tmp_path / "file")
    assert means.tobytes() == solve(checkpoint, tmp_path)[0].tobytes()
    assert "could not be cached" in said[-1]


def test_clearing_the_cache_does_not_disturb_a_run(tmp_path):
    checkpoint = load([save(tmp_path / "run", shaken(Independent(steps())), steps())])
    policy = checkpoint.build(setup_for(tmp_path / "cache"))
    before = policy.variance(QUERIES)
    shutil.rmtree(tmp_path / "cache")
    np.testing.assert_array_equal(policy.variance(QUERIES), before)


def test_of_two_workers_one_solves_and_the_other_says_that_it_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_WAIT_S", 0.01)
    waiting, solves = threading.Event(), []

    def compute():
        solves.append(waiting.wait(20))
        return np.arange(3.0)

    setup = setup_for(tmp_path, report=lambda message: waiting.set())
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: cache.cached(setup, "entry", compute)().tolist(), range(2)))
    assert solves == [True]
    assert results == [[0, 1, 2]] * 2


def test_a_long_eigendecomposition_keeps_reporting(checkpoint, tmp_path, monkeypatch):
    solve(checkpoint, tmp_path)
    eigh = np.linalg.eigh
    monkeypatch.setattr(posterior, "_REPORT_EVERY_S", 0.01)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (time.sleep(0.3), eigh(matrix))[1])
    assert len(solve(checkpoint, tmp_path, stochastic=True)[1]) > 2


def test_demonstrations_beyond_the_memory_are_refused(tmp_path):
    # Their factor would take 3.6 TiB.
    zeros = np.zeros((1_000_000, 4), np.int8)
    checkpoint = load([save(tmp_path / "run", Multitask(steps()), (zeros, zeros[:, :3]))])
    with pytest.raises(BadInput, match=r"1,000,000 steps of demos\.npz needs .* GiB of memory.* fewer"):
        solve(checkpoint, tmp_path)


def test_a_variance_beyond_the_memory_leaves_deterministic_runs(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(posterior, "free_memory", lambda: 8 * 2 * 40**2)
    solve(checkpoint, tmp_path)
    with pytest.raises(BadInput, match="Deterministic actions need far less"):
        solve(checkpoint, tmp_path, stochastic=True)
