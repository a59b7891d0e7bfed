"""A plugin with a policy for a GPU that is not there. Its file says how much that GPU has room for."""

import json
import os
import time
from pathlib import Path

import numpy as np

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


class SimulatedFormat(Format):
    name = title = upload = "simulated"

    def find(self, bundle):
        return [Found(file.name, (file,)) for file in bundle.named("*.gpu")]

    def read(self, bundle, questions):
        options = json.loads(bundle.files[0].read())
        card = Card("Simulated", "None", None, None, 0, env=EnvHint("Counter", "a test"), workload="planner")
        return Reading(card, lambda setup: Simulated(setup.device, **options))


register_format(SimulatedFormat())
