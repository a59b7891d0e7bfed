"""Playing until decided, and which test a look gets. On Counter, action a returns 3 (1 + a) on average."""

from dataclasses import replace

import pytest

from rollscope.analysis.comparison import compare
from rollscope.analysis.gates import checks
from rollscope.analysis.json_output import comparison_document, overview_document
from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput, RunFailed
from rollscope.jobs.admission import Admission
from rollscope.workspace import Gate, Order, Request, Workspace, export, import_runs, sweep_folder
from tests.working import bits, played, start, toy_file, wait_until

pytest_plugins = ["tests.working"]
UNTIL = Request("Counter", episodes=1000, until="decided")


@pytest.fixture
def slightly_better(tmp_path):
    """Than the random baseline."""
    return toy_file(tmp_path / "better.toy", 0.07)


def start_pair(workspace, first, request=UNTIL, second="baseline:random"):
    return workspace.submit([Order(load([path]), request) for path in (first, second)]).runs


def pair_of(workspace, *runs):
    compared = compare([workspace.results.get(getattr(one, "run", one).id) for one in runs])
    return comparison_document(compared)["pairs"][0]


def play_all(workspace):
    for run in workspace.results.active():
        workspace.play(run.id)


def test_a_pair_stops_at_the_same_episode_with_any_number_of_workers(workspace, slightly_better, tmp_path):
    with Workspace(tmp_path / "alone", inline=True) as alone:
        found = []
        for one in (workspace, alone):
            runs = start_pair(one, slightly_better)
            one.play(runs[0].id)
            pair = pair_of(one, *runs)
            assert (pair["better"], pair["look"]) == (runs[0].id, "budget")
            found.append((pair["stopped"], pair["return_difference_ci"], [bits(one, run) for run in runs]))
    stopped, _, episodes = found[0]
    assert found[0] == found[1] and stopped["decided"] and stopped["episodes"] % 25 == 0
    assert 25 < stopped["episodes"] == len(episodes[0]) == len(episodes[1]) < 1000


def test_what_a_second_worker_played_ahead_is_dropped(workspace):
    run = start(workspace, load(["baseline:zero"]), replace(UNTIL, gate=Gate(min_return=1)))
    workspace.play(run.id)
    found = overview_document(workspace.results.get(run.id))
    assert found["stopped"] == {"decided": True, "episodes": 25} and len(bits(workspace, run)) == 25
    assert (found["status"], found["warnings"], found["episodes_requested"]) == ("done", [], 1000)
    assert found["gates"][0]["passed"] and found["gates"][0]["value"] == found["summary"]["return_ci"][0]
    assert "--until decided --episodes 1000" in found["command"]


@pytest.mark.parametrize(
    ("gate", "stopped", "passed"),
    [
        (Gate(min_return=5), {"decided": True, "episodes": 25}, [False]),
        (Gate(min_return=2.95), {"decided": False, "episodes": 60}, [False]),
        (Gate(min_return=2.95, min_success=0.99), {"decided": True, "episodes": 25}, [False, False]),
        (Gate(min_return=2.95, min_success=0.2), {"decided": False, "episodes": 60}, [False, True]),
    ],
)
def test_a_gate_passes_only_if_that_is_certain(inline, gate, stopped, passed):
    run = start(inline, load(["baseline:zero"]), replace(UNTIL, episodes=60, gate=gate, success="return:2"))
    inline.play(run.id)
    result = inline.results.get(run.id)
    assert overview_document(result)["stopped"] == stopped
    assert [check.passed for check in checks(result)] == passed


def test_a_cancelled_pair_goes_on_to_the_same_end(inline, slightly_better, tmp_path):
    with Workspace(tmp_path / "other", inline=True) as other:
        whole = start_pair(other, slightly_better)
        play_all(other)
        expected = pair_of(other, *whole)
    runs = start_pair(inline, slightly_better)
    inline.play(runs[0].id, lambda stored, *rest: stored >= 30 and inline.cancel([runs[1].id]))
    assert [inline.results.run(run.id).status for run in runs] == ["cancelled"] * 2
    assert pair_of(inline, *runs)["look"] == "anytime"
    inline.extend([runs[0].id])
    play_all(inline)
    found = pair_of(inline, *runs)
    assert [found[key] for key in ("stopped", "look", "return_difference_ci")] == [
        expected[key] for key in ("stopped", "look", "return_difference_ci")
    ]


def test_a_run_whose_rival_was_deleted_ends_where_it_stands(inline, slightly_better):
    first, second = start_pair(inline, slightly_better)
    inline.play(
        first.id,
        lambda stored, *rest: (
            stored >= 30 and inline.results.has(second.id) and inline.results.delete(second.id)
        ),
    )
    assert inline.results.run(first.id).status == "cancelled"
    inline.extend([first.id])
    play_all(inline)
    result = inline.results.get(first.id)
    assert result.complete and result.summary.played == 50


def test_stored_runs_play_on_under_the_stricter_test_and_lose_nothing(inline, tmp_path):
    short = played(inline, toy_file(tmp_path / "a.toy", 0.15), episodes=5)
    long = played(inline, "baseline:random", episodes=900)
    assert pair_of(inline, short, long)["better"] is None
    inline.stopping.decide([short.run.id, long.run.id], 800)
    play_all(inline)
    pair = pair_of(inline, short, long)
    assert (pair["better"], pair["look"], pair["confidence"]) == (short.run.id, "budget", 0.995)
    assert pair["stopped"]["episodes"] < 800 and inline.results.get(long.run.id).summary.played == 900
    assert inline.stopping.decide([short.run.id, long.run.id], 5000) == []


