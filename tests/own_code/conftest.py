import sys
import textwrap

import pytest

from rollscope.checkpoints import permission
from rollscope.formats.own_code import sources


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The user's folder, as the working directory of a process that has not been allowed any code."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(permission, "_allowed", set())
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return folder / name

    yield write
    sources._start_afresh(None, ())


@pytest.fixture
def linear(project):
    """A CartPole policy in a format of the user's own, with the function that loads it."""
    project("rules.py", "def decide(weights, observation):\n    return int(weights @ observation > 0)\n")
    project(
        "mine.py",
        """
        import numpy as np
        from rules import decide

        def load(path):
            path.with_name("ran").touch()
            weights = np.array(path.read_text().split(), float)
            return lambda observation: decide(weights, observation)
        """,
    )
    return project("agent.weights", "0 0 1 0.1")
