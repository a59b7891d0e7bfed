import rollscope
from rollscope import api
from tests.working import toy_file

pytest_plugins = ["tests.working"]
UNTIL = ("--until", "decided")


def test_a_gate_sets_the_exit_status(command):
    def gate(least, seed, *words):
        return command(
            "eval", "baseline:zero", "--env", "Counter", "--seed", seed, "--min-return", least, *words
        )

    passed = gate(1, 0, *UNTIL, "--json")
    assert (passed.status, passed.json["stopped"]) == (0, {"decided": True, "episodes": 25})
    undecided = gate(2.95, 2000, *UNTIL, "--episodes", 50)
    assert undecided.status == 1 and "Not decided after 50 of at most 50 episodes" in undecided.out
    assert gate(2.95, 3000, "--episodes", 5, "--json").json["stopped"] is None


def test_two_checkpoints_or_two_runs_play_until_one_is_better(command, tmp_path):
    toy = toy_file(tmp_path / "good.toy", 0.3)
    fresh = command("eval", toy, "baseline:random", *UNTIL, "--seed", 5000, "--json").json
    assert fresh["verdict"].startswith("good.toy is better") and fresh["pairs"][0]["look"] == "budget"

    ids = [
        command("eval", path, "--env", "Counter", "--episodes", 2, "--json").json["run"]
        for path in (toy, "baseline:random")
    ]
    assert "--until decided" in command("compare", *ids).out
    (pair,) = command("compare", *ids, *UNTIL, "--episodes", 500, "--json").json["pairs"]
    assert pair["better"] == ids[0] and pair["stopped"]["decided"] and pair["stopped"]["episodes"] < 500
    assert (
        f"Decided after {pair['stopped']['episodes']} of at most 500" in command("compare", *ids, *UNTIL).out
    )

    for words, reason in (
        (("compare", *ids, "--episodes", 50), "Give --until decided"),
        (("compare", *ids, fresh["pairs"][0]["a"], *UNTIL), "Only two"),
        (("eval", toy, *UNTIL), "needs a question"),
        (("sweep", tmp_path, "--watch", *UNTIL), "Leave out --until"),
    ):
        refused = command(*words)
        assert refused.status == 2 and reason in refused.err


def test_equal_returns_say_what_share_could_differ(command):
    steady = ("eval", "baseline:zero", "--env", "Counter", "--env-arg", "steps=2", "--episodes", 10)
    summary = command(*steady, "--json").json["summary"]
    assert summary["return_ci"] is None and round(summary["could_differ"], 3) == 0.308  # 1 − 0.025^(1/10)
    gated = command(*steady, "--min-return", 1, "--gate-on", "lower")
    assert gated.status == 1 and "up to 31% of episodes could still differ" in gated.out


def test_functions_of_a_script_play_until_decided(toys):
    try:
        good = rollscope.evaluate(lambda seen: [0.5], "Counter", episodes=2)
        poor = rollscope.evaluate(lambda seen: [0.0], "Counter", episodes=2)
        (pair,) = rollscope.compare(good, poor, until="decided", episodes=100).pairs
        gated = rollscope.evaluate(lambda seen: [1.0], "Counter", seed=500, min_return=3, until="decided")
    finally:
        api._workspaces.popitem()[1].close()
    assert pair["better"] == good.id and 10 <= pair["stopped"]["episodes"] < 100
    assert gated.gates[0]["passed"] and gated.stopped == {"decided": True, "episodes": len(gated.returns)}