def test_only_the_first_length_on_some_seeds_gets_the_planned_test(inline, slightly_better):
    a, b = (played(inline, path, episodes=20) for path in (slightly_better, "baseline:random"))
    assert (pair_of(inline, a, b)["look"], pair_of(inline, a, b)["confidence"]) == ("planned", 0.96)
    assert pair_of(inline, played(inline, slightly_better, episodes=20), b)["look"] == "planned"
    longer = [played(inline, path, episodes=30) for path in (slightly_better, "baseline:random")]
    assert pair_of(inline, *longer)["look"] == "anytime"
    # Nobody can have seen how it does against a policy that had not played yet.
    assert pair_of(inline, longer[0], played(inline, "baseline:zero", episodes=30))["look"] == "planned"
    again = start_pair(inline, slightly_better, replace(UNTIL, episodes=25))
    inline.extend([a.run.id], 40)
    play_all(inline)
    assert pair_of(inline, a, b)["look"] == "anytime"
    inline.stopping.decide([a.run.id, b.run.id], 45)
    play_all(inline)
    assert pair_of(inline, a, b)["look"] == pair_of(inline, *again)["look"] == "anytime"


def test_a_gate_is_stricter_once_episodes_were_added(inline, tmp_path):
    gate = Gate(min_return=2.65, lower_bound=True)
    planned = played(inline, episodes=100, gate=gate)
    grown = played(inline, episodes=50, seed=100, gate=gate)
    inline.extend([grown.run.id], 100)
    play_all(inline)
    grown = inline.results.get(grown.run.id)
    assert planned.returns.tolist() == grown.returns.tolist()
    assert checks(planned)[0].passed and not checks(grown)[0].passed
    export([(inline, grown.run)], tmp_path / "run.zip")
    with Workspace(tmp_path / "other", inline=True) as other:
        (arrived,) = import_runs(other, tmp_path / "run.zip").runs
        assert checks(other.results.get(arrived.id)) == checks(grown)


def test_a_sweep_drops_what_cannot_be_the_best(inline, tmp_path):
    for step, action in enumerate((-0.5, 0.5, 0.0, 0.5), 1):
        toy_file(tmp_path / "training" / f"policy_{step}.toy", action)
    request = replace(UNTIL, episodes=None)
    batch, _ = sweep_folder(inline, str(tmp_path / "training"), request, {}, None)
    play_all(inline)
    inline.play(inline.confirm_best(batch).id)
    sweep = inline.results.sweep(batch)
    assert [one.dropped for one in sweep.points] == [True, False, True, False]
    assert [one.summary.played < 25 for one in sweep.points] == [True, False, True, False]
    assert sweep.best is sweep.points[3] and sweep.confirmation.run.spec.seeds == range(100, 200)
    assert "2 checkpoints stopped early" in sweep.verdict


def test_an_episode_that_fails_to_run_ends_the_play(inline):
    request = replace(UNTIL, env_args={"fault": "raise", "at": 30}, gate=Gate(min_return=3))
    run = start(inline, load(["baseline:zero"]), request)
    inline.play(run.id)
    assert overview_document(inline.results.get(run.id))["stopped"] == {"decided": False, "episodes": 50}


def test_a_server_plays_a_pair_within_its_limits(toys, slightly_better):
    class Small(Admission):
        def most_episodes(self, horizon):
            return 50

        def check_run(self, spec):
            if spec.episodes > 50:
                raise BadInput("Too many.")

    with Workspace(inline=True, admission=lambda workspace: Small()) as server:
        runs = start_pair(server, "baseline:zero", replace(UNTIL, episodes=None))
        with pytest.raises(RunFailed, match="limit of 0 s"):
            server.play(runs[0].id, seconds=0)
        assert not server.results.any_active()
        server.start_queue()
        server.extend([runs[0].id])
        wait_until(lambda: not server.results.any_active())
        assert pair_of(server, *runs)["stopped"] == {"decided": False, "episodes": 50}
        with pytest.raises(BadInput, match="Too many"):
            server.stopping.decide([run.id for run in runs], 51)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "needs a question"),
        ({"until": "soon"}, "Give decided"),
        ({"episodes": 9, "gate": Gate(1)}, "from 10"),
        ({"gate": Gate(1, last=5)}, "only the last 5"),
        ({"episodes": None, "seeds": [1, 2], "gate": Gate(1)}, "no sample"),
    ],
)
def test_what_cannot_be_decided_is_refused(inline, changes, reason):
    with pytest.raises(BadInput, match=reason):
        start(inline, load(["baseline:zero"]), replace(UNTIL, **changes))
    assert not inline.results.all()


def test_a_pair_is_still_decided_in_another_data_folder(inline, tmp_path):
    runs = start_pair(inline, toy_file(tmp_path / "good.toy", 0.5))
    play_all(inline)
    export([(inline, inline.results.run(run.id)) for run in runs], tmp_path / "runs.zip")
    with Workspace(tmp_path / "other", inline=True) as other:
        arrived = import_runs(other, tmp_path / "runs.zip").runs
        assert [run.status for run in arrived] == ["done"] * 2
        assert pair_of(other, *arrived) == pair_of(inline, *runs)
