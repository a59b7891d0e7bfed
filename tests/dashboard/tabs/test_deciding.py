from rollscope_dashboard.tabs import compare, evaluate, results
from tests.dashboard.using import User, figure
from tests.working import played, toy_file

pytest_plugins = ["tests.working"]


def test_an_undecided_pair_is_played_until_decided(inline, tmp_path):
    user, paths = User(inline), (toy_file(tmp_path / "good.toy", 0.3), "baseline:random")
    ids = ",".join(played(inline, path, episodes=2).run.id for path in paths)
    before = user.see(compare, ids=ids)["verdict"]
    assert "Play until decided" in before and "the one planned test" in before
    assert "from 10" in user.do(compare, "decide", id=ids, episodes=3)["problems"][0]
    user.do(compare, "decide", id=ids, episodes=500)
    after = user.see(compare, ids=ids)["verdict"]
    assert "good.toy is better" in after and "of at most 500 episodes" in after
    assert "allows for the earlier look" in after and "Play until decided" not in after


def test_an_undecided_gate_is_played_until_decided(inline):
    user, id = User(inline), played(inline, episodes=5).run.id
    assert "deciding" not in user.see(results, id=id)
    user.do(results, "gate", id=id, min_return=2.5)
    assert "Play until decided" in user.see(results, id=id)["deciding"]
    user.do(results, "decide", id=id, episodes=1000)
    shown = user.see(results, id=id)
    assert "Decided after" in shown["deciding"] and "Play until" not in shown["deciding"]
    assert "<b>Pass.</b> The lower 95% bound" in shown["headline"]


def test_equal_returns_get_no_interval_of_zero_width(inline):
    runs = [played(inline, episodes=10, seed=seed, env_args={"steps": 2}).run.id for seed in (0, 10)]
    assert "up to 31% of episodes could still differ" in User(inline).see(results, id=runs[0])["headline"]
    chart = figure(User(inline).see(compare, ids=",".join(runs))["chart"], "Returns")
    assert [trace["error_x"]["array"] for trace in chart["data"] if "error_x" in trace] == [[None]] * 2


def test_two_checkpoints_start_until_decided(inline, tmp_path):
    user = User(inline)
    picked = [
        played(inline, toy_file(tmp_path / f"{name}.toy", action), episodes=1, seed=9000).run.checkpoint
        for name, action in (("good", 1), ("poor", 0))
    ]
    place = {"pick": ",".join(picked), "until": "decided"}
    assert "until decided, at most 1,000 episodes" in user.see(evaluate, **place)["preview"]
    reply = evaluate.TAB.respond(user.site, None, {"action": "start", "place": place})
    user.play()
    verdict = user.see(compare, ids=reply["go"].partition("ids=")[2])["verdict"]
    assert "good.toy is better than poor.toy" in verdict and "allows for stopping" in verdict
