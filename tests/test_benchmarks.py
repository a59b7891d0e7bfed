"""The benchmarks' own bookkeeping: what they count, and that nothing bad goes unreported."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.figures import Figure
from benchmarks.timing import ROLLSCOPE, Played, cpu_seconds, race, standings

_BUSY = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"


def test_a_workers_time_counts_while_it_lives_and_once_afterwards():
    before = cpu_seconds()
    with subprocess.Popen(
        [sys.executable, "-c", _BUSY], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        living = cpu_seconds() - before
        child.communicate(b"\n")
    assert 0.27 < living <= cpu_seconds() - before < living + 0.25


def test_a_ratio_is_the_median_of_its_rounds():
    *_, ratio = standings({ROLLSCOPE: [1, 10, 4], "peer": [2, 30, 40]}, {"peer": 4})
    assert ratio.value == 3 and ratio.missed and "MISSED" in str(ratio)
    assert not Figure("", [3], "s", at_most=4).missed and Figure("", [float("nan")], "s", at_most=4).missed


def test_a_peer_that_did_other_work_fails_the_race():
    with pytest.raises(RuntimeError, match="mean returns differ"):
        race({ROLLSCOPE: lambda: Played(1, 500), "peer": lambda: Played(1, 20)}, repeats=1, tolerance=10)


def test_a_failed_benchmark_is_reported_and_the_rest_still_run(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "video", "help", "--repeats=1", f"--fixtures={tmp_path}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 2
    assert "Failed: video." in done.stdout and "rollscope --help" in done.stdout
