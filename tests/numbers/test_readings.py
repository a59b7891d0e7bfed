"""A trial chooses a reading only where its returns, and what people usually write, leave no doubt."""

import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from rollscope.analysis.readings import question_after
from rollscope.checkpoints.card import Card, Setting
from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.files.bundle import Sorting, Stated
from rollscope.jobs.readings import Reading
from rollscope.jobs.trial import run_trial
from rollscope.workers.trying import Tried
from rollscope.workspace import Order, Request, sweep_folder
from tests.formats.loop_scripts import loop, network, project
from tests.numbers.making import MOMENTS, PLAIN, actor, play, save_torch, score, write

pytest_plugins = ["tests.working"]

BEST = {"reading": "best"}


class Planted:
    """Readings of one setting, with known mean returns."""

    def __init__(self, likely, unlikely=(), close=(), alike=(), key="key", stated=None, random=0, solved=100):
        self.key, self.stated = key, stated
        self.means, self.unlikely, self.close, self.alike = (
            {**likely, **dict(unlikely), "random": random},
            unlikely,
            close,
            alike,
        )
        self.trial = run_trial(self, list(map(self.reading, likely)), self, 0, solved, print)

    def reading(self, value):
        settings = [Setting(self.key, value, "you", "", close=self.close)]
        settings += [Setting("source", self.stated.file, "the files", "")] if self.stated else []
        run = SimpleNamespace(
            card=Card("", "", None, None, 0, settings=tuple(settings)),
            spec=SimpleNamespace(env=EnvSpec("Toy")),
            source=SimpleNamespace(sorting=Sorting(stated=self.stated)),
        )
        return Reading({self.key: value}, run)

    def variations(self, reading):
        return list(map(self.reading, self.unlikely))

    def siblings(self, reading):
        return []

    def play(self, readings, seeds):
        names = [one.answers[self.key] if one else "random" for one in readings]
        noises = [
            np.random.default_rng([seeds.start, *name.encode()]).normal(0, 5, len(seeds)) for name in names
        ]
        return [
            Tried((self.means[name] + noise).tolist(), 100 * len(seeds), name)
            for name, noise in zip(names, noises, strict=True)
        ]

    def disagreement(self, reading, other):
        return 0.0 if other.answers[self.key] in self.alike else 0.5


@pytest.mark.parametrize(
    ("planted", "verdict", "first"),
    [
        ({"likely": {"a": 40, "b": 90}}, "clear", "b"),
        ({"likely": {"a": 87, "b": 90}}, "clear", "b"),
        ({"likely": {"a": 90, "b": 90}}, "tied", "a"),
        ({"likely": {"a": 90, "b": 90}, "alike": "b"}, "clear", "a"),
        ({"likely": {"a": 90, "b": 80}, "close": "b"}, "tied", "a"),
        ({"likely": {"a": 90, "b": 60}, "close": "b"}, "tied", "a"),
        ({"likely": {"a": 110, "b": 75}, "close": "b"}, "clear", "a"),
        ({"likely": {"a": 90, "b": 30}, "close": "b"}, "clear", "a"),
        ({"likely": {"a": 80}, "unlikely": {"b": 95}}, "clear", "a"),
        ({"likely": {"a": 80}, "unlikely": {"b": 95}, "close": "b"}, "tied", "a"),
        ({"likely": {"a": 40}, "unlikely": {"b": 95}}, "tied", "a"),
        ({"likely": {"a": 3}, "unlikely": {"b": 95, "c": 50}}, "clear", "b"),
        ({"likely": {"a": 3}, "unlikely": {"b": 95, "c": 88}}, "tied", "b"),
        ({"likely": {"a": 15, "b": 5}}, "weak", "a"),
        ({"likely": {"a": 35, "b": 5}}, "clear", "a"),
        ({"likely": {"a": 35, "b": 5, "c": 5}}, "weak", "a"),
        ({"likely": {"a": 0, "b": -20}}, "unskilled", "a"),
    ],
)
def test_verdicts(planted, verdict, first):
    trial = Planted(**planted).trial
    assert (trial.verdict, trial.contenders[0].answers["key"]) == (verdict, first)


