"""Recognises the files that training leaves around a model."""

from __future__ import annotations

import re

from rollscope.checkpoints.settings.recognising import zoo_role
from rollscope.checkpoints.statistics.files import is_vec_normalize
from rollscope.files.bundle import File

_LOG = re.compile(r".*monitor\.csv|progress\.csv|evaluations\.npz|events\.out\.tfevents\..*")
_MEMBER = re.compile(
    r"data|(policy|tensors|pytorch_variables|.*optimizer)\.pth|_stable_baselines3_version|system_info\.txt"
)
_TENSORBOARD_RUN = re.compile(r"(\w*PPO|A2C|TRPO|ARS|\w*DQN|SAC|TQC|CrossQ|TD3|DDPG)_\d+")


def is_log(file: File) -> bool:
    return bool(_LOG.fullmatch(file.name.name.lower()))


def is_own_log(log: File) -> bool:
    """Whether a log shows that Stable-Baselines3 wrote it. Other frameworks use some of the names."""
    name = log.name.name.lower()
    if name == "progress.csv":
        return b"time/total" in log.head(4096)
    return not name.startswith("events.") or bool(_TENSORBOARD_RUN.fullmatch(log.name.parent.name))


def is_zip_member(file: File) -> bool:
    return bool(_MEMBER.fullmatch(file.name.name.lower()))


def is_zoo_file(file: File) -> bool:
    return zoo_role(file) is not None


def is_broken_snapshot(file: File) -> bool:
    """A whole zip appears as a folder, so one that is still a file could not be unpacked."""
    return bool(re.fullmatch(r"(best_model|.*_\d+_steps|.*-v\d+)\.zip", file.name.name.lower()))


def is_companion(file: File) -> bool:
    return is_zoo_file(file) or is_vec_normalize(file) or is_broken_snapshot(file)
