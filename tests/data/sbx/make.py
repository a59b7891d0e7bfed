"""Trains the agents of this folder for a few steps with SBX 0.28: `python make.py [FOLDER]`.

Here the zips leave out the critics, the optimisers and JAX's own code, which are nine tenths of their size.
In another folder they stay as SBX wrote them, and agents that need more room are added.
"""

import base64
import io
import json
import sys
import types
import zipfile
from pathlib import Path

import cloudpickle
import flax.linen as nn
import gymnasium as gym
import jax
import numpy as np
import sbx
from gymnasium import spaces

VECTOR, TORQUE = spaces.Box(-5, 5, (4,)), spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5]))
IMAGE = spaces.Box(0, 255, (44, 52, 3), np.uint8)
AGENTS = {
    "ppo": (sbx.PPO, "MlpPolicy", VECTOR, TORQUE, {}),
    "ppo-choices": (sbx.PPO, "MlpPolicy", spaces.Discrete(7), spaces.MultiDiscrete([3, 4]), {}),
    "ppo-switches": (sbx.PPO, "MlpPolicy", VECTOR, spaces.MultiBinary(3), {"activation_fn": nn.elu}),
    "sac": (sbx.SAC, "MlpPolicy", VECTOR, TORQUE, {"activation_fn": nn.gelu}),
    "tqc-simba": (sbx.TQC, "SimbaPolicy", VECTOR, TORQUE, {"net_arch": [4, 4]}),
    "td3": (sbx.TD3, "MultiInputPolicy", spaces.Dict(b=VECTOR, a=TORQUE), TORQUE, {}),
    "ddpg": (sbx.DDPG, "MlpPolicy", VECTOR, TORQUE, {}),
    "dqn": (sbx.DQN, "MlpPolicy", VECTOR, spaces.Discrete(5), {}),
    "crossq": (sbx.CrossQ, "MlpPolicy", VECTOR, TORQUE, {}),
}
LARGER = {
    "tqc": (sbx.TQC, "MlpPolicy", VECTOR, TORQUE, {}),
    "crossq-plain": (sbx.CrossQ, "MlpPolicy", VECTOR, TORQUE, {"batch_norm_actor": False}),
    "crossq-simba": (sbx.CrossQ, "SimbaPolicy", VECTOR, TORQUE, {"net_arch": [4, 4]}),
    "ppo-cnn": (sbx.PPO, "CnnPolicy", IMAGE, TORQUE, {}),
    "dqn-cnn": (sbx.DQN, "CnnPolicy", IMAGE, spaces.Discrete(5), {}),
}


class Noise(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


class WithoutCode(cloudpickle.Pickler):
    def reducer_override(self, value):
        kind = type(value)
        is_code = kind is types.FunctionType and value is not nn.gelu and kind.__module__ == "builtins"
        is_code = is_code and not value.__module__.startswith(
            ("numpy", "copyreg", "jax._src.array", "cloudpickle")
        )
        if is_code or kind.__module__.startswith("optax") or kind is types.MethodType:
            return tuple, ()
        if kind.__name__ in ("custom_jvp", "PjitFunction"):
            named = {"custom_jvp": "__name__", "PjitFunction": "function_name"}[kind.__name__]
            return kind, (), {named: value.__name__}
        return super().reducer_override(value)


def slim(model, path):
    if not isinstance(model, sbx.DQN):
        for name in ("qf", "qf_state", "vf", "vf_state"):
            vars(model.policy).pop(name, None)
    WithoutCode(stream := io.BytesIO()).dump(model.policy)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "system_info.txt"}
    data = json.loads(members["data"])
    for name in ("actor", "qf", "vf", "ent_coef", "ent_coef_state", "lr_schedule", "policy_kwargs"):
        data.pop(name, None)
    data = {key: value for key, value in data.items() if "schedule" not in key and key != "clip_range"}
    data |= {"clip_range": 0.2} if isinstance(model, sbx.PPO) else {}
    data["policy"] = dict.fromkeys(data["policy"], "") | {
        ":serialized:": base64.b64encode(stream.getvalue()).decode()
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**members, "data": json.dumps(data)}.items():
            archive.writestr(name, content)


def main(folder, agents):
    reference = {}
    for name, (algorithm, policy, observations, actions, options) in agents.items():
        steps = {"n_steps": 16} if algorithm is sbx.PPO else {"learning_starts": 8, "buffer_size": 50}
        options = {"net_arch": [8, 6], **options}
        env = Noise(observations, actions)
        model = algorithm(policy, env, policy_kwargs=options, batch_size=8, seed=0, **steps).learn(16)
        # So few steps leave every bias near zero, where a reader could overlook it.
        role, random = "qf_state" if algorithm is sbx.DQN else "actor_state", np.random.default_rng(0)
        state = getattr(model.policy, role)
        shaken = jax.tree.map(lambda x, r=random: x + r.normal(0, 0.1, x.shape) * (x.ndim == 1), state.params)
        setattr(model.policy, role, state.replace(params=shaken))
        model.save(folder / name)
        observations.seed(0)
        batch = [observations.sample() for _ in range(16)]
        reference[name] = [model.predict(one, deterministic=True)[0] for one in batch]
        if name in ("ppo", "sac"):
            reference[f"{name}.sampled"] = [model.predict(batch[0])[0] for _ in range(300)]
        if agents is AGENTS:
            slim(model, folder / f"{name}.zip")
    np.savez_compressed(folder / "reference.npz", **reference)


if __name__ == "__main__":
    main(*((Path(sys.argv[1]), AGENTS | LARGER) if sys.argv[1:] else (Path(__file__).parent, AGENTS)))
