"""Makes the files of this folder with imitation 1.0.1: `python make.py`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.util.networks import EMANorm
from imitation.util.util import save_policy
from stable_baselines3 import PPO

HERE = Path(__file__).parent
env, random = gym.make("Pendulum-v1"), np.random.default_rng(0)
torch.manual_seed(0)
states = random.normal((0.5, 0, 2), (0.5, 0.7, 3), (256, 3)).astype(np.float32)
shown = np.tanh(states[:, 1:2] - states[:, 2:] / 4)
demonstrations = Transitions(states, shown, np.array([{}] * 256), states, np.zeros(256, bool))
both = {"observation_space": env.observation_space, "action_space": env.action_space}
policy = FeedForward32Policy(
    **both, lr_schedule=lambda _: 1e-3, features_extractor_class=NormalizeFeaturesExtractor
)
BC(**both, demonstrations=demonstrations, policy=policy, rng=random).train(n_epochs=10, progress_bar=False)
save_policy(policy, HERE / "bc-whole.pt")
policy.save(HERE / "bc-save.pt")
torch.save(policy.state_dict(), HERE / "bc-state.pt")

# As the generator of GAIL and AIRL is set up.
options = {
    "features_extractor_class": NormalizeFeaturesExtractor,
    "features_extractor_kwargs": {"normalize_class": EMANorm},
}
generator = PPO(FeedForward32Policy, env, n_steps=64, policy_kwargs=options, seed=0).learn(256)
generator.policy.optimizer.state.clear()
generator.save(HERE / "generator.zip")
actions = {
    name: one.predict(states[:16], deterministic=True)[0]
    for name, one in (("bc", policy), ("generator.zip", generator))
}
np.savez(HERE / "reference.npz", observations=states[:16], **actions)
