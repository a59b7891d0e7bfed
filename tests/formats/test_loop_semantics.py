"""Where following a script could differ from running it, it does not, or the user is asked."""

import importlib
import pickle
from textwrap import indent

import numpy as np
import pytest
import torch

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.formats.mlp.loops.follower import Follower
from rollscope.jobs.choosing import choose_env
from rollscope.workspace import Request
from tests.formats.loop_scripts import (
    IMPORTS,
    PENDULUM,
    assert_plays_as_its_script,
    followed,
    loop,
    loops_of,
    network,
    project,
    run_script,
)
from tests.working import bits, played, start

pytest_plugins = ["tests.working"]

SQUASHING = network(
    "self.a, self.b = nn.Linear(3, 8), nn.Linear(8, 1)", "return torch.tanh(self.b(F.relu(self.a(x))))"
)
ACT = "action = net(torch.tensor(state).double()).numpy()"
HOLDERS = """
class Holder:
    rows = {}
    def __setitem__(self, key, value):
        self.rows[key] = value * 2
    @property
    def seen(self):
        return self.kept / 3
    @seen.setter
    def seen(self, value):
        self.kept = value + 1
def change(now, before=[np.zeros(3)]):
    try:
        return now - before[0]
    finally:
        before[0] = now
holder = Holder()
"""
CLASSES = """
import functools
class Parent:
    def __init__(self):
        self.__gain = 2
    def __enter__(self):
        self.__gain *= 3
        return self
    def __exit__(self, *_):
        self.__gain //= 3
    def __contains__(self, one):
        return one == self.__gain
    def gain(self):
        return self.__gain
class Child(Parent):
    def __init__(self):
        super().__init__()
        self.__gain = 5
class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
class Missing(KeyError):
    pass
class Halving:
    def __setattr__(self, name, value):
        super().__setattr__(name, value / 2)
@functools.lru_cache
def shared(first=1):
    return [first]
child, halving, shared()[0], shared(2)[0] = Child(), Halving(), 3, 1
with child as entered:
    halving.gain = entered.gain()
try:
    raise Missing("gain")
except ValueError:
    shift = 0.1
except LookupError:
    dotted = Dotted()
    dotted.shift = 0.2
    shift = dotted.shift
except Exception:
    shift = 0.3
"""
SETTING = """
class Agent:
    def __init__(self, **given):
        self.gain = 1
        for name, value in given.items():
            exec("self." + name + " = " + str(value))
agent = Agent(gain=0.3)
"""
OPTIONS = """
parser = argparse.ArgumentParser()
parser.add_argument("--scale", type=float, default=1.0)
parser.add_argument("--flip", action="store_true")
args, more = parser.parse_args(["--scale", "0.5", "--flip"]), 0
vars(args).update(scale=args.scale * 3)
globals().update(more=0.2)
"""


