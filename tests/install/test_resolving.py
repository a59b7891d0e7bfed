"""The declared dependencies can be had together, from wheels. This reads only their metadata."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from tests.serving import CHECKOUT

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
LINUX = "x86_64-manylinux_2_28"
OTHER_PLATFORMS = ("aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc")
# What a Space's build puts on the same pip command as requirements.txt. The cap on torch is ZeroGPU's.
SPACE_ADDS = "gradio[oauth,mcp]=={sdk_version} uvicorn>=0.14.0 websockets>=10.4 spaces torch<=2.13.0"


@pytest.fixture(scope="module")
def resolve():
    """Gives the names of what would be installed. It asks the index that pip is set to use."""
    settings = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    variables = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "15.0"}
    if indexes := dict(re.findall(r"^(.+)\.index-url='(.+)'$", settings, re.M)):
        variables["UV_DEFAULT_INDEX"] = indexes.get(":env:") or indexes.get("install") or indexes["global"]

    def names(file, python, platform=LINUX, added=()):
        command = [sys.executable, "-m", "uv", "pip", "compile", file, "-", "--only-binary", ":all:"]
        command += ["--python", sys.executable, "--python-version", python, "--python-platform", platform]
        ended = subprocess.run(
            command, input="\n".join(added), cwd=CHECKOUT, env=variables, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return set(re.findall(r"^([\w-]+)==", ended.stdout, re.M))

    return names


def test_a_space_can_add_its_own_packages(resolve):
    space = yaml.safe_load((CHECKOUT / "README.md").read_text().split("---")[1])
    added = SPACE_ADDS.format(**space).split()
    # A Space runs no command but pip's, so its Python must be one that gets every simulator.
    assert {"mcp", "box2d", "dm-control"} <= resolve("requirements.txt", space["python_version"], added=added)


def test_no_other_python_is_promised():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    promised = SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    assert tuple(promised) == PYTHONS


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("file", ["requirements.txt", "pyproject.toml"])
def test_each_python_installs_from_wheels(resolve, file, python):
    names = resolve(file, python)
    assert {"dm-env", "lxml"} <= names
    assert ("dm-control" in names) == (python in ("3.11", "3.12"))
    assert ("box2d" in names) == (python != "3.14")


@pytest.mark.parametrize("python", [PYTHONS[0], PYTHONS[-1]])
@pytest.mark.parametrize("platform", OTHER_PLATFORMS)
def test_other_platforms_install_from_wheels(resolve, platform, python):
    assert "mujoco" in resolve("requirements.txt", python, platform)
