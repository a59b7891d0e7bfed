"""A plugin with a policy for a GPU that is not there. Its file says how much that GPU has room for."""

import json
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import rollscope
from rollscope.checkpoints.card import Card, EnvHint
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.registry import register_format


class OutOfMemoryError(RuntimeError):
    pass


class Simulated:
    def __init__(self, device, log, rows=1000, from_seed=0, meet=1):
        self.device, self.log, self.rows, self.from_seed, self.meet = device, Path(log), rows, from_seed, meet
        if not rows and from_seed is None:
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    def start(self, streams):
        with self.log.open("a") as log:
            print(self.device, os.getpid(), time.time(), file=log)
        while len({line.split()[0] for line in self.log.read_text().splitlines()}) < self.meet:
            time.sleep(0.02)

    def act(self, observations, actions, rewards, state):
        if len(observations) > self.rows and observations[0, 0] >= self.from_seed:
            raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        # The action shows the width of the batch that it was computed in.
        return np.full((len(observations), 1), len(observations) / 64), state


class Wandering:
    """Recurrent and stochastic. At the seed `at` it raises, hangs or ends its process."""

    def __init__(self, setup, log, fault=None, at=0, solving=None):
        self.log, self.fault, self.at = Path(log), fault, at
        while solving and not Path(solving).exists():
            setup.report("Solving")
            time.sleep(0.02)

    def start(self, streams):
        with self.log.open("a") as log:
            print("cuda", os.getpid(), file=log)
        return streams, np.zeros((len(streams), 1))

    def act(self, observations, actions, rewards, state):
        if self.fault and self.at in observations[:, 0]:
            self.log.with_name("faulty").touch()
            if self.fault == "exit":
                os._exit(3)
            time.sleep(600 if self.fault == "hang" else 0)
            raise ValueError("no such action")
        streams, memory = state
        memory = np.sin(memory + observations[:, :1] + actions + rewards[:, None] + streams.normal(1))
        return memory, (streams, memory)


class Meeting(gym.Env):
    """Its one step ends when this many processes have taken one."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, folder, of):
        self.folder, self.of = Path(folder), of

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        (self.folder / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(self.folder.iterdir())) < self.of and time.monotonic() < deadline:
            time.sleep(0.02)
        return np.zeros(1, np.float32), 0.0, True, False, {}


def two_motors():
    """Pendulum with the actions of the recurrent RLlib checkpoint in tests/data."""
    actions = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda both: both[:1] + both[1:], actions)


class SimulatedFormat(Format):
    name = title = upload = "simulated"

    def find(self, bundle):
        return [Found(file.name, (file,)) for file in bundle.named("*.gpu")]

    def read(self, bundle, questions):
        options = json.loads(bundle.files[0].read())
        workload = options.pop("workload", "planner")
        card = Card("Simulated", "None", None, None, 0, env=EnvHint("Counter", "a test"), workload=workload)
        if options.pop("wanders", False):
            return Reading(card, lambda setup: Wandering(setup, **options))
        return Reading(card, lambda setup: Simulated(setup.device, **options))


register_format(SimulatedFormat())
rollscope.register_env("Meeting", Meeting)
rollscope.register_env("TwoMotors", two_motors)