@pytest.mark.parametrize(
    ("act", "before"),
    [
        (f"part = state[1:]\npart[part < 0] = 0.5\nfirst = state[:1]\nstate *= 2\nfirst += 1\n{ACT}", ""),
        (f"rows = [state] * 2\nrows[0] /= 2\nnp.clip(state, -0.4, 0.6, state)\nstate = rows[1]\n{ACT}", ""),
        (f"x = torch.tensor(state)\nlast = x[2]\nlast /= 8\nx.data = x * 2\nstate = x.numpy()\n{ACT}", ""),
        (
            "x, y = torch.tensor(state), torch.tensor(-state)\n"
            "nn.ReLU(True)(x), F.leaky_relu(y, 0.2, inplace=True)\n"
            f"state = (x - y).numpy() / np.linalg.norm(state)\n{ACT}",
            "",
        ),
        (f"a, b, c = state.tolist()\n{ACT} * ((a < 2) + (c < 9)) * (c > 0 and 2 or 0.5) / 4", ""),
        (f"ram = (np.abs(state) * 30).astype(np.uint8)\n{ACT} * (ram[0].item() - ram[1].item()) / 300", ""),
        (f"holder[0] = holder.seen = change(state)\nstate = holder.rows[0] + holder.seen\n{ACT}", HOLDERS),
        (f"{ACT} * (-args.scale if args.flip else 1) + more", OPTIONS),
        (f"{ACT}\nqueue.append(action)\naction = queue.popleft()", "queue = deque([np.zeros(1)] * 2)"),
        (f"{ACT} * halving.gain * shared()[0] / child.gain() / 4 + shift * (2 in child)", CLASSES),
        (f"{ACT} * shared(2)[0] * shared(1)[0]", CLASSES),
        ("action = nn.LeakyReLU(-0.1)(net(torch.tensor(state).double()) - 0.3).numpy()", ""),
        (f"{ACT} * agent.gain", SETTING),
        (f"row = map(abs, state)\nstate = np.array(list(row))\n{ACT}", ""),
        (f"{ACT} * most", "most = 1.5"),
        (f"{ACT}\naction = np.tanh(action)", ""),
        ("x = net(torch.tensor(state).double()).item()\naction = [math.sin(9 * x)]", "import math"),
        ("action = F.softplus(net(torch.tensor(state).double())).log().numpy()", ""),
        ("action = net(torch.tensor(state).softmax(0).double()).numpy()", ""),
    ],
)
def test_what_python_and_the_libraries_do(tmp_path, act, before):
    assert_plays_as_its_script(project(tmp_path, SQUASHING, loop(PENDULUM, act, before)), 40)


@pytest.mark.parametrize(
    "change",
    [
        "random.Random(0).shuffle(gains)",
        "exec(open('more.py').read())",
        "np.array_split(state, 2)[0][0] = 2",
        "later = (one * gains[1] for one in range(3))\ngains[1] = 5\ngains[0] = sum(later)",
        "try:\n    gains[0] = 1 / int(state[0])\nexcept ZeroDivisionError:\n    pass",
        "F.hardtanh(torch.from_numpy(state), -0.1, 0.1, True)",
        "for one in gains:\n    if len(gains) < 3:\n        gains.append(5)\n    state = state * one",
        "@contextlib.contextmanager\ndef raised():\n    gains[0] = 3\n    yield\nwith raised():\n    pass",
    ],
)
def test_a_change_that_is_not_followed_leaves_no_loop(tmp_path, change):
    act = f"gains = [1, 2]\n{change}\n{ACT} ** 3 * gains[0]"
    assert not loops_of(project(tmp_path, SQUASHING, loop(PENDULUM, act, "import contextlib")))


def test_a_generator_that_plays_whole_episodes(tmp_path):
    episode = indent(loop(PENDULUM, f"{ACT} ** 3"), " " * 8)
    rest = f"def rollout():\n    while True:\n{episode}        yield reward\nfor one in rollout():\n    pass"
    assert_plays_as_its_script(project(tmp_path, SQUASHING, rest), 10)
    project(
        tmp_path, SQUASHING, rest.replace("    if terminated", "    yield state\n            if terminated")
    )
    assert not loops_of(tmp_path / "policy.pt")


def test_layers_with_private_names(tmp_path):
    net = SQUASHING.replace("self.a", "self.__a").replace("self.b", "self.__b")
    assert_plays_as_its_script(project(tmp_path, net, loop(PENDULUM, f"{ACT} ** 3")), 10)


@pytest.mark.parametrize("scores", ["scores - torch.tensor([9, 0, 0])", "-scores", "scores[1:]"])
def test_scores_that_are_changed_before_their_argmax(tmp_path, scores):
    net = network("nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)")
    act = f"scores = net(torch.tensor(state).double())\naction = ({scores}).argmax().item()"
    path = project(tmp_path, net, loop("Acrobot-v1", act))
    np.testing.assert_array_equal(followed(path, 20), run_script(tmp_path / "play.py", 20))


