"""Environments, preprocessing and refusals that follow from a configuration."""

import json
import pickle

import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import load
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from rollscope.files.pickles import unpickle
from tests import driving


def reconfigured(trial, **changes):
    """Ray 1.x reads its settings from the params alone."""
    (trial / "params.pkl").unlink(missing_ok=True)
    params = json.loads((trial / "params.json").read_text())
    (trial / "params.json").write_text(json.dumps(params | changes))
    return load([trial])


def rewritten(file, change):
    """The weights of a Ray 1.0 checkpoint, changed in place."""
    state = unpickle(unpickle(file.read_bytes(), file)["worker"], file)["state"]
    state["default_policy"].pop("_optimizer_variables")
    state["default_policy"] = change(state["default_policy"])
    file.write_bytes(pickle.dumps({"worker": pickle.dumps({"filters": {}, "state": state})}))
    return load([file.parents[1]])


def test_env_config_goes_to_gym_make_only(unpack):
    trial = unpack("ray-1.0.1/ppo-torch")
    settings = {"g": 5.0, "render_mode": "human"}
    hint = reconfigured(trial, env="Pendulum-v1", env_config=settings).card.env
    assert (hint.id, hint.args) == ("Pendulum-v1", {"g": 5.0})
    hint = reconfigured(trial, env="my_pendulum").card.env
    assert (hint.id, hint.args) == ("my_pendulum", {})


def test_an_argument_that_cannot_be_read_is_asked_about(unpack):
    checkpoint = reconfigured(
        unpack("ray-1.0.1/ppo-torch"), env="Pendulum-v1", env_config={"g": float("nan")}
    )
    with pytest.raises(BadInput, match="--set env_config="):
        checkpoint.require_ready()
    assert not checkpoint.answering({"env_config": "plain"}).card.blockers


def test_training_s_horizon_is_the_run_s(unpack):
    trial = unpack("ray-1.0.1/ppo-torch")
    assert reconfigured(trial, horizon=77).card.horizon == 77
    assert reconfigured(trial, soft_horizon=True).card.horizon is None


def test_a_class_of_the_users_own_is_only_a_guess(unpack):
    hint = reconfigured(unpack("ray-1.0.1/ppo-torch"), env="<class '__main__.StatelessCartPole'>").card.env
    assert (hint.id, hint.guessed) == ("StatelessCartPole", True)


def test_the_policy_api_wraps_atari_by_itself(unpack, cache):
    checkpoint = load([unpack("runs/pong-policy")])
    assert checkpoint.card.env.args == {"frameskip": 1, "repeat_action_probability": 0.0}
    assert checkpoint.card.preprocessing == (Step("rllib_deepmind", {"dim": 42, "framestack": 4}),)
    (episode,) = driving.episodes(checkpoint, driving.env_spec(checkpoint), cache, 1, horizon=100)
    # A point is lost within 400 frames, but not within 100.
    assert episode.error is None and episode.rewards.sum() < 0


def test_ray_1_wraps_atari_though_it_saved_no_spaces(copy):
    changes = {"env": "PongNoFrameskip-v4", "env_config": {"agent_id": "first_0"}}
    card = reconfigured(copy("ray1-multiagent-atari"), **changes).card
    assert card.preprocessing == (Step("rllib_deepmind", {"dim": 84, "framestack": 4}),)


def test_wrappers_that_only_the_script_knew_are_a_declared_guess(unpack, cache):
    checkpoint = load([unpack("runs/pong")])
    card = checkpoint.card
    assert (card.env.id, [notice.code for notice in card.warnings]) == ("env", ["preprocessing-guessed"])
    assert card.preprocessing == (Step("rllib_new_stack", {"dim": 64, "frameskip": 4, "framestack": None}),)
    spec = driving.env_spec(checkpoint, "PongNoFrameskip-v4")
    (episode,) = driving.episodes(checkpoint, spec, cache, 1, horizon=100)
    assert episode.error is None and episode.rewards.sum() < 0
    assert checkpoint.answering({"preprocessing": "none"}).card.preprocessing == ()


@pytest.mark.parametrize("kind", ["ppo-torch", "ppo-tf", "ppo-tf2"])
def test_a_custom_model_is_refused_though_its_weights_look_stock(unpack, kind):
    checkpoint = reconfigured(unpack(f"ray-1.0.1/{kind}"), model={"custom_model": "my_frame_net"})
    with pytest.raises(BadInput, match=r"custom model my_frame_net.*\[(7, 3|3, 7)\].*register_format"):
        checkpoint.require_ready()


@pytest.mark.parametrize("kind", ["ppo-tf", "ppo-tf2"])
def test_params_of_another_run_are_noticed(unpack, kind):
    with pytest.raises(BadInput, match="stock networks"):
        reconfigured(unpack(f"ray-1.0.1/{kind}"), model={"fcnet_hiddens": [7, 7]}).require_ready()


def test_an_unknown_layer_is_never_skipped(unpack):
    file = unpack("ray-1.0.1/ppo-torch") / "checkpoint_0/checkpoint-0"
    with pytest.raises(BadInput, match=r"norm\.weight has no place"):
        rewritten(file, lambda weights: weights | {"norm.weight": np.ones(7)}).require_ready()


def test_diverged_weights_are_refused(unpack):
    file = unpack("ray-1.0.1/ppo-torch") / "checkpoint_0/checkpoint-0"
    with pytest.raises(BadInput, match="training diverged"):
        rewritten(
            file, lambda weights: {key: value * np.nan for key, value in weights.items()}
        ).require_ready()


def test_wrapped_half_precision_weights_are_read(unpack):
    trial = unpack("ray-1.0.1/ppo-torch")
    parameters = load([trial]).card.parameters
    halved = rewritten(
        trial / "checkpoint_0/checkpoint-0",
        lambda weights: {f"module.{key}": value.astype(np.float16) for key, value in weights.items()},
    )
    assert halved.card.parameters == parameters == (3 + 1) * 7 + 2 * (7 + 1) * 7 + (7 + 1) * 3


@pytest.mark.parametrize(
    ("file", "stock", "custom"),
    [
        ("env_runner/env_to_module_connector", b"MeanStdFilter", b"MyOwnRescaler"),
        ("learner_group/learner/rl_module/default_policy", b"ray.rllib.algorithms", b"my_own_project_files"),
    ],
)
def test_custom_connectors_and_modules_are_refused_by_name(unpack, file, stock, custom):
    checkpoint = unpack("ray-2.61.0/filter") / "checkpoint_000000"
    made = checkpoint / file / "class_and_ctor_args.pkl"
    made.write_bytes(made.read_bytes().replace(stock, custom))
    with pytest.raises(BadInput, match=f"{custom.decode()}.*register_format"):
        load([checkpoint]).require_ready()
