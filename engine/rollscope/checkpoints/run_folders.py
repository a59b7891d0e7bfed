"""Runs of the libraries that save bare weights, and describe the network in a configuration beside them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from rollscope.checkpoints.format import Found
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.recognising import content_of
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, file_at, nearest
from rollscope.files.damage import reading
from rollscope.files.links import is_file
from rollscope.files.pickles import is_pickle, is_torch_file, mentions, read_pickle
from rollscope.files.text import read_text

AnyPath = TypeVar("AnyPath", Path, PurePosixPath)

_FOLDERS_OF_WEIGHTS = ("nn", "checkpoints")
_FOLDERS_OF_CONFIGS = ("", "params", ".hydra")
_TEXTS = (".yaml", ".yml", ".json")
# Genesis's training scripts pickle their configurations together.
_PICKLED = "cfgs.pkl"
_LARGEST_CONFIG = 1 << 20
_NAMES_BYTES = 1 << 18


@dataclass(frozen=True)
class Config:
    """Empty where there is none."""

    content: Mapping[str, Any]
    origin: str = ""

    def __bool__(self) -> bool:
        return bool(self.origin)

    def get(self, *keys: str, default: Any = None) -> Any:
        value: Any = self.content
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return default if value is None else value

    def part(self, *keys: str) -> Config:
        content = self.get(*keys)
        return Config(content, self.origin) if isinstance(content, Mapping) else Config({})


@dataclass(frozen=True)
class Configs:
    """One library's. Each holds the text `word`, and somewhere a mapping that `accepts` knows."""

    word: str
    accepts: Callable[[Config], bool]

    def read(self, file: File) -> Config | None:
        with suppress(BadInput), reading(file.name):
            if file.name.name == _PICKLED and file.size <= _LARGEST_CONFIG:
                content = read_pickle(file)
            elif file.name.suffix.lower() in _TEXTS and file.size <= _LARGEST_CONFIG:
                content = content_of(file) if self.word in read_text(file) else None
            else:
                return None
            return next(
                filter(self.accepts, (Config(one, file.name.name) for one in _mappings(content))), None
            )
        return None

    def found(self, trainings: Mapping[PurePosixPath, Sequence[File]], bundle: Bundle) -> list[Found]:
        """Each training with the configurations of its run or, failing those, the nearest of no run."""
        runs = [run_folder(files[0].name) for files in trainings.values()]
        configs = [file for file in bundle if self.read(file)] if trainings else []
        homes = {run: [run / name for name in (*_FOLDERS_OF_CONFIGS, *_FOLDERS_OF_WEIGHTS)] for run in runs}
        taken = {folder for folders in homes.values() for folder in folders}
        spare = [file for file in configs if file.name.parent not in taken]
        found = []
        for (path, files), run in zip(trainings.items(), runs, strict=True):
            own = [file for file in configs if file.name.parent in homes[run]] or nearest(spare, path)
            is_whole_run = run.name and runs.count(run) == 1 and all(path != file.name for file in files)
            found.append(Found(run if is_whole_run else path, (*files, *own)))
        return found

    def on_disk(self, path: Path, is_own: Callable[[File], bool]) -> list[Path]:
        """For a checkpoint, or a run's folder of checkpoints, that was named without the rest of the run."""
        named = path.glob("*") if path.name in _FOLDERS_OF_WEIGHTS and not is_file(path) else [path]
        weights = next((one for one in named if is_file(one) and is_own(file_at(one))), None)
        if weights is None:
            return []
        run = run_folder(weights)
        folders = {weights.parent, *(run / name for name in _FOLDERS_OF_CONFIGS)}
        paths = sorted(one for folder in folders for one in folder.glob("*") if is_file(one))
        # From the Hub, that one is fetched by its name.
        return [one for one in paths if one == run / "params" / "agent.yaml" or self.read(file_at(one))]

    def choose(self, bundle: Bundle, fits: Callable[[Config], bool], questions: Questions) -> Config:
        """Among those that describe layers of the checkpoint's sizes."""
        fitting: dict[str, Config] = {}
        for file in bundle:
            config = self.read(file)
            if config and fits(config) and all(config.content != one.content for one in fitting.values()):
                fitting[str(file) if config.origin in fitting else config.origin] = config
        if not fitting:
            return Config({})
        help = "Which configuration the agent was trained with, if any of these."
        only = next(iter(fitting)) if len(fitting) == 1 else None
        answer = questions.ask(
            "agent_config",
            help,
            [*fitting, "none"],
            default=only,
            origin="the layers' sizes",
            likely=() if only else list(fitting),
        )
        return fitting.get(answer or "", Config({}))


def run_folder(weights: AnyPath) -> AnyPath:
    return weights.parent.parent if weights.parent.name in _FOLDERS_OF_WEIGHTS else weights.parent


def holds(file: File, *words: str) -> bool:
    """Whether it is a pickle or a torch file that names one of the words early on. A damaged one does not."""
    try:
        return (is_torch_file(file) or is_pickle(file)) and mentions(file, *words, within=_NAMES_BYTES)
    except (BadInput, OSError):
        return False


def _mappings(content: Any, depth: int = 3) -> Iterator[Mapping[str, Any]]:
    if isinstance(content, dict):
        yield content
    if depth and isinstance(content, dict | list | tuple):
        for part in content.values() if isinstance(content, dict) else content:
            yield from _mappings(part, depth - 1)
