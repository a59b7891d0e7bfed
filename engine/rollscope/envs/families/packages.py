"""The well-known packages of environments. They are the only modules that an id can have imported."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rollscope.errors import BadInput


@dataclass(frozen=True)
class Package:
    module: str
    name: str
    """On PyPI."""
    install: str = ""
    """The commands, where `pip install` with its name is not enough."""

    def load(self, env_id: str) -> None:
        """Imports it, which registers its ids with Gymnasium."""
        commands = self.install or f"`pip install {self.name}`"
        way_out = f"With Rollscope's virtual environment activated, run {commands}."
        if not find_spec(self.module):
            raise BadInput(f"{env_id} needs {self.name}, which is not installed. {way_out}")
        try:
            # Several print a greeting or a release note.
            with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
                import_module(self.module)
        except ImportError as error:
            raise BadInput(
                f"{env_id} needs {self.name}, which cannot be imported ({error!s:.200}). {way_out}"
            ) from error


BULLET = Package("pybullet_envs_gymnasium", "pybullet_envs_gymnasium")
PANDA = Package("panda_gym", "panda-gym")
HIGHWAY = Package("highway_env", "highway-env")
MINIGRID = Package("minigrid", "minigrid")
# It asks for pygame and opencv-python, which would overwrite the pygame-ce and the headless OpenCV in use.
PUSHT = Package(
    "gym_pusht", "gym-pusht", '`pip install "pymunk<7" shapely`, then `pip install --no-deps gym-pusht`'
)
ROBOTICS = Package("gymnasium_robotics", "gymnasium-robotics")
JAX = Package("flax", "JAX and Flax", '`pip install "gymnasium[jax]"`')

_MODULES = {one.module for one in (BULLET, PANDA, HIGHWAY, MINIGRID, PUSHT, ROBOTICS)}
_MODULES |= {"gymnasium", "ale_py", "rollscope"}
_FORMER_MODULES = {"pybullet_envs", "gym_minigrid"}


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Swaps an attribute while an environment is built, where its package offers no option."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def is_catalogued(module: str) -> bool:
    """Whether the catalogue knows the tasks of this module, by its present or its former name."""
    return module.partition(".")[0] in _MODULES | _FORMER_MODULES


def is_foreign(spec: Any) -> bool:
    """Whether an entry of Gymnasium's registry is the user's own, and no catalogued package's."""
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return entry is not None and module.partition(".")[0] not in _MODULES
