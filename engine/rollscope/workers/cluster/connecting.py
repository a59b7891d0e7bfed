"""Joins a Ray cluster that already exists, or says why it cannot."""

from __future__ import annotations

import logging
import os
import socket
import threading
from concurrent.futures import Future, wait
from importlib.util import find_spec
from urllib.parse import urlsplit

from rollscope.errors import BadInput

_KNOCK_S, _JOIN_S = 5, 45
_joined: list[str] = []


def connect(address: str) -> None:
    """Once per process, which is all that Ray allows. The connection lasts until the process ends."""
    if find_spec("ray") is None:
        raise BadInput("--ray needs Ray, which is not installed. Run: pip install 'rollscope[ray]'")
    if address != "auto":
        _knock(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        known = _joined[-1] if _joined else ray.get_runtime_context().gcs_address
        if address not in ("auto", known):
            raise BadInput(
                f"This process is already connected to the Ray cluster at {known}, and cannot join {address} "
                'too. Give that address or "auto", or start another process.'
            )
        return
    joining: Future[object] = Future()

    def join() -> None:
        try:
            joining.set_result(ray.init(address, logging_level=logging.ERROR, log_to_driver=False))
        except Exception as error:
            joining.set_exception(error)

    # Ray tries for many minutes, and on the main thread it would take over SIGTERM.
    threading.Thread(target=join, daemon=True).start()
    cause = joining.exception() if wait([joining], _JOIN_S).done else f"no answer in {_JOIN_S} s"
    if cause:
        raise BadInput(
            f"The Ray cluster at {address} could not be joined ({cause!s:.300}). Check that this is the "
            "address of its head, that this machine is one of its nodes (if not, use ray://HOST:10001), "
            "that it has the cluster's token, and that both have the same versions of Ray and Python."
        )
    _joined.append(address)


def _knock(address: str) -> None:
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise BadInput(f"{address!r} is not a Ray address. Use HOST:PORT, ray://HOST:PORT or auto.")
    try:
        socket.create_connection((host, port), _KNOCK_S).close()
    except (OSError, UnicodeError) as error:
        raise BadInput(
            f"Nothing answers at {address} ({error}). Start a Ray cluster there (ray start --head), "
            "or correct the address."
        ) from error
