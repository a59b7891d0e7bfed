import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.browser.conftest import browser, visit  # noqa: F401
from tests.serving import CHECKOUT


class Environment:
    """A virtual environment in a folder of its own, from which the checkout cannot be imported."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        self.run(os.environ.get("ROLLSCOPE_TEST_PYTHON", sys.executable), "-m", "venv", "venv")

    def attempt(self, *words):
        activated = {**os.environ, "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(words, cwd=self.folder, env=activated, capture_output=True, text=True)

    def run(self, *words):
        ended = self.attempt(*words)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    def python(self, *words):
        return self.run(self.bin / "python", *words)

    def install(self, source):
        """Only what `source` asks for is installed. The pins spare pip a search, and add nothing."""
        pins = re.sub(r"\[.*\]", "", (CHECKOUT / "requirements.txt").read_text())
        (self.folder / "pins.txt").write_text(pins)
        pip = ("-m", "pip", "install", "--no-compile")
        self.python(*pip, re.search("^torch==.*", pins, re.M)[0])
        # uv links the requirements from its cache. pip then installs Rollscope, and whatever is missing.
        uv, where = (sys.executable, "-m", "uv", "pip"), ("--python", self.bin / "python")
        self.attempt(*uv, "install", *where, "--constraint", "pins.txt", source)
        self.run(*uv, "uninstall", *where, "rollscope")
        self.python(*pip, "--constraint", "pins.txt", source)


@pytest.fixture(scope="session")
def installed():
    """A wheel of this checkout, or what ROLLSCOPE_TEST_SOURCE names, such as a git URL.

    ROLLSCOPE_TEST_PYTHON names the Python to install it on.
    """
    # Not pytest's folder, which would keep its two gigabytes for three runs.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every process would compile its imports
        environment = Environment(Path(folder))
        source = os.environ.get("ROLLSCOPE_TEST_SOURCE")
        if source is None:
            # Through the source distribution, so that a file that it lacks is missed as well.
            environment.run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)
            (source,) = environment.folder.glob("dist/*.whl")
        environment.install(source)
        yield environment
