"""The door job as its authors run it: GPyTorch's exact multitask GP, asked for one action at a time.

It is a program of its own, so that its imports, its time and its memory are counted as Rollscope's are.
"""

from __future__ import annotations

import json
import pickle
import sys
import time
from pathlib import Path

import gpytorch
import gymnasium as gym
import gymnasium_robotics
import numpy as np
import torch
from gpytorch import kernels, means

_RENAMED = {"noise_covar.raw_noise": "raw_task_noises", ".constant": ".raw_constant"}


class _Policy(gpytorch.models.ExactGP):
    def __init__(self, observations: torch.Tensor, actions: torch.Tensor) -> None:
        tasks = actions.shape[1]
        super().__init__(observations, actions, gpytorch.likelihoods.MultitaskGaussianLikelihood(tasks))
        self.mean_module = means.MultitaskMean(means.ConstantMean(), tasks)
        self.base_kernel = kernels.MaternKernel(0.5, ard_num_dims=observations.shape[1])
        self.covar_module = kernels.MultitaskKernel(self.base_kernel, tasks, rank=1)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultitaskMultivariateNormal:
        return gpytorch.distributions.MultitaskMultivariateNormal(self.mean_module(x), self.covar_module(x))


def _load(folder: Path) -> _Policy:
    paths = pickle.loads((folder / "door-v0_demos.pickle").read_bytes())
    observations, actions = (
        torch.tensor(np.concatenate([path[key] for path in paths]), dtype=torch.float32)
        for key in ("observations", "actions")
    )
    policy = _Policy(observations, actions)
    state = policy.state_dict()
    for key, value in torch.load(folder / "gp_door_matern12_rank1.pt", map_location="cpu").items():
        for old, new in _RENAMED.items():
            key = key.replace(old, new)
        state[key] = value.reshape(state[key].shape)
    policy.load_state_dict(state)
    return policy.eval()


def main(folder: Path, episodes: int) -> None:
    gym.register_envs(gymnasium_robotics)
    policy, env = _load(folder), gym.make("AdroitHandDoor-v1")
    first_action_s, successes = 0.0, 0
    with torch.no_grad(), gpytorch.settings.skip_posterior_variances(), gpytorch.settings.debug(False):
        for seed in range(episodes):
            (observation, info), truncated = env.reset(seed=seed), False
            while not truncated:
                action = policy(torch.tensor(observation[None], dtype=torch.float32)).mean[0].numpy()
                first_action_s = first_action_s or time.process_time()
                observation, _, _, truncated, info = env.step(action)
            successes += bool(info["success"])
    print(json.dumps({"summary": {"success_rate": successes / episodes}, "first_action_s": first_action_s}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
