"""What is said when there is no cluster to use. None of this needs Ray."""

import socket

import pytest

import rollscope
from rollscope.workers.cluster import connecting
from rollscope_dashboard.server import launch

pytest_plugins = ["tests.working"]


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("words", ["eval baseline:zero --env Counter", "sweep ."])
@pytest.mark.parametrize(
    ("installed", "address", "cause"),
    [(None, None, "rollscope[ray]"), (True, None, "Nothing answers"), (True, "local", "not a Ray address")],
)
def test_commands(command, closed_port, monkeypatch, words, installed, address, cause):
    monkeypatch.setattr(connecting, "find_spec", lambda name: installed)
    ended = command(*words.split(), "--ray", address or closed_port)
    assert ended.status == 2 and cause in ended.err


@pytest.mark.parametrize(("hosted", "cause"), [(False, "Nothing answers"), (True, "strangers")])
def test_the_server(closed_port, monkeypatch, hosted, cause):
    monkeypatch.setattr(connecting, "find_spec", lambda name: True)
    settings = launch.ServerOptions(ray=closed_port, hosted=hosted)
    with pytest.raises(rollscope.BadInput, match=cause), launch.running(settings, print):
        pass


def test_a_python_object_cannot_be_sent(closed_port):
    with pytest.raises(rollscope.BadInput, match="cannot be sent"):
        rollscope.evaluate(lambda observation: 0, "CartPole-v1", ray=closed_port)
