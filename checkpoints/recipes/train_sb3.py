"""Trains the neural example policies with Stable-Baselines3.

    python checkpoints/recipes/train_sb3.py [NAME...]

Each folder gets the model and the two files in which RL Zoo records a run's environment and settings.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import gymnasium_robotics
import torch
import yaml
from stable_baselines3 import PPO, SAC, HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

SEED = 0


@dataclass(frozen=True)
class Recipe:
    algorithm: type[BaseAlgorithm]
    env_id: str
    policy: str
    envs: int
    steps: int
    settings: dict[str, Any]
    normalize: bool = False


CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
DECAY = {"learning_rate": "lin_0.001", "clip_range": "lin_0.2"}
REACH = {
    "gamma": 0.95,
    "learning_rate": 1e-3,
    "learning_starts": 1000,
    "buffer_size": 20_000,
    "policy_kwargs": {"net_arch": [64, 64]},
    "replay_buffer_class": HerReplayBuffer,
}
# The weak CartPole and the reacher stop early on purpose: their failures are what there is to look at.
RECIPES = {
    "cartpole-weak": Recipe(PPO, "CartPole-v1", "MlpPolicy", 8, 1024, CARTPOLE),
    "cartpole-strong": Recipe(PPO, "CartPole-v1", "MlpPolicy", 8, 51_200, CARTPOLE | DECAY),
    "fetch-reach": Recipe(SAC, "FetchReach-v4", "MultiInputPolicy", 1, 4800, REACH, normalize=True),
}


def build(recipe: Recipe) -> BaseAlgorithm:
    env = make_vec_env(lambda: gym.make(recipe.env_id), recipe.envs, SEED)
    if recipe.normalize:
        env = VecNormalize(env, gamma=recipe.settings["gamma"])
    settings = {key: scheduled(value) for key, value in recipe.settings.items()}
    return recipe.algorithm(recipe.policy, env, seed=SEED, device="cpu", **settings)


def scheduled(value: Any) -> Any:
    """As in RL Zoo, `lin_0.2` falls from 0.2 to zero over the training."""
    is_schedule = isinstance(value, str) and value.startswith("lin_")
    return LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0) if is_schedule else value


def save(model: BaseAlgorithm, recipe: Recipe, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.zip")
    settings = {key: getattr(value, "__name__", value) for key, value in recipe.settings.items()}
    if statistics := model.get_vec_normalize_env():
        statistics.save(str(folder / "vecnormalize.pkl"))
        settings["normalize"] = True
    config = {"policy": recipe.policy, "n_envs": recipe.envs, "n_timesteps": recipe.steps, **settings}
    args = {"algo": recipe.algorithm.__name__.lower(), "env": recipe.env_id, "seed": SEED}
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    (folder / "args.yml").write_text(yaml.safe_dump(args))


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the neural example policies.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(RECIPES)}; default all")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1])
    options = parser.parse_args()
    if unknown := set(options.names) - set(RECIPES):
        parser.error(f"there is no recipe {unknown.pop()}")
    gym.register_envs(gymnasium_robotics)
    torch.set_num_threads(1)
    for name in options.names or RECIPES:
        recipe = RECIPES[name]
        save(build(recipe).learn(recipe.steps), recipe, options.output / name)


if __name__ == "__main__":
    main()
