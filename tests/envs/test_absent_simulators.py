"""Some Pythons have no wheel of a simulator. tests/install runs the commands that these errors give."""

import re
import sys

import pytest

from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from tests.serving import CHECKOUT


@pytest.mark.parametrize(
    ("module", "env", "recipe"),
    [
        ("dm_control", "walker-walk", "requirements.txt"),
        ("Box2D", "BipedalWalker-v3", "Makefile"),
        ("Box2D", "LunarLanderNoVel-v3", "Makefile"),
    ],
)
def test_the_error_gives_the_manuals_commands_and_the_tested_version(monkeypatch, module, env, recipe):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BadInput, match=f"{module}, which is not installed") as refusal:
        catalogue.make(EnvSpec(env))
    commands = re.findall("`(pip [^`]+)`", str(refusal.value))
    manual = (CHECKOUT / "docs" / "environments.md").read_text()
    assert commands and all(command in manual for command in commands)
    assert commands[-1].split()[-1] in (CHECKOUT / recipe).read_text()
