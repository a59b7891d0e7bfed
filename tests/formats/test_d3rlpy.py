"""d3rlpy's agents against the actions that d3rlpy itself gave. `tests/data/d3rlpy/make.py` made both."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rollscope.checkpoints.checkpoint import load
from rollscope.errors import BadInput
from rollscope.files.archives import member_names
from rollscope.policies.protocol import Setup
from tests.driving import first_actions, space_of

DATA = Path(__file__).parents[1] / "data" / "d3rlpy"


AGENTS = [
    f"{archive.stem}/{name}"
    for archive in sorted(DATA.glob("*.zip"))
    for name in member_names(archive)
    if "/model." in name
]


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("d3rlpy")
    for archive in DATA.glob("*.zip"):
        shutil.unpack_archive(archive, folder / archive.stem)
    return folder


def act(checkpoint, observations, stochastic=False):
    observations = observations.transpose(0, 2, 3, 1) if observations.ndim == 4 else observations
    both = spaces.Box(-9, 255, observations.shape[1:]), space_of(checkpoint.card.actions)
    policy = checkpoint.build(Setup(*both, None, stochastic=stochastic))
    return first_actions(policy, observations, len(observations))


@pytest.mark.parametrize("name", AGENTS)
def test_actions_match(agents, name):
    checkpoint, did = load([agents / name]), np.load((agents / name).with_name("reference.npz"))
    observations = did["observations"]
    if "drawn" not in did:
        assert len(np.unique(did["best"])) > 1
        np.testing.assert_allclose(act(checkpoint, observations), did["best"], atol=1e-4)
    for kind in {"drawn", "sampled"} & {*did}:
        drawn = act(checkpoint, observations[:1].repeat(1000, 0), stochastic=kind == "sampled")
        assert np.min(stats.ks_2samp(drawn.round(3), did[kind].round(3)).pvalue) > 1e-3


@pytest.mark.parametrize("version", ["1.1.1", "2.8.1"])
def test_weights_without_their_params_ask_for_what_is_open(agents, version, tmp_path):
    checkpoint = load([shutil.copy(agents / version / "sac" / "model.pt", tmp_path)])
    usual = {one.key: one.likely[0] for one in checkpoint.card.open_settings()}
    assert usual == {"activation": "relu", "scalers": "none"}
    did = np.load(agents / version / "sac" / "reference.npz")
    np.testing.assert_allclose(act(checkpoint.answering(usual), did["observations"]), did["best"], atol=1e-4)


def test_missing_and_foreign_params(agents, tmp_path):
    shutil.copy(agents / "1.1.1" / "plas-perturbed" / "model.pt", tmp_path)
    with pytest.raises(BadInput, match=r"Add the params\.json"):
        load([tmp_path]).require_ready()
    params = json.loads((agents / "1.1.1" / "plas-perturbed" / "params.json").read_text())
    (tmp_path / "params.json").write_text(json.dumps({**params, "observation_shape": [17]}))
    with pytest.raises(BadInput, match="from its own training"):
        load([tmp_path]).require_ready()


def test_a_log_folder_is_one_checkpoint_with_its_record(agents, tmp_path):
    for step in (900, 1000):
        shutil.copy(agents / "2.8.1" / "dqn" / "model.d3", tmp_path / f"model_{step}.d3")
    (tmp_path / "environment.csv").write_text("9,900,12.5\n10,1000,80.0\n")
    card = load([tmp_path]).card
    assert [one.value for one in card.snapshots] == ["900", "1000"]
    assert card.records[0].returns.mean == 80
    assert load([tmp_path / "model_900.d3"]).card.records[0].returns.mean == 12.5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"vector"', '"mine"', "custom encoder 'mine'"), ('"dqn"', '"decision_transformer"', "not supported")],
)
def test_what_is_code_is_refused(agents, tmp_path, old, new, cause):
    content = pickle.loads((agents / "2.8.1" / "dqn" / "model.d3").read_bytes())
    (tmp_path / "agent").write_bytes(pickle.dumps({**content, "config": content["config"].replace(old, new)}))
    with pytest.raises(BadInput, match=f"{cause}.*--policy"):
        load([tmp_path]).require_ready()
