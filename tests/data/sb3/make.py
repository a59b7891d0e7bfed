"""Saves small models with options that Stable-Baselines3 has since removed, and their outputs.

Run it where stable-baselines3 1.2.0 and gym 0.23.1 are installed.
"""

from pathlib import Path

import gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC

SHARED = {"net_arch": [6, {"pi": [5], "vf": [4]}]}
MODELS = {
    "shared-layers": (PPO, False, SHARED),
    "ppo-sde-net": (PPO, True, {**SHARED, "sde_net_arch": [3], "log_std_init": -3}),
    "sac-sde-net": (SAC, True, {"net_arch": [6], "sde_net_arch": [], "log_std_init": -3}),
}


class Spaces(gym.Env):
    observation_space = gym.spaces.Box(-8, 8, (3,))
    action_space = gym.spaces.Box(-2, 2, (1,))


observations = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
reference = {"observations": observations}
for name, (algorithm, use_sde, options) in MODELS.items():
    torch.manual_seed(0)
    model = algorithm("MlpPolicy", Spaces(), use_sde=use_sde, policy_kwargs=options)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight += 0.3 * torch.randn_like(weight)
    # A pickled schedule would carry the path of the library's source.
    if algorithm is PPO:
        model.clip_range = 0.2
    model.save(Path(__file__).with_name(f"{name}.zip"), exclude=["lr_schedule"])
    reference[name] = model.predict(observations, deterministic=True)[0]
    draws = []
    for _ in range(4000):
        if use_sde:
            (model.actor if algorithm is SAC else model.policy).reset_noise()
        draws.append(model.predict(observations[0])[0])
    reference[f"{name}.deviation"] = np.std(draws)
np.savez(Path(__file__).with_name("reference.npz"), **reference)
