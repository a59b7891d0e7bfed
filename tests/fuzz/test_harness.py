"""The campaigns take ten minutes each and are started by hand. This keeps them in working order."""

import os
import random
import signal
import sys

import pytest

from rollscope.errors import BadInput
from rollscope.files.damage import reading
from tests.fuzz import campaign
from tests.fuzz.mutations import mutate_files
from tests.fuzz.targets import TARGETS, Target

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="memory is capped by Linux's means"),
    pytest.mark.filterwarnings("ignore"),
]


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_read_and_most_of_their_mutants_differ(name, tmp_path):
    target, generator = TARGETS[name], random.Random(0)
    seeds, refused = generator.choices(target.seeds(), k=12), 0
    for files in seeds:
        try:
            target.read(campaign.write(files, tmp_path / "input"))
        except BadInput:
            # A few seeds are checkpoints of a kind that is not supported.
            refused += 1
    assert refused <= 4
    assert sum(mutate_files(files, generator) != files for files in seeds) >= 6


def refuse(folder):
    with reading("file"):
        raise KeyError


def allocate(folder):
    with reading("file"):
        bytearray(2 * campaign.SPARE_MEMORY)


def spin(folder):
    with reading("file"):
        while True:
            pass


@pytest.mark.parametrize(
    ("read", "failing"),
    [
        (lambda folder: None, 0),
        (refuse, 0),
        (lambda folder: 1 / 0, 1),
        (allocate, 1),
        (spin, 1),
        (lambda folder: os.kill(os.getpid(), signal.SIGKILL), 1),
    ],
)
def test_what_counts_as_a_finding(read, failing, tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "CPU_SECONDS", 1)
    campaign.write({"file": b""}, tmp_path / "finding/input")
    assert campaign.replay(Target(list, read, ()), tmp_path) == failing