@pytest.mark.parametrize(
    "loading",
    [
        "target = copy.deepcopy(net)\nnet.load_state_dict(saved['actor'])\n"
        "target.load_state_dict(saved['old'])",
        "net.load_state_dict(saved['actor'])\nif len(saved) > 2:\n    net.load_state_dict(saved['old'])",
        "old = Net().double()\nold.load_state_dict(saved['old'])\nnet.load_state_dict(old.state_dict())",
    ],
)
def test_the_network_that_acts_has_the_tensors_that_it_was_given(tmp_path, loading):
    before = "import copy\nsaved, net = torch.load('policy.pt'), Net().double()\n"
    path = project(tmp_path, SQUASHING, loop(PENDULUM, f"{ACT} ** 3"), f"{before}{loading}\n")
    actor = torch.load(path)
    torch.save({"actor": actor, "old": {key: -one for key, one in actor.items()}}, path)
    assert_plays_as_its_script(path, 10)


@pytest.mark.parametrize(
    "choice", ["np.argmax(table[cell]) if cell in table else 2", "np.argmax(table.get(cell, [0, 1, 0]))"]
)
def test_a_state_that_a_table_lacks(tmp_path, choice):
    random = np.random.default_rng(0)
    (tmp_path / "q.pkl").write_bytes(
        pickle.dumps({one: random.random(3) for one in np.ndindex(8, 8) if sum(one) % 3})
    )
    act = f"cell = int(state[0] * 3 + 4), int(state[2] / 3 + 4)\naction = [(-2, 0.5, 2)[{choice}]]"
    (tmp_path / "play.py").write_text(
        IMPORTS + loop(PENDULUM, act, "table = pickle.load(open('q.pkl', 'rb'))")
    )
    assert_plays_as_its_script(tmp_path / "q.pkl", 60)


def test_a_script_that_compares_experiments_plays_each_file_in_its_own_way(tmp_path):
    experiment = "net.load_state_dict(torch.load(name))" + loop(PENDULUM, f"{ACT} * scale")
    rest = f"for name, scale in {{}}:\n{indent(experiment, '    ')}"
    path = project(tmp_path, SQUASHING, rest.format([("policy.pt", 0.5)]), "net = Net().double()\n")
    expected = run_script(tmp_path / "play.py", 10)
    project(tmp_path, SQUASHING, rest.format([("a.pt", 1.5), ("policy.pt", 0.5)]), "net = Net().double()\n")
    np.testing.assert_allclose(followed(path, 10), expected, atol=1e-5)
    project(tmp_path, SQUASHING, rest.format("[('a.pt', 1.5), ('policy.pt', 0.5)][:1]"), "net = Net()\n")
    assert [one.key for one in load([path]).card.open_settings()] == ["loop"]


def test_each_snapshot_plays_with_its_own_numbers(tmp_path):
    before = "saved, net = torch.load(PATH), Net().double()\nnet.load_state_dict(saved['actor'])\n"
    act = f"state = (state - np.array(saved['sums']) / saved['count']) * saved['scale']\n{ACT}"
    path = project(tmp_path, SQUASHING, loop(PENDULUM, act), before.replace("PATH", "'policy_step_1.pt'"))
    for count in (1, 2):
        numbers = {"sums": [0.5, -count, 3.0], "count": count, "scale": 1 / count, "date": f"day {count}"}
        torch.save({"actor": torch.load(path), **numbers}, tmp_path / f"policy_step_{count}.pt")
    path.unlink()
    expected = run_script(tmp_path / "play.py", 10)
    np.testing.assert_allclose(followed(tmp_path, 10, checkpoint="1", loop="play.py"), expected, atol=1e-5)


FLIP = f"{ACT}\nif {{}}:\n    action = -action\n"


