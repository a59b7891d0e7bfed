"""What people's names for their layers say about them."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile

from rollscope.checkpoints.statistics.moments import words_of

_TAGS = {
    word: tag
    for tag, words in {
        "policy": "actor actors policy pi action actions act logits probs",
        "mean": "mu mean means loc",
        "spread": "std stds stddev logstd logstds sigma logsigma var logvar variance cov",
        "advantage": "a adv advs advantage advantages",
        "alpha": "alpha",
        "beta": "beta",
        "critic": "critic critics qf vf baseline discriminator",
        "value": "v val value values",
        "copy": "target targ tgt old prev previous perturbed",
    }.items()
    for word in words.split()
}
# Two words that together say less than either alone.
_NEUTRAL = re.compile(r"actor (and )?critic|\b(q|action) val(ues?)?\b|\ba \d c\b|\bpolicy value\b")
JUDGING = frozenset({"critic", "value"})


@lru_cache(maxsize=4096)
def tags_of(name: str) -> frozenset[str]:
    words = _NEUTRAL.sub("", " ".join(words_of(name))).split()
    return frozenset(_TAGS[word] for word in words if word in _TAGS)


def module_of(name: str) -> str:
    return name.rpartition(".")[0]


def shared_modules(name: str, other: str) -> int:
    """How many modules, from the outermost on, hold both."""
    pairs = zip(name.split(".")[:-1], other.split(".")[:-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def place_of(name: str) -> int | None:
    """Its number in a `Sequential` or a list."""
    last = name.rpartition(".")[2]
    return int(last) if last.isdecimal() and len(last) < 10 else None


def family_of(name: str) -> str:
    """TensorFlow counts `dense`, `dense_1`, `dense_2`."""
    return re.sub(r"\d+", "#", re.sub(r"(dense|fully_connected|linear)$", r"\1_0", name))


def numbers_in(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", name)]


def is_no_policy(file_name: str) -> bool:
    """For a critic or a target network in a file of its own, beside the policy's."""
    tags = tags_of(re.sub(r"(?i)[-_]v\d+", "", file_name))
    is_twin = bool(re.search(r"(?i)(?<![a-z])q(net)?_?[12](?!\d)", file_name))
    return bool(tags & {"copy", "critic"}) or (("value" in tags or is_twin) and "policy" not in tags)
