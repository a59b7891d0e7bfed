"""A policy that another process of this machine holds, as a worker that simulates sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Client, Connection
from typing import Any

import numpy as np

from rollscope.policies.authorship import place_of
from rollscope.policies.protocol import Batch, Streams
from rollscope.rollout.steppers import describe_error
from rollscope.workers.executor import WorkerLost

HEARTBEAT_S = 0.25


@dataclass(frozen=True)
class Address:
    path: str
    """A socket in a private folder, or a named pipe on Windows."""
    key: bytes = field(repr=False)

    def connect(self) -> Connection:
        return Client(self.path, authkey=self.key)


class ServerLost(WorkerLost):
    """The connection broke. Only the parent of both processes can tell why."""


class PolicyFailed(Exception):
    """Holds the description of what a served policy raised, which may not survive being sent."""


def describe_failure(error: Exception) -> str:
    return str(error) if isinstance(error, PolicyFailed) else describe_error(error) + place_of(error)


class ServedPolicy:
    """A shard's state is a connection. The server keeps the real state for as long as that is open."""

    def __init__(self, address: Address, on_waiting: Callable[[], None]) -> None:
        self._address, self._on_waiting = address, on_waiting

    def start(self, streams: Streams) -> Connection:
        try:
            connection = self._address.connect()
        except (OSError, EOFError):
            raise _lost() from None
        self._ask(connection, streams)
        return connection

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: Any
    ) -> tuple[np.ndarray, Connection]:
        return self._ask(state, (observations, previous_actions, previous_rewards)), state

    def _ask(self, connection: Connection, question: object) -> Any:
        try:
            connection.send(question)
            while not connection.poll(HEARTBEAT_S):
                self._on_waiting()
            answer = connection.recv()
        except (OSError, EOFError):
            raise _lost() from None
        if isinstance(answer, Exception):
            connection.close()
            raise answer
        return answer


def _lost() -> ServerLost:
    return ServerLost("The process that serves the policy was lost.")