@pytest.mark.parametrize(
    "rest",
    [
        loop(PENDULUM, FLIP.format("t % 10 == 0")),
        loop(PENDULUM, FLIP.format("reward < -5"), "reward = 0"),
        loop(PENDULUM, FLIP.format("left < 5") + "left -= 1", "left = 40"),
        loop(PENDULUM, FLIP.format("clock[0] > 40") + "clock[0] = min(1 + clock[0], 99)", "clock = [0]"),
        loop(PENDULUM, FLIP.format("t[0] > 40")).replace("range(10_000)", "enumerate(range(200))"),
        loop(PENDULUM, f"x = state if state[0] > 0 else -state\nx *= 2\n{ACT}"),
        loop(PENDULUM, f"state[0] = _.get('speed', 0)\n{ACT}"),
        loop(PENDULUM, f"x = torch.from_numpy(state).float()\nx /= 2\n{ACT}"),
        loop(
            PENDULUM,
            f"{ACT}\ntry:\n    action = action * [1, 2][int(state[2])]\n"
            "except IndexError:\n    action = -action",
        ),
        loop(PENDULUM, f"{ACT}\nfor _ in range(3):\n    if env.step(action)[0][2] > 0:\n        break"),
    ],
)
def test_a_loop_that_is_seen_to_do_more_is_a_question(inline, tmp_path, rest):
    path = project(tmp_path, SQUASHING, rest)
    with pytest.raises(BadInput, match="loop"):
        inline.jobs.plan(load([path]), Request(PENDULUM))
    assert "loop" not in [one.key for one in load([path], {"loop": "none"}).card.open_settings()]


def test_scripts_without_the_file_s_layers_are_not_followed(tmp_path, monkeypatch):
    net = network("self.trunk = nn.Linear(3, 1)", "return self.trunk(x)")
    path = project(tmp_path, net, loop(PENDULUM, f"{ACT} ** 3"))
    (tmp_path / "test.py").write_text(IMPORTS + SQUASHING + loop(PENDULUM, ACT))
    follow, entries = Follower.follow, []
    monkeypatch.setattr(Follower, "follow", lambda self: (entries.append(self.entry.text), follow(self)))
    assert loops_of(path)
    assert entries == [(tmp_path / "play.py").read_text()]


def test_one_draw_that_is_compared_twice_leaves_no_loop(tmp_path):
    act = f"{ACT}\nu = random.random()\naction = [-2 if u < action[0] else 0 if u < 2 * action[0] else 2]"
    assert not loops_of(project(tmp_path, SQUASHING, loop(PENDULUM, act)))


def test_layers_that_are_named_as_cleanrl_s_follow_the_script(tmp_path):
    layers = "nn.Linear(6, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 3)"
    net = network(f"self.network = nn.Sequential({layers})", "return self.network(x)")
    act = "action = net(torch.tensor(state).double()).argmin().item()"
    path = project(tmp_path, net, loop("Acrobot-v1", act))
    assert load([path]).format == "cleanrl"
    np.testing.assert_array_equal(followed(path, 10), run_script(tmp_path / "play.py", 10))


def test_a_stored_checkpoint_keeps_the_loop_that_it_came_with(inline, tmp_path):
    entries, runs = [], []
    for power in (3, 5):
        path = project(tmp_path, SQUASHING, loop(PENDULUM, f"{ACT} ** {power}"))
        entries += inline.library.add_files({"policy.pt": path, "play.py": tmp_path / "play.py"}).entries
        runs.append(played(inline, path, None, episodes=1, horizon=5).run)
    assert runs[0].policy_identity != runs[1].policy_identity
    (tmp_path / "play.py").unlink()
    for entry, run in zip(entries, runs, strict=True):
        again = start(inline, inline.library.checkpoint(entry.id), Request(episodes=1, horizon=5))
        inline.jobs.play(again.id)
        assert bits(inline, again) == bits(inline, run)


