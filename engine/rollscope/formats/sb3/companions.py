"""Recognises the files that training leaves around a model."""

from __future__ import annotations

import re

from rollscope.files.bundle import File
from rollscope.files.signatures import PLACEHOLDERS, kind_of

ZOO_FILES = ("config.yml", "args.yml", "env_kwargs.yml")
_LOG = re.compile(r".*monitor\.csv|progress\.csv|evaluations\.npz|events\.out\.tfevents\..*")
_MEMBER = re.compile(
    r"data|(policy|tensors|pytorch_variables|.*optimizer)\.pth|_stable_baselines3_version|system_info\.txt"
)
_TENSORBOARD_RUN = re.compile(r"(\w*PPO|A2C|TRPO|ARS|\w*DQN|SAC|TQC|CrossQ|TD3|DDPG)_\d+")
_ORDERED_YAML = b"!!python/object/apply:collections.OrderedDict"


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


def is_statistics(file: File) -> bool:
    """A pickled `VecNormalize`. The usual name counts too, so that a damaged one is reported."""
    if re.fullmatch(r".*vec_?normali[sz]e.*\.pkl", file.name.name.lower()):
        return True
    head = file.head(128)
    return head.startswith(b"\x80") and b"VecNormalize" in head


def zoo_role(file: File) -> str | None:
    """Which of `ZOO_FILES` the file is, whatever it is called now."""
    name = file.name.name.lower()
    # Without its content a file is known by name, so that the run does not go on without its settings.
    if name == "env_kwargs.yml" or (name in ZOO_FILES and kind_of(file) in PLACEHOLDERS):
        return name
    if not name.endswith((".yml", ".yaml")) and _ORDERED_YAML not in file.head(64):
        return None
    # Zoo saves sorted pairs (`- - key`); a file written by hand has `key:`. UTF-16 adds zero bytes.
    text = file.head(1 << 16).replace(b"\0", b"").removeprefix(b"\xef\xbb\xbf").lstrip(b"\xff\xfe")
    keys = {pair or plain for pair, plain in re.findall(rb"(?m)^(?:[ -] - - (\w+)|(\w+):)", text)}
    if {b"algo", b"env"} <= keys:
        return "args.yml"
    if {b"policy", b"n_timesteps"} <= keys or (name == "config.yml" and _ORDERED_YAML in text):
        return "config.yml"
    return None


def is_zoo_file(file: File) -> bool:
    return zoo_role(file) is not None


def is_broken_snapshot(file: File) -> bool:
    """A whole zip appears as a folder, so one that is still a file could not be unpacked."""
    return bool(re.fullmatch(r"(best_model|.*_\d+_steps|.*-v\d+)\.zip", file.name.name.lower()))


def is_companion(file: File) -> bool:
    return is_zoo_file(file) or is_statistics(file) or is_broken_snapshot(file)
