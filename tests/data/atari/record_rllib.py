"""Records what RLlib's own Atari wrappers show, as rllib_wrappers.json. Needs ray[rllib] and ale-py."""

import json
import zlib
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import ray
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack, wrap_deepmind

SEED, STEPS = 3, 400
CASES = [
    ("BreakoutNoFrameskip-v4", {}, "rllib_deepmind", {"dim": 84, "framestack": True}),
    ("ALE/Breakout-v5", {}, "rllib_deepmind", {"dim": 42, "framestack": False}),
    ("ALE/Breakout-v5", {"frameskip": 1}, "rllib_new_stack", {"dim": 64, "frameskip": 4, "framestack": 4}),
    ("ALE/MsPacman-v5", {"frameskip": 1}, "rllib_new_stack", {"dim": 32, "grayscale": False}),
]


def record(env_id, env_args, step, args):
    env = gym.make(env_id, **env_args)
    if step == "rllib_deepmind":
        env = wrap_deepmind(env, noframeskip="NoFrameskip" in env_id, **args)
    else:
        env = wrap_atari_for_new_api_stack(env, **args)
    checksum = zlib.crc32(env.reset(seed=SEED)[0].tobytes())
    seen = lives_lost = 0
    for action in np.random.default_rng(SEED).integers(env.action_space.n, size=STEPS):
        observation, _, terminated, _, _ = env.step(action)
        if env.unwrapped.ale.game_over():
            break
        if terminated:
            observation, _ = env.reset()
            lives_lost += 1
        checksum, seen = zlib.crc32(observation.tobytes(), checksum), seen + 1
    case = {"env": env_id, "env_args": env_args, "step": step, "args": args, "seed": SEED}
    return {**case, "steps": seen, "lives_lost": lives_lost, "crc32": checksum}


if __name__ == "__main__":
    answers = {
        "ray": ray.__version__,
        "ale_py": ale_py.__version__,
        "cases": [record(*case) for case in CASES],
    }
    Path(__file__).with_name("rllib_wrappers.json").write_text(json.dumps(answers, indent=1) + "\n")