def test_a_negative_action_counts_back_where_the_task_looks_it_up(tmp_path):
    net = network("nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)")
    act = "action = net(torch.tensor(state).double()).argmax().item() - 3"
    path = project(tmp_path, net, loop("Acrobot-v1", act))
    np.testing.assert_array_equal(followed(path, 20), run_script(tmp_path / "play.py", 20) + 3)


@pytest.mark.parametrize("best", ["np.where(q == np.max(q))[0]", "np.flatnonzero(q == q.max())"])
def test_a_draw_among_the_best_actions(tmp_path, best):
    net = network("nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3)")
    act = (
        f"q = np.sin(99 * net(torch.tensor(state).double()).numpy())\naction = [np.random.choice({best}) - 1]"
    )
    assert_plays_as_its_script(project(tmp_path, net, loop(PENDULUM, act)), 20)


def test_a_converted_parameter_in_a_training_script_and_a_module_named_core(tmp_path):
    net = network(
        "self.a, self.shift = nn.Linear(3, 1), nn.Parameter(torch.zeros(1)).float()",
        "return self.a(x) ** 3 + self.shift",
    )
    path = project(tmp_path, net, loop(PENDULUM, ACT))
    expected = run_script(tmp_path / "play.py", 10)
    (tmp_path / "core.py").write_text(IMPORTS + net)
    training = loop(PENDULUM, ACT, "import core\nnet = core.Net()")
    (tmp_path / "play.py").write_text(f"{IMPORTS}{training}torch.save(net.state_dict(), 'policy.pt')")
    np.testing.assert_allclose(followed(path, 10), expected, atol=1e-5)


def test_a_pickle_imports_the_module_of_its_classes(tmp_path, monkeypatch):
    (tmp_path / "pickled_nets.py").write_text(IMPORTS + SQUASHING)
    monkeypatch.syspath_prepend(tmp_path)
    torch.manual_seed(0)
    torch.save(importlib.import_module("pickled_nets").Net().double(), tmp_path / "policy.pt")
    loading = "net = torch.load('policy.pt', weights_only=False)"
    (tmp_path / "play.py").write_text(IMPORTS + loop(PENDULUM, f"{ACT} ** 3", loading))
    assert_plays_as_its_script(tmp_path / "policy.pt", 10)


def test_saved_statistics_go_in_front_of_the_loop(tmp_path):
    loading = "mean, var = np.load('obs_mean.npy'), np.load('obs_var.npy')"
    act = f"raw, state = state, (state - mean) / np.sqrt(var + 1e-8)\n{ACT} ** 3"
    path = project(tmp_path, SQUASHING, loop(PENDULUM, act, loading))
    assert "normalises observations" in " ".join(load([path], {"loop": "play.py"}).card.blockers)
    np.save(tmp_path / "obs_mean.npy", [0.5, -0.2, 1.0])
    np.save(tmp_path / "obs_var.npy", [0.3, 0.5, 9.0])
    assert [one.key for one in load([path]).card.open_settings()] == ["loop"]
    expected = run_script(tmp_path / "play.py", 20)
    np.testing.assert_allclose(followed(path, 20, loop="play.py"), expected, atol=1e-5)
    assert not loops_of(project(tmp_path, SQUASHING, loop(PENDULUM, f"{act} * raw[0]", loading)))


@pytest.mark.parametrize(("trained", "expected"), [("g=5", {"g": 5}), ("", {})])
def test_the_arguments_of_a_demonstration_hold_if_training_had_them_too(tmp_path, trained, expected):
    training = loop(f"gym.make('{PENDULUM}', {trained})", f"{ACT} ** 3\nlearn()")
    path = project(tmp_path, SQUASHING, training + loop(f"gym.make('{PENDULUM}', g=5)", f"{ACT} ** 3"))
    assert [one.env_args for one in loops_of(path)] == [expected]