@pytest.mark.parametrize(
    ("planted", "verdict", "first"),
    [
        # A public Acrobot policy got nowhere with its own ReLU, and 48% of the way with tanh.
        ({"likely": {"relu": 0, "tanh": 45}}, "weak", "tanh"),
        ({"likely": {"relu": 0, "tanh": 70}}, "clear", "tanh"),
        ({"likely": {"relu": 0}, "unlikely": {"tanh": 45}}, "tied", "relu"),
        ({"likely": {"relu": -3}, "unlikely": {"tanh": 95}}, "clear", "tanh"),
        (
            {
                "likely": {"relu": -3},
                "unlikely": {"tanh": 95},
                "stated": Stated("a.py", "named", {"activation": "relu"}),
            },
            "tied",
            "relu",
        ),
    ],
)
def test_an_activation_must_win_clearly_and_never_against_the_script(planted, verdict, first):
    trial = Planted(**planted, key="activation").trial
    assert (trial.verdict, trial.contenders[0].answers["activation"]) == (verdict, first)


def test_the_usual_reading_is_shown_when_rarer_ones_tie():
    trial = Planted({"a": 3}, {"b": 95, "c": 88} | dict.fromkeys("defgh", 30)).trial
    said = question_after("q.pt", trial, Card("", "", None, None, 0), "")
    assert "--set key=a\n" in said and "The usual readings fail" in said


@pytest.mark.parametrize(("shift", "verdict"), [(0, "clear"), (-1000, "tied")])
def test_a_close_reading_stays_if_its_gap_is_a_large_share_of_the_result(shift, verdict):
    """As on Pendulum, where a random policy lies far below zero and a good one just below it."""
    means = {"a": 960 + shift, "b": 945 + shift}
    assert Planted(means, close="b", random=shift, solved=950 + shift).trial.verdict == verdict


def balancer(frames=1, skill=1.0):
    """With ReLU it balances CartPole, by the newest frame. With tanh its units are saturated."""
    net = nn.Sequential(nn.Linear(4 * frames, 2), nn.ReLU(), nn.Linear(2, 2)).requires_grad_(False)
    net[0].weight.zero_()
    net[0].weight[:, -4:] = skill * torch.tensor([[-0.1, -0.5, -10, -2], [0.1, 0.5, 10, 2]])
    net[0].bias[:], net[2].weight[:], net[2].bias[:] = 30, torch.eye(2), 0
    return net


def test_the_trial_is_shown_beside_the_record_and_its_winner_is_confirmed(command, tmp_path):
    file = save_torch(tmp_path / "run" / "dqn.pth", balancer().state_dict())
    write(tmp_path / "run" / "monitor.csv", "#{}\nr,l,t\n" + "480,480,1\n500,500,2\n" * 10)
    words = ("eval", file, "--env", "CartPole-v1", "--episodes", 5, "--json")
    asked = command(*words)
    assert asked.status == 2
    assert re.search(r"500 +20  --set activation=relu --set head=argmax\n", asked.err)
    assert re.search(r"490 +20  what training recorded", asked.err)
    confirmed = command(*words, "--set", "reading=best")
    assert "Trying its readings" in asked.err and "Trying its readings" not in confirmed.err
    assert confirmed.json["summary"]["mean_return"] == 500
    (said,) = [one["message"] for one in confirmed.json["warnings"] if one["code"] == "reading-by-trial"]
    assert "activation=relu, head=argmax" in said
    typed = command(*words, *shlex.split(re.search("--set activation=relu.*", asked.err)[0]))
    assert (typed.json["summary"]["mean_return"], typed.json["warnings"]) == (500, [])


