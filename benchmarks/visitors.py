"""Twenty visitors use a hosted server on loopback while a batch runs.

    python -m benchmarks.visitors

Each sends what the page sends: it uploads the sample, starts a run, and then opens a view every one to three
seconds, polling in between as fast as a page does while a run is under way. A browser's own drawing is not
included. The goal is no error, and 95% of the actions answered within a second.
"""

from __future__ import annotations

import random
import secrets
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl

import httpx
import numpy as np

VISITORS = 20
SECONDS = 45
GOAL_S = 1.0
_POLL_S = 0.5


class Visitor:
    def __init__(self, address: str) -> None:
        self._client = httpx.Client(base_url=address, timeout=60)
        self._client.get("/")
        components = self._client.get("/config").json()["components"]
        self._panels = {one["props"].get("elem_id"): one["id"] for one in components}
        self._session = secrets.token_hex(6)
        self.seconds: dict[str, list[float]] = {"action": [], "poll": []}
        self.errors: list[str] = []

    def call(self, place: dict[str, str], kind: str = "action", **call: Any) -> dict[str, Any]:
        body = {
            "component_id": self._panels[f"{place['tab']}-panel"],
            "fn_name": "respond",
            "session_hash": self._session,
            "data": {"place": place, **call},
        }
        started = time.perf_counter()
        response = self._client.post("/gradio_api/component_server/", json=body)
        self.seconds[kind].append(time.perf_counter() - started)
        reply = response.json() if response.is_success else {"problems": [f"HTTP {response.status_code}"]}
        self.errors += reply.get("problems", [])
        return reply

    def act(self, tab: str, action: str, **fields: Any) -> dict[str, str]:
        """Returns the view that the action leads to."""
        return dict(parse_qsl(self.call({"tab": tab}, action=action, fields=fields).get("go", "")[1:]))

    def browse(self, seed: int) -> None:
        chance, end = random.Random(seed), time.monotonic() + SECONDS
        time.sleep(chance.uniform(0, 3))
        self.call({"tab": "checkpoints"})
        sample = {"sample.zip": self._client.get("/rollscope/sample.zip").content}
        card = dict(parse_qsl(self._client.post("/rollscope/upload", files=sample).json()["go"][1:]))
        run = self.act("checkpoints", "run", id=card["id"])
        examples = self.call({"tab": "results"})["sections"][0]["html"].split("id=")[-1][:20]
        views = [card, run, {**run, "sort": "-return"}, {"tab": "results", "id": examples}]
        views += [{"tab": "compare", "ids": f"{run['id']},{examples}"}, {"tab": "evaluate"}]
        while time.monotonic() < end:
            view = chance.choice(views)
            revision = self.call(view).get("revision")
            for _ in range(chance.randint(2, 6)):
                time.sleep(_POLL_S)
                revision = self.call(view, "poll", revision=revision).get("revision")

    def start_batch(self) -> dict[str, str]:
        """Enough to keep the workers busy throughout, in runs short enough for the others to get turns."""
        envs = [
            f"{name}-v{version}"
            for name in ("HalfCheetah", "Swimmer", "HumanoidStandup")
            for version in (4, 5)
        ]
        form = {
            "pick": "",
            "baselines": "baseline:random,baseline:zero",
            "envs": ",".join(envs),
            "episodes": "200",
        }
        return dict(parse_qsl(self.call({"tab": "evaluate", **form}, action="start")["go"][1:]))


def _wait_for(address: str) -> None:
    for _ in range(240):
        try:
            httpx.get(address)
            return
        except httpx.TransportError:
            time.sleep(0.5)
    raise TimeoutError("The server did not start.")


def main() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as folder:
        options = ["--hosted", "--workers", "2", "--port", str(port), "--data-dir", folder]
        server = subprocess.Popen(
            [sys.executable, "-m", "rollscope_dashboard", *options], stdout=subprocess.DEVNULL
        )
        try:
            _wait_for(address)
            host, *visitors = (Visitor(address) for _ in range(VISITORS + 1))
            batch = host.start_batch()
            with ThreadPoolExecutor(VISITORS) as threads:
                list(threads.map(Visitor.browse, visitors, range(VISITORS)))
            busy = host.call(batch)["busy"]
        finally:
            server.terminate()
            server.wait()
    errors = [error for visitor in (host, *visitors) for error in visitor.errors]
    worst = 0.0
    for kind in ("action", "poll"):
        seconds = [one for visitor in visitors for one in visitor.seconds[kind]]
        median, tail = np.percentile(seconds, [50, 95])
        worst = max(worst, tail)
        print(f"{len(seconds):,} {kind}s: median {median:.2f} s, 95th percentile {tail:.2f} s")
    print(
        f"{len(errors)} errors {sorted(set(errors))}; the batch {'ran' if busy else 'did not run'} throughout"
    )
    met = busy and not errors and worst <= GOAL_S
    print(f"The goal ({VISITORS} visitors, no errors, within {GOAL_S:g} s) is {'met' if met else 'missed'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
