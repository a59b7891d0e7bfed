"""A plugin that makes each node of a test cluster look like a machine of its own."""

import os
import time
from pathlib import Path

import gymnasium as gym
from ray_plugin_part import ENV

import rollscope
from rollscope.workers import playing

NODE = os.environ.get("TEST_NODE")


class Witness(gym.Wrapper):
    """Writes down where each episode starts. On the node `stall_on` it then hangs."""

    def __init__(self, folder=None, stall_on=None, slow=0, crash_at=None):
        super().__init__(gym.make(ENV))
        self.folder, self.stall_on, self.slow, self.crash_at = folder, stall_on, slow, crash_at

    def reset(self, *, seed=None, options=None):
        if NODE and self.folder:
            facts = [NODE, seed, os.getpid(), os.environ["OMP_NUM_THREADS"], __file__]
            with Path(self.folder, "log").open("a") as log:
                print(*facts, os.environ.get("CUDA_VISIBLE_DEVICES") or "-", file=log)
            if seed == self.crash_at:
                os._exit(9)
            if self.stall_on == NODE:
                Path(self.folder, "stalled").touch()
                time.sleep(600)
            # The other node must not finish the run alone, however late this one starts.
            while self.stall_on == "second" and not Path(self.folder, "stalled").exists():
                time.sleep(0.05)
        return super().reset(seed=seed, options=options)

    def step(self, action):
        if self.slow:
            time.sleep(self.slow)
            self.slow *= 4
        return super().step(action)


if NODE == "second":
    real = playing.versions
    playing.versions = lambda names: {**real(names), "numpy": "1.0"}

rollscope.register_env("Witness", Witness, horizon=60)