def test_a_script_that_was_edited_since_it_saved_the_weights_gives_no_number(command, tmp_path):
    net = balancer()
    net[0].bias[:], net[2].bias[:] = torch.tensor([30.0, 20.0]), torch.tensor([0.0, 10.0])
    weights = {f"fc{key}": value for key, value in net.state_dict().items()}
    file = save_torch(tmp_path / "run" / "dqn.pth", weights)
    script = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        self.fc0, self.fc2 = nn.Linear(4, 2), nn.Linear(2, 2)
    def forward(self, x):
        return self.fc2(self.fc0(x).tanh())
env.step(Net().load("dqn.pth"))
"""
    words = ("eval", file, "--env", "CartPole-v1", "--episodes", 5)
    write(tmp_path / "run" / "train.py", script)
    stopped = command(*words)
    assert stopped.status == 2 and "with activation=relu it scores 500" in stopped.out + stopped.err
    assert "(--ignore-record)" in stopped.out + stopped.err
    assert command(*words, "--ignore-record", "--json").json["summary"]["mean_return"] < 100
    write(tmp_path / "run" / "train.py", script.replace("tanh", "relu"))
    assert command(*words, "--json").json["summary"]["mean_return"] == 500


def test_readings_that_score_alike_but_act_differently_are_not_chosen_between(inline, tmp_path):
    net = balancer()
    net[0].bias[:] = torch.tensor([0.6, 0.0])
    net[2].bias[:] = torch.tensor([0.0, 0.5])
    with pytest.raises(BadInput, match="act differently, but cannot be told apart"):
        play(inline, save_torch(tmp_path / "q.pt", net.state_dict()), answers=BEST)


def test_no_reading_of_an_untrained_network_is_chosen(inline, tmp_path):
    file = save_torch(tmp_path / "q.pt", balancer(skill=0).state_dict())
    with pytest.raises(BadInput, match=r"No reading beats a random policy.*--policy"):
        play(inline, file, answers=BEST)
    assert score(inline, file, answers={"activation": "relu", "head": "argmax"}) < 12


def test_that_question_leads_to_the_script_which_settles_it(inline, tmp_path):
    layers = "nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)"
    act = "action = net(torch.tensor(state).double()).argmax().item()"
    file = project(tmp_path, network(layers), loop("CartPole-v1", act))
    (tmp_path / "alone").mkdir()
    (tmp_path / "alone" / "README.md").touch()
    with pytest.raises(BadInput, match="give its project's folder"):
        play(inline, Path(shutil.copy(file, tmp_path / "alone")), answers=BEST)
    shutil.rmtree(tmp_path / "alone")
    assert "reading" not in play(inline, tmp_path).run.source.answers


def test_a_weak_policy_on_a_slippery_lake_is_told_of_the_other_kind(inline, tmp_path):
    net = nn.Sequential(nn.Linear(16, 3), nn.ReLU(), nn.Linear(3, 4)).requires_grad_(False)
    net[2].bias[3] = 99
    with pytest.raises(BadInput, match=r"No reading beats.*is_slippery=false"):
        play(inline, save_torch(tmp_path / "q.pt", net.state_dict()), "FrozenLake-v1", BEST)


def test_a_stack_of_frames_is_found(inline, tmp_path):
    result = play(inline, save_torch(tmp_path / "CartPole-v1.pt", balancer(3).state_dict()), None, BEST)
    assert result.summary.mean_return == 500
    assert "frames:3" in result.run.source.answers["reading"]


@pytest.mark.parametrize("name", ["model.p", "actor.pth.tar", "ppo.weights", "model-1.5"])
def test_statistics_are_found_beside_a_file_of_any_extension(inline, tmp_path, name):
    write(tmp_path / "data.json", MOMENTS)
    assert score(inline, save_torch(tmp_path / name, actor().state_dict()), answers=PLAIN) == 500


def test_what_the_environment_settles_is_not_asked(inline, tmp_path):
    result = play(
        inline, save_torch(tmp_path / "q.pt", balancer().state_dict()), answers={"activation": "relu"}
    )
    assert (result.summary.mean_return, result.warnings) == (500, ())


def test_a_pickled_class_is_played_only_once_it_is_confirmed(inline, tmp_path):
    file = save_torch(tmp_path / "model.pt", nn.ModuleDict({"body": balancer()}))
    with pytest.raises(BadInput, match="The first reading wins"):
        play(inline, file)
    assert score(inline, file, answers=BEST) == 500


def test_a_network_that_no_reading_fits_is_refused_with_its_spaces(inline, tmp_path):
    with pytest.raises(
        BadInput, match=r"takes observations of 4 numbers, but Acrobot-v1 gives.*CartPole.*--policy"
    ):
        play(inline, save_torch(tmp_path / "q.pt", balancer().state_dict()), "Acrobot-v1", BEST)


def test_the_trial_s_seeds_are_not_the_run_s(inline, tmp_path, monkeypatch):
    played = []
    monkeypatch.setattr(
        "rollscope.jobs.trial_player.try_seeds", lambda context, job: played.extend(job.spec.seeds)
    )
    checkpoint = load([save_torch(tmp_path / "q.pt", balancer().state_dict())], BEST)
    for seed in (0, 2_000_000_000):
        with pytest.raises(BadInput):
            inline.submit([Order(checkpoint, Request("CartPole-v1", seed=seed, episodes=1000))])
        assert played and set(played).isdisjoint(range(seed, seed + 1000))
        played.clear()


def test_one_reading_serves_a_whole_sweep(inline, tmp_path):
    for step, skill in {1000: 0, 2000: 1, 3000: 0}.items():
        save_torch(tmp_path / "run" / f"q_step_{step}.pt", balancer(skill=skill).state_dict())
    batch, _ = sweep_folder(inline, str(tmp_path / "run"), Request("CartPole-v1", episodes=2), BEST, None)
    runs = inline.results.runs(batch)
    assert [run.source.answers["reading"] for run in runs] == ["activation:relu+head:argmax"] * 3


def test_a_diverged_snapshot_is_the_only_one_that_a_sweep_skips(inline, tmp_path):
    for step, skill in {1000: float("nan"), 2000: 1, 3000: 1}.items():
        save_torch(tmp_path / "run" / f"q_step_{step}.pt", balancer(skill=skill).state_dict())
    batch, _ = sweep_folder(inline, str(tmp_path / "run"), Request("CartPole-v1", episodes=2), BEST, None)
    assert sorted(run.step for run in inline.results.runs(batch)) == [2000, 3000]
    assert len(inline.results.batch(batch).skipped) == 1


def test_a_sweep_does_not_lend_a_reading_to_another_network_of_the_same_size(inline, tmp_path):
    other = balancer()
    other[0].bias[:] = -3
    other[0].weight /= 10
    for name, net in {"first": balancer(), "second": other}.items():
        save_torch(tmp_path / "runs" / f"{name}.pt", net.state_dict())
    batch, _ = sweep_folder(inline, str(tmp_path / "runs"), Request("CartPole-v1", episodes=2), BEST, None)
    readings = [run.source.answers["reading"] for run in inline.results.runs(batch)]
    assert readings == ["activation:relu+head:argmax", "activation:tanh+head:argmax"]


def test_a_typed_answer_overrules_the_trial_s(tmp_path):
    answers = {"reading": "activation:relu+head:argmax", "activation": "elu"}
    card = load([save_torch(tmp_path / "q.pt", balancer().state_dict())], answers).card
    assert [(one.value, one.origin) for one in card.settings[:2]] == [("elu", "you"), ("argmax", "a trial")]
    assert "activation" not in card.warnings[0].message
    with pytest.raises(BadInput, match="Use reading=best"):
        _ = load([tmp_path / "q.pt"], {"reading": "good"}).card
