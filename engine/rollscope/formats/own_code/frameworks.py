"""What the formats of `--trust` share: importing a framework, and explaining why it could not load a file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.own_code import sources
from rollscope.policies.authorship import described

LOADED_BY = "Loaded by"
_PACKAGES = {"stable_baselines3": "stable-baselines3", "sb3_contrib": "sb3-contrib", "sbx": "sbx-rl"}


def installation(module: str) -> str:
    """The command that is still needed before the module can be imported, if any is."""
    return "" if find_spec(module) else f"pip install {_PACKAGES.get(module, module)}"


def framework(module: str) -> ModuleType:
    """By name, since none is among Rollscope's requirements."""
    library = module.partition(".")[0]
    if command := installation(library):
        raise BadInput(
            f"--trust loads this checkpoint with {library}, which is not installed. Run: {command}"
        )
    return import_module(module)


@contextmanager
def trusting(name: str, home: Path) -> Iterator[None]:
    """Around a framework's loader. `home` is the folder in which the checkpoint lay."""
    try:
        with sources.loading(home):
            yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        raise BadInput(f"{name} could not be loaded. {_explained(error)}") from error


def _explained(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"It needs the module {error.name}. Install that or, if it is your own, start Rollscope in the "
            "folder from which training imported it."
        )
    if missing := sources.missing_from_script(error):
        return (
            f"{missing} was defined in the training script. Name that script as well, as in "
            '--plugin train.py. It is imported, so its training belongs under `if __name__ == "__main__":`.'
        )
    return f"{described(error)} {USE_OWN_CODE}"
