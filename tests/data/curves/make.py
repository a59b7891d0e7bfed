"""Writes the event files beside this script. Made with tensorboard 2.22 and tensorboardX 2.6.5."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter


def sb3(folder):
    with SummaryWriter(folder) as writer:
        for n in range(1, 7):
            writer.add_scalar("rollout/ep_rew_mean", 1.5 * n, 2048 * n)
            writer.add_scalar("rollout/success_rate", n / 8, 2048 * n)
            writer.add_scalar("train/loss", 1 / n, 2048 * n)
            writer.add_scalar("eval/mean_reward", 2.0 * n, 2000 * n)
        writer.add_histogram("rollout/ep_len_mean", np.arange(3), 1, bins=2)


def cleanrl(first, last, value):
    def write(folder):
        with SummaryWriter(folder) as writer:
            for step in range(first, last + 1, 100):
                writer.add_scalar("charts/episodic_return", value, step)

    return write


def rllib(folder):
    """On RLlib's new API stack, Tune numbers events by iteration."""
    with SummaryWriter(folder) as writer:
        for n in range(1, 4):
            writer.add_scalar("ray/tune/env_runners/episode_return_mean", 10.0 * n, n)
            writer.add_scalar("ray/tune/num_env_steps_sampled_lifetime", 4000 * n, n)


def tensors(folder):
    """TensorFlow 2's way: a scalar is a tensor."""
    writer = Writer(folder)
    for step in (0, 10, 2**33):
        writer.add_scalar("Environment/Cumulative Reward", -0.25, step)
    writer.close()


if __name__ == "__main__":
    logs = {"sb3": sb3, "rllib": rllib, "tensors": tensors}
    logs |= {"first": cleanrl(100, 1000, 1), "resumed": cleanrl(900, 1500, 2), "rival": cleanrl(120, 1000, 3)}
    for name, write in logs.items():
        with tempfile.TemporaryDirectory() as folder:
            write(folder)
            shutil.copyfile(next(Path(folder).iterdir()), Path(__file__).with_name(f"{name}.events"))