def test_a_demonstration_that_forgets_training_s_tanh(tmp_path):
    net, training = network("nn.Linear(3, 1)"), loop(PENDULUM, f"action = np.tanh({ACT[9:]}) ** 3\n#learn()")
    path = project(tmp_path, net, training)
    expected = run_script(tmp_path / "play.py", 10)
    project(tmp_path, net, training.replace("#", "") + loop(PENDULUM, ACT))
    np.testing.assert_allclose(followed(path, 10), expected, atol=1e-5)


def test_a_demonstration_that_forgets_training_s_scaling_has_a_rival(tmp_path):
    training = loop(PENDULUM, f"state = state / [1, 1, 8]\n{ACT} ** 3\n#learn()")
    path = project(tmp_path, SQUASHING, training)
    expected = run_script(tmp_path / "play.py", 10)
    project(tmp_path, SQUASHING, training.replace("#", "") + loop(PENDULUM, f"{ACT} ** 3"))
    assert [one.is_settled for one in loops_of(path)] == [False, False]
    np.testing.assert_allclose(followed(path, 10, loop="play.py#1"), expected, atol=1e-5)


def test_the_only_loop_that_fits_still_needs_its_trial(inline, tmp_path):
    """Without it, the weights take too few numbers. It loads another file, and so may be another's."""
    net = network("nn.Linear(2, 1)")
    path = project(tmp_path, net, loop(PENDULUM, f"state = state[1:]\n{ACT}"))
    assert inline.trials.answers(load([path]), Request(PENDULUM)) == {}
    with pytest.raises(BadInput, match="A trial played"):
        inline.trials.answers(load([path.rename(tmp_path / "other.pt")]), Request(PENDULUM))


def test_a_task_that_the_script_registers_anew(tmp_path):
    again = "gym.register('Moon-v0', 'gym.envs.classic_control:PendulumEnv', kwargs={'g': 1.6})\n"
    (played,) = loops_of(project(tmp_path, SQUASHING, again + loop("Moon-v0", f"{ACT} ** 3")))
    assert (played.env, played.env_args) == (PENDULUM, {"g": 1.6})
    own = again.replace("gym.envs.classic_control", "mine")
    assert not loops_of(project(tmp_path, SQUASHING, own + loop("Moon-v0", f"{ACT} ** 3")))


@pytest.mark.parametrize("limit", [100, 400])
def test_a_script_s_time_limit_counts_each_repeat_of_an_action(tmp_path, limit):
    act = f"{ACT}\nfor _ in range(3):\n    env.step(action)"
    path = project(tmp_path, SQUASHING, loop(f"gym.make('{PENDULUM}', max_episode_steps={limit})", act))
    assert len(followed(path, 1000)) == limit


def test_another_task_than_the_script_s_is_pointed_out(tmp_path):
    path = project(tmp_path, network("nn.Linear(4, 2)"), loop("CartPole-v1", f"{ACT}[::-1].argmax()"))
    (notice,) = choose_env(load([path]).card, "", "CartPoleNoVel-v1", {}).notices
    assert notice.message == "play.py makes CartPole-v1, and this is CartPoleNoVel-v1."


def test_a_flag_of_the_player_that_also_ends_a_long_episode(tmp_path):
    rest = f"""
env, player = gym.make("{PENDULUM}"), argparse.Namespace(done=True, steps=0)
state, _ = env.reset()
while True:
    last = np.zeros(1) if player.done else action
    {ACT} + last / 2
    state, _, player.done, *_ = env.step(action)
    player.steps += 1
    player.done = player.done or player.steps >= 500
    if player.done:
        break
"""
    assert_plays_as_its_script(project(tmp_path, SQUASHING, rest), 40)


def test_a_constructor_that_plays(tmp_path):
    episode = indent(loop(PENDULUM, f"{ACT} ** 3"), " " * 8)
    rest = f"class Main:\n    def __init__(self):\n        self.go()\n    def go(self):\n{episode}Main()"
    assert_plays_as_its_script(project(tmp_path, SQUASHING, rest), 10)
