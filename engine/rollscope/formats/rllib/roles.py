"""What each of RLlib's files is, by its name or, where it was renamed, by its content."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum, auto

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.text import read_json


class Role(Enum):
    WORKER = auto()
    """`checkpoint-N`: every policy of an algorithm, up to Ray 2.0."""
    POLICY = auto()
    """`policy_state.pkl`: one policy, from Ray 2.1."""
    MODULE = auto()
    """`module_state.pkl`: the weights of one RLModule."""
    ALGORITHM = auto()
    """`algorithm_state.pkl`: counters and, under the Policy API, the configuration and filters."""
    CONSTRUCTOR = auto()
    """`class_and_ctor_args.pkl`: how an algorithm, a module or a connector was made."""
    FILTER = auto()
    """The `state.pkl` of a MeanStdFilter connector."""
    COUNTERS = auto()
    """The `state.pkl` of an env runner."""
    MARKER = auto()
    """Shows that its folder is a checkpoint, even if the weights never arrived."""
    PARAMS = auto()
    LOG = auto()


WEIGHTS = (Role.WORKER, Role.POLICY, Role.MODULE)

SETTINGS = frozenset(
    {"env_config", "num_workers", "num_env_runners", "framework", "multiagent", "train_batch_size"}
)
"""Keys that tell RLlib's params from those of anything else that Tune trained."""

_COPY = r"( ?\(\d+\)| copy( \d+)?)?"
_WORKER_NAME = re.compile(r"checkpoint-\d+", re.IGNORECASE)
_NAMES = {
    Role.POLICY: r"policy_state\.(pkl|msgpck)",
    Role.MODULE: r"module_state\.(pkl|pt|msgpack)",
    Role.ALGORITHM: rf"(.* )?algorithm_state{_COPY}(\.(pkl|msgpck|msgpack))?",
    Role.CONSTRUCTOR: rf"(.* )?(class_and_ctor_args|rl_module_metadata){_COPY}(\.(pkl|json))?",
    Role.MARKER: r"\.is_checkpoint|.*\.tune_metadata|rllib_checkpoint\.json",
    Role.PARAMS: rf"params{_COPY}\.(pkl|json)",
    Role.LOG: rf"progress{_COPY}\.csv|result{_COPY}\.json|events\.out\.tfevents\..*",
}
_BY_NAME = re.compile("|".join(f"(?P<{role.name}>{name})" for role, name in _NAMES.items()), re.IGNORECASE)
_FIRST_LAYERS = ("encoder.net.mlp.", "encoder.net.0.cnn.", "encoder.tokenizer.net.")
_EMPTY_DICT = b"}\x94."
_HEAD = 2048
_LARGEST_PARAMS = 16 << 20


def role_of(file: File) -> Role | None:
    named = _BY_NAME.fullmatch(file.name.name)
    if named and named.lastgroup:
        role = Role[named.lastgroup]
        return Role.MARKER if role is Role.MODULE and _only_groups_modules(file) else role
    if file.name.match("MeanStdFilter/state.pkl"):
        return Role.FILTER
    head = file.head(_HEAD)
    if head.startswith(b"PK"):
        with suppress(BadInput):
            return Role.MODULE if is_torch_file(file) and mentions(file, *_FIRST_LAYERS, within=256) else None
    return _role_of_pickle(file, head) if head.startswith(b"\x80") else None


def _role_of_pickle(file: File, head: bytes) -> Role | None:
    """By the keys with which it starts."""
    if b"worker" in head and b"filters" in head and b"ray.rllib" in head:
        return Role.WORKER
    if b"ctor_args_and_kwargs" in head and b"ray.rllib" in head:
        return Role.CONSTRUCTOR
    if b"weights" in head[:32] and mentions(file, "policy_spec", within=256 << 20):
        return Role.POLICY
    # A learner's state.pkl names the same layers, further in.
    if mentions(file, *_FIRST_LAYERS, within=128) and file.name.name != "state.pkl":
        return Role.MODULE
    if b"de_mean_to_zero" in head and b"running_stats" in head:
        return Role.FILTER
    if b"num_env_steps_sampled_lifetime" in head and len(head) < 256:
        return Role.COUNTERS
    if b"experiment_id" in head[:32] and b"time_total" in head:
        return Role.MARKER
    return None


def _only_groups_modules(file: File) -> bool:
    """A MultiRLModule's state has the name of a module's, but no weights."""
    head = file.head(64)
    return head[2:] == _EMPTY_DICT or b"_multi_rl_module_spec" in head


def is_named_as_worker(file: File) -> bool:
    """TensorFlow and Hugging Face use the name too, so it proves nothing alone."""
    return _WORKER_NAME.fullmatch(file.name.name) is not None


def holds_params(file: File) -> bool:
    """For params that were renamed. It reads the whole file, so `role_of` does not ask."""
    with suppress(BadInput):
        if file.size < _LARGEST_PARAMS and (is_pickle(file) or b"{" in file.head(8)):
            params = read_pickle(file) if is_pickle(file) else read_json(file)
            return isinstance(params, dict) and "env" in params and not SETTINGS.isdisjoint(params)
    return False
