"""Every refusal ends with a way out, and these tests take it."""

import importlib
import pickle
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import rollscope
from rollscope.errors import BadInput
from rollscope.workspace import load
from tests.own_code.looping import CARTPOLE, returns_in, returns_of
from tests.working import EXAMPLES

pytest_plugins = ["tests.working"]

TRAIN = """
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mixing = torch.nn.Bilinear(4, 4, 2)

        def forward(self, x):
            return self.mixing(x, x.cos()).argmax(-1)
    """


@pytest.fixture
def network(project, monkeypatch):
    monkeypatch.syspath_prepend(project("train.py", TRAIN).parent)
    torch.manual_seed(1)
    yield importlib.import_module("train").Network()
    sys.modules.pop("train", None)


def refusal(path):
    with pytest.raises(BadInput) as caught:
        load([path], {})
    return str(caught.value)


def expected_of(network):
    return returns_of(lambda observation: int(network(torch.as_tensor(observation))))


def test_the_example_for_weights_works_as_it_is_printed(command, network):
    torch.save(network.state_dict(), "weights.pt")
    message = command("eval", "weights.pt", *CARTPOLE).err
    assert "--trust" not in message
    flags = re.search(r"add (--policy) (\S+), with a function like this in (\S+):\n\n(.*)", message, re.S)
    Path(flags[3]).write_text(textwrap.dedent(flags[4]))
    played = command("eval", "weights.pt", *CARTPOLE, flags[1], flags[2], "--json")
    assert returns_in(played.json) == expected_of(network)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "save", [torch.save, lambda one, path: torch.jit.trace(one, torch.ones(1, 4)).save(path)]
)
def test_trust_is_offered_where_it_works(command, network, save):
    save(network, "whole.pt")
    assert "add --trust" in refusal("whole.pt")
    assert "add --trust" in command("sweep", ".", *CARTPOLE).err
    with pytest.raises(BadInput, match=r'(?s)add trust=True.*add policy="my_policy.py:load"'):
        rollscope.load("whole.pt")
    assert returns_in(command("eval", "whole.pt", *CARTPOLE, "--trust", "--json").json) == expected_of(
        network
    )


def test_a_custom_zip_is_offered_its_library():
    class Wave(torch.nn.Tanh):
        pass

    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": Wave}).save("model.zip")
    message = refusal("model.zip")
    assert "stable_baselines3 can load it, which runs the code in it: add --trust" in message
    assert message.count("--trust") == 1


@pytest.mark.parametrize(
    ("content", "is_offered"),
    [
        (np.random.default_rng(0).bytes(999), True),
        (pickle.dumps(Path("an object of some class")), True),
        (pickle.dumps(np.ones(99))[:300], False),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", False),
        (pickle.dumps({"observations": np.ones((9, 3)), "actions": np.ones(9)}), False),
    ],
    ids=["unknown", "object", "cut off", "pointer", "experience"],
)
def test_code_is_not_offered_for_what_no_code_could_play(content, is_offered):
    Path("agent.pkl").write_bytes(content)
    message = refusal("agent.pkl")
    assert ("def load(path):" in message) == is_offered
    assert "--trust" not in message
    assert "ONNX from" not in message


def test_a_wrong_answer_is_no_refusal_of_the_files(command):
    assert "--policy" not in command("inspect", EXAMPLES / "cartpole-weak", "--set", "colour=red").err
