"""What each of RLlib's files is, by its name or, where it was renamed, by its content."""

from __future__ import annotations

import re
from enum import Enum, auto

from rollscope.files.bundle import File
from rollscope.files.pickles import mentions


class Role(Enum):
    WORKER = auto()
    """`checkpoint-N`: every policy of an algorithm, up to Ray 2.0."""
    POLICY = auto()
    """`policy_state.pkl`: one policy, from Ray 2.1."""
    MODULE = auto()
    """`module_state.pkl`: the weights of one RLModule."""
    ALGORITHM = auto()
    CONSTRUCTOR = auto()
    """`class_and_ctor_args.pkl`: how an algorithm, a module or a connector was made."""
    MARKER = auto()
    """Shows that its folder is a checkpoint, even if the weights never arrived."""
    PARAMS = auto()
    LOG = auto()


WEIGHTS = (Role.WORKER, Role.POLICY, Role.MODULE)

_COPY = r"( ?\(\d+\)| copy( \d+)?)?"
_NAMES = {
    Role.WORKER: r"checkpoint-\d+",
    Role.POLICY: r"policy_state\.(pkl|msgpck)",
    Role.MODULE: r"module_state\.(pkl|pt|msgpack)",
    Role.ALGORITHM: rf"algorithm_state{_COPY}\.(pkl|msgpck|msgpack)",
    Role.CONSTRUCTOR: r"class_and_ctor_args\.pkl",
    Role.MARKER: r"\.is_checkpoint|.*\.tune_metadata|rllib_checkpoint\.json",
    Role.PARAMS: rf"params{_COPY}\.(pkl|json)",
    Role.LOG: rf"progress{_COPY}\.csv|result{_COPY}\.json|events\.out\.tfevents\..*",
}
_BY_NAME = re.compile("|".join(f"(?P<{role.name}>{name})" for role, name in _NAMES.items()), re.IGNORECASE)
_MODULE_KEY = re.compile(rb"encoder\.(tokenizer\.)?net\.(mlp|0\.cnn)\.\d")
_HEAD = 2048


def role_of(file: File) -> Role | None:
    named = _BY_NAME.fullmatch(file.name.name)
    if named and named.lastgroup and named.lastgroup != Role.WORKER.name:
        return Role[named.lastgroup]
    head = file.head(_HEAD)
    if not head.startswith(b"\x80"):
        return None
    if b"worker" in head and b"filters" in head and b"ray.rllib" in head:
        return Role.WORKER
    if b"ctor_args_and_kwargs" in head and b"ray.rllib" in head:
        return Role.CONSTRUCTOR
    # A learner's state.pkl names the same layers, further in.
    if _MODULE_KEY.search(head[:128]) and file.name.name != "state.pkl":
        return Role.MODULE
    if b"weights" in head[:32] and mentions(file, "policy_spec", within=256 << 20):
        return Role.POLICY
    return None


def is_named_as_worker(file: File) -> bool:
    """TensorFlow and Hugging Face use the name too, so it proves nothing alone."""
    return re.fullmatch(_NAMES[Role.WORKER], file.name.name, re.IGNORECASE) is not None
