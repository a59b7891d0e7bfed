"""A real `rollscope serve` on loopback, for the tests of the page and the API."""

import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
EXAMPLES = CHECKOUT / "checkpoints"
SERVE = (sys.executable, "-m", "rollscope_dashboard", "serve")


class Server:
    def __init__(self, folder, *options, command=SERVE, env=None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.data, self.log = folder / "data", folder / "server.log"
        self.url = f"http://127.0.0.1:{port}/"
        self._command = [*command, "--port", str(port), "--data-dir", str(self.data), *map(str, options)]
        self._env = {**os.environ, **(env or {})}

    def start(self):
        with self.log.open("ab") as log:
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
                time.sleep(0.2)
            except OSError:
                time.sleep(0.2)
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
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
