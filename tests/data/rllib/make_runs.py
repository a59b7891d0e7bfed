"""Whole runs as today's Ray leaves them: `python make_runs.py experiment pong pong-policy`."""

import os
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from recording import pack, start_ray

PONG = "ale_py:ALE/Pong-v5"
EMULATOR = {"frameskip": 1, "repeat_action_probability": 0.0}


def experiment(folder):
    """Two trials of four iterations, saved at every second one."""
    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0)
        .training(lr=tune.grid_search([1e-6, 1e-2]), train_batch_size_per_learner=600, num_epochs=6)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=0)
    )
    run = tune.RunConfig(
        name=folder.name,
        storage_path=str(folder.parent),
        stop={"training_iteration": 4},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=2, checkpoint_at_end=True),
    )
    tune.Tuner("PPO", param_space=config, run_config=run).fit()


def pong(folder):
    """Set up like RLlib's own Atari example."""
    tune.register_env("env", lambda settings: wrap_atari_for_new_api_stack(gym.make(PONG, **settings)))
    config = (
        PPOConfig()
        .environment("env", env_config=EMULATOR)
        .env_runners(
            num_env_runners=0, env_to_module_connector=lambda *_, **__: FrameStackingEnvToModule(num_frames=4)
        )
        .training(learner_connector=lambda *_, **__: FrameStackingLearner(num_frames=4))
        .rl_module(model_config={"conv_filters": [[2, 8, 8], [2, 4, 4]], "vf_share_layers": True})
    )
    config.build_algo().save_to_path(str(folder))


def pong_policy(folder):
    config = (
        PPOConfig()
        .api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        .environment(PONG, env_config=EMULATOR)
        .env_runners(num_env_runners=0)
        .training(model={"dim": 42, "conv_filters": [[2, [6, 6], 6], [4, [7, 7], 1]]})
    )
    config.build_algo().save(str(folder))


if __name__ == "__main__":
    start_ray()
    target = Path(os.environ.get("TARGET", Path(__file__).parent)) / "runs"
    target.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name.replace("-", "_")](Path(scratch, name))
            pack(Path(scratch, name), target / f"{name}.zip")
