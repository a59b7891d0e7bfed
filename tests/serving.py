"""A real `rollscope serve` on loopback, for the tests of the page and the API."""

import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.forking import Forked

CHECKOUT = Path(__file__).resolve().parents[1]
EXAMPLES = CHECKOUT / "checkpoints"
SERVE = (sys.executable, "-m", "rollscope_dashboard", "serve")
_left_ports = []


def _free_port():
    """The one that a server last left, if possible, since a browser's caches go by the address."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", _left_ports.pop()))
        except (IndexError, OSError):
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """With a `command` or an `env` it starts in a new interpreter, and otherwise in a fork."""

    def __init__(self, folder, *options, command=SERVE, env=None):
        self._port = port = _free_port()
        self._forks = command == SERVE and env is None
        self.data, self.log = folder / "data", folder / "server.log"
        self.url = f"http://127.0.0.1:{port}/"
        self._command = [*command, "--port", str(port), "--data-dir", str(self.data), *map(str, options)]
        self._env = {**os.environ, **(env or {})}

    def start(self):
        with self.log.open("ab") as log:
            if self._forks:
                self.process = Forked(self._command[SERVE.index("serve") :], self.log)
            else:
                self.process = subprocess.Popen(
                    self._command, env=self._env, stdout=log, stderr=log, cwd=self.log.parent
                )
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                urllib.request.urlopen(self.url, timeout=30).close()
                return self
            except urllib.error.HTTPError as refusal:
                if refusal.code == 401:
                    return self
                time.sleep(0.05)
            except OSError:
                time.sleep(0.05)
        self.process.kill()
        raise AssertionError(f"The server did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        _left_ports.append(self._port)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
