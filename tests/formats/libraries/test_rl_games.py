import shutil

import numpy as np
import pytest
import yaml

from rollscope.checkpoints.checkpoint import load
from rollscope.curves import find_curves
from rollscope.errors import BadInput
from tests.formats.libraries.recorded import Episode, open_questions, runs_of

pytest_plugins = ["tests.working"]
SAC = {"1.6.1-sac": {"head": "tanh_unscaled", "log_std": "clip"}, "1.6.5-sac": {"log_std": "tanh"}}


def alone(run, folder):
    episode = Episode("rl_games", run)
    return episode, shutil.copy(max(episode.folder.glob("nn/*")), folder / "agent.pth")


@pytest.mark.parametrize("run", runs_of("rl_games"))
def test_a_run_acts_as_in_rl_games(run):
    episode = Episode("rl_games", run)
    checkpoint = load([episode.folder], SAC.get(run))
    assert (checkpoint.format, checkpoint.card.env.id) == ("rl_games", episode.env)
    episode.check(checkpoint)
    if run in SAC:
        episode.check_squashed_noise(checkpoint, 1)
    elif episode.spreads.size:
        episode.check_noise(checkpoint, 1 if "unscaled" in run else episode.does.high)


@pytest.mark.parametrize(
    ("run", "answers"),
    [
        ("1.1.4-continuous", {"activation": "elu", "head": "rescale"}),
        ("1.6.1-discrete", {"activation": "relu"}),
        ("1.6.1-gru", {"activation": "tanh", "head": "rescale"}),
        ("1.6.5-joined", {"activation": "elu", "head": "rescale"}),
        ("1.6.5-sac", {"activation": "relu"}),
    ],
)
def test_without_its_configuration_only_what_is_open_is_asked(tmp_path, run, answers):
    episode, path = alone(run, tmp_path)
    asked = {one.key: one for one in load([path]).card.open_settings()}
    assert asked.keys() == answers.keys() and all(answers[key] in one.likely for key, one in asked.items())
    episode.check(load([path], answers))


def test_a_run_has_its_best_and_its_numbered_checkpoints():
    episode = Episode("rl_games", "1.6.5-continuous")
    run = load([episode.folder])
    assert {one.value: one.step for one in run.card.snapshots} == {"15": 15 * 4 * 32, "20": 20 * 4 * 32}
    assert run.card.step == 20 * 4 * 32
    (last,) = episode.folder.glob("nn/*_ep_20_*")
    assert f"{run.card.records[0].returns.mean:.2f}"[:-1] in last.name
    (curve,) = (one for one in find_curves(run.bundle).curves if one.metric == "return")
    assert curve.values[-1] == pytest.approx(run.card.records[0].returns.mean)
    best, named = run.answering({"checkpoint": "best"}), load([episode.folder / "nn" / "agent.pth"])
    assert np.array_equal(episode.played_by(best), episode.played_by(named))
    assert best.card.records[0].returns.mean >= run.card.records[0].returns.mean


def test_sac_that_did_not_save_its_statistics_does_not_run_without_them(tmp_path):
    episode, path = alone("1.6.1-sac", tmp_path)
    assert "left out" in load([path], {"activation": "relu"}).card.blockers[0]
    episode.check(load([path], {"activation": "relu", "statistics": "none", "head": "tanh_unscaled"}))
    settings = yaml.safe_load((episode.folder / "config.yaml").read_text())
    settings["params"]["config"]["normalize_input"] = True
    (tmp_path / "config.yaml").write_text(yaml.dump(settings))
    assert "config.yaml says" in load([path]).card.blockers[0]
    with pytest.raises(BadInput, match="stretched to the action bounds"):
        episode.played_by(load([episode.folder]))


def test_the_configuration_may_lie_elsewhere_or_come_later(tmp_path, inline):
    episode, path = alone("1.6.1-gru", tmp_path)
    episode.check(load([path, episode.folder / "config.yaml"]))
    episode.check(load([episode.folder / "nn"]))
    (entry,) = inline.library.add_files({"agent.pth": path}).entries
    assert "activation" in open_questions(inline.library.checkpoint(entry.id))
    inline.library.add_files({"ppo.yaml": episode.folder / "config.yaml"}, waiting=entry.id)
    episode.check(inline.library.checkpoint(entry.id))
