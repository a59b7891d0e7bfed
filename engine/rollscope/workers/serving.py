"""The work of a GPU's worker while others simulate: hold the policy and each shard's state, and answer."""

from __future__ import annotations

import contextlib
import queue
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener, Pipe, wait
from typing import Any

from rollscope.errors import RollscopeError
from rollscope.policies.protocol import Policy, Streams
from rollscope.workers.executor import WorkerContext
from rollscope.workers.playing import Job, policy_for, watching_memory
from rollscope.workers.served_policy import HEARTBEAT_S, Address, PolicyFailed, describe_failure

LISTENING = "listening"


def load_policy(context: WorkerContext, job: Job) -> None:
    policy_for(context, job)


def serve(context: WorkerContext, job: Job, address: Address) -> None:
    """Reports `LISTENING`, and ends when the first connection, which is its owner's, closes.

    Shards are never joined into one batch: its shape would depend on timing, and decides the last bits.
    One thread answers them all, so the GPU needs room for only one shard's step.
    """
    policy = policy_for(context, job)
    owner: Connection | None = None
    states: dict[Any, Any] = {}
    with _admitting(address) as (bell, arrivals):
        context.report(LISTENING)
        while True:
            context.progress(0)
            for ready in wait([bell, *([owner] if owner else ()), *states], HEARTBEAT_S):
                if ready is owner:
                    return
                if ready is bell:
                    bell.recv_bytes()
                    if owner is None:
                        owner = arrivals.get()
                    else:
                        states[arrivals.get()] = None
                else:
                    _answer(policy, job.spec.device, ready, states)
                    context.progress(0)


def _answer(policy: Policy, device: str, shard: Any, states: dict[Any, Any]) -> None:
    try:
        question, answer = shard.recv(), None
        try:
            with watching_memory(device):
                if isinstance(question, Streams):
                    states[shard] = policy.start(question)
                else:
                    observations, actions, rewards = question
                    answer, states[shard] = policy.act(observations, actions, rewards, states[shard])
        except RollscopeError as error:
            shard.send(error)
        except Exception as error:
            shard.send(PolicyFailed(describe_failure(error)))
        else:
            shard.send(answer)
    except (OSError, EOFError):
        # The shard has ended, or its worker has.
        del states[shard]
        shard.close()


@contextlib.contextmanager
def _admitting(address: Address) -> Iterator[tuple[Connection, queue.SimpleQueue[Connection]]]:
    """Accepts in a thread, which rings the bell once for each connection that knows the key."""
    arrivals: queue.SimpleQueue[Connection] = queue.SimpleQueue()
    closing = threading.Event()

    def admit() -> None:
        while not closing.is_set():
            with contextlib.suppress(AuthenticationError, OSError, EOFError):
                arrivals.put(listener.accept())
                ring.send_bytes(b"!")

    with ExitStack() as held:
        listener = held.enter_context(Listener(address.path, backlog=socket.SOMAXCONN, authkey=address.key))
        bell, ring = map(held.enter_context, Pipe(duplex=False))
        thread = threading.Thread(target=admit, daemon=True)
        thread.start()
        try:
            yield bell, arrivals
        finally:
            closing.set()
            # Closing the listener would not wake the thread.
            with contextlib.suppress(OSError):
                Client(address.path).close()
            thread.join()
