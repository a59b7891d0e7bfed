"""Rollscope as pip installs it. `make test-install` runs these; `make test` leaves them out."""

import ast
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.using import expect_playing, figure, finished, press, shown
from tests.serving import CHECKOUT, Server

SOURCES = {
    "engine/rollscope": "rollscope",
    "dashboard/rollscope_dashboard": "rollscope_dashboard",
    "checkpoints": "rollscope/example_checkpoints",
    "docs": "rollscope_dashboard/manual",
}
EXTRAS = ("metaworld", "ray")


@pytest.fixture(scope="module")
def packages(installed):
    folder = Path(installed.python("-c", "import rollscope; print(rollscope.__file__)").strip()).parents[1]
    assert folder.is_relative_to(installed.folder)
    return folder


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return [path.relative_to(folder) for path in paths]


@pytest.mark.parametrize(("source", "target"), SOURCES.items())
def test_no_file_is_missing(packages, source, target):
    wanted = set(files(CHECKOUT / source))
    assert wanted and not wanted - set(files(packages / target))


def test_whatever_the_code_imports_is_installed(installed, packages):
    """Many imports stand inside functions, which the examples do not all reach."""
    modules = set()
    for path in (path for path in packages.glob("rollscope*/**/*.py") if "recipes" not in path.parts):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    # Gymnasium imports pygame, which comes with its extra. dm_control has a test below.
    # Users install PyBullet and Panda themselves, and the errors of their tasks say how.
    optional = {*EXTRAS, "dm_control", "panda_gym", "pybullet"}
    names = {module.partition(".")[0] for module in modules} - optional | {"pygame"}
    assert {"torch", "cv2", "safetensors"} <= names
    code = f"from importlib.util import find_spec; print(*(n for n in {sorted(names)} if not find_spec(n)))"
    assert installed.python("-c", code).split() == []


def test_the_command(installed, packages):
    example = packages / "rollscope" / "example_checkpoints" / "cartpole-strong"
    printed = installed.run(installed.bin / "rollscope", "eval", example, "--episodes", "2", "--json")
    assert json.loads(printed)["summary"]["mean_return"] == 500


@pytest.mark.parametrize(
    ("env", "has_wheels"),
    [
        ("cartpole-balance", "sys.version_info < (3, 13)"),
        ("LunarLander-v3", "sys.version_info < (3, 14) and platform.machine() != 'aarch64'"),
    ],
    ids=["dm_control", "Box2D"],
)
def test_a_simulator_is_there_or_the_commands_in_its_error_install_it(installed, env, has_wheels):
    command = ("rollscope", "eval", "baseline:random", "--env", env, "--episodes", "1", "--json")
    if installed.python("-c", f"import platform, sys; print({has_wheels})").strip() == "False":
        refused = installed.attempt(*command)
        assert refused.returncode == 2, refused.stdout + refused.stderr
        for advice in re.findall("`(pip [^`]+)`", refused.stderr):
            installed.run(*advice.split())
    assert json.loads(installed.run(*command))["summary"]["played"] == 1


@pytest.mark.slow
def test_the_examples_in_the_browser(installed, visit, tmp_path):
    with Server(tmp_path, command=[installed.bin / "rollscope"]) as server:
        page = visit(server.url)
        press(page, "Evaluate the examples")
        finished(page)
        expect(page.get_by_role("row", name="cartpole-strong")).to_contain_text("500")
        assert 0.5 < figure(page, "Success rate")["data"][0]["x"][0] < 1
        expect_playing(shown(page, "video").first)
        assert "Batches and suites" in page.request.get(f"{server.url}rollscope/manual/suites.md").text()
    listed = installed.run(installed.bin / "rollscope", "runs", "--json", "--data-dir", server.data)
    assert {run["name"]: run["summary"]["played"] for run in json.loads(listed)["runs"]} == dict.fromkeys(
        ("cartpole-weak", "cartpole-strong", "fetch-reach", "gp-pendulum"), 50
    )
