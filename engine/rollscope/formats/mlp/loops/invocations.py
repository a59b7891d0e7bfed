"""The ways in which a script may have been started: for which environment, and with which options."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from rollscope.checkpoints.env_names import named_tasks
from rollscope.checkpoints.statistics.moments import words_of
from rollscope.envs import catalogue
from rollscope.files.bundle import File, nearest
from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import syntax
from rollscope.formats.mlp.loops.games import game_named
from rollscope.formats.mlp.loops.holdings import Holdings
from rollscope.formats.mlp.loops.sources import Sources, read_settings
from rollscope.formats.mlp.loops.values import TYPED, Unknown

_MOST_IDS, _MOST_SEEN_IDS, _MOST_VALUES, _MOST_OPTIONS, _NEAREST_PARTS = 3, 64, 6, 8, 3
_ID = re.compile(r"(?:MiniGrid-[A-Za-z0-9-]{2,40}?|(?:ALE/)?[A-Za-z][A-Za-z0-9]{2,40})-v\d")
_OF_THE_ENVIRONMENT = re.compile(r"(?i)(gym_?)?(env|environment|game|task)(_?(name|id))?")
_OF_THE_NETWORK = re.compile(r"(?i)duel|nois[ye]_?(net|dqn)|noisy|continuous|discrete|lstm|gru|recurrent")
_OF_THE_BOUNDS = re.compile(r"(?i)max_?action|action_?(scale|bound|high|lim|range|max)")
_SETTINGS = "the file of settings"


@dataclass(frozen=True)
class Invocation:
    env_id: str = ""
    """It takes the place of the one that the scripts make, unless it is empty."""
    is_named: bool = False
    """The file's path names that environment. Any other only has its spaces, so a script is not told."""
    option: str = ""
    value: Any = None


@dataclass(frozen=True)
class Option:
    name: str
    values: Sequence[str | bool | File]
    """Those other than its default."""
    is_typed: bool
    """It has no default."""
    is_open: bool = False
    """It may have been left out, or given a value that the scripts do not spell."""

    def named_by(self, weights: PurePosixPath) -> list[Any]:
        words = set(_words(weights))

        def label(value: str | bool | File) -> str:
            return (
                value.name.stem if isinstance(value, File) else value if isinstance(value, str) else self.name
            )

        return [
            one
            for one in self._own(weights) or self.values
            if (own := set(words_of(label(one)))) and own <= words
        ]

    def likely(self, weights: PurePosixPath) -> list[Any]:
        """Empty if there are too many to try."""
        is_idle = isinstance(self.values[0], bool) and not _OF_THE_NETWORK.search(self.name)
        values = self.named_by(weights) or ([] if is_idle else self._own(weights) or list(self.values))
        return values if len(values) <= _MOST_VALUES else []

    def _own(self, weights: PurePosixPath) -> list[Any]:
        """The nearest files, if they lie in a folder of the weights' run. Another run's are no likelier."""
        files = nearest([one for one in self.values if isinstance(one, File)], weights)
        own = [one for one in files if weights.is_relative_to(one.name.parent)]
        return own if len(files) < len(self.values) and own == files else []


class CommandLine:
    """Answers a script as one invocation would, and notes what another could answer."""

    def __init__(self, invocation: Invocation, sources: Sources, entry: Script) -> None:
        self._invocation, self._sources, self._entry = invocation, sources, entry
        self.env_id = invocation.env_id
        self._options: dict[str, Option] = {}
        self._defaults: set[str] = set()
        self._swapped: set[str] = set()
        """The ids of the script's own environments, and of the one that took their place behind its back."""

    def made(self, own: Any) -> Any:
        """The id of the environment that is made for this one."""
        if self.env_id and isinstance(own, str) and own != self.env_id:
            self._swapped |= {_unversioned(own), _unversioned(self.env_id)}
        return self.env_id or own

    @property
    def keeps_another_s_branches(self) -> bool:
        scripts = self._sources.related(self._entry) if self._swapped else []
        texts = (text for one in scripts for own in syntax.compared_texts(one).values() for text in own)
        return not self._swapped.isdisjoint(map(_unversioned, texts))

    @property
    def options(self) -> list[Option]:
        """First those that have to be typed, and last the flags."""
        listed = sorted(
            self._options.values(), key=lambda one: (not one.is_typed, one.values[0] in (True, False))
        )
        return listed[:_MOST_OPTIONS]

    def option(self, name: str, default: Any, choices: Any, is_needed: bool) -> Any:
        if self.env_id and _OF_THE_BOUNDS.search(name) and isinstance(default, int | float):
            return Unknown(frozenset([TYPED]))
        self._defaults |= {default} if isinstance(default, str) else set()
        if not (is_listed := isinstance(choices, list | tuple | dict)):
            scripts = self._sources.related(self._entry)
            choices = [one for script in scripts for one in syntax.compared_texts(script).get(name, ())]
        texts, is_typed = [one for one in choices if isinstance(one, str)], isinstance(default, Unknown)
        if _OF_THE_ENVIRONMENT.fullmatch(name) and all(map(_ID.fullmatch, texts)):
            takes_ids = is_typed or (isinstance(default, str) and _ID.fullmatch(default))
            return self.told(default) if takes_ids else default
        others = [not default] if isinstance(default, bool) else [one for one in texts if one != default]
        is_open = is_typed and not (is_listed and is_needed)
        return self._answer(Option(name, list(dict.fromkeys(others)), is_typed, is_open), default)

    def key(self, table: dict[Any, Any], typed: Unknown) -> Any:
        keys = list(table) if all(isinstance(one, str) for one in table) else []
        return self._answer(Option(f"one of {keys}", keys, is_typed=True), typed)

    def module(self, name: Unknown) -> Any:
        """For one that is imported by a typed name: those beside the script that define what it uses."""
        used = {one.attr for one in self._entry.nodes if isinstance(one, ast.Attribute)}
        own, names = PurePosixPath(self._sources.path(self._entry)), []
        for script, file in self._sources.scripts.items() if TYPED in name.marks else ():
            defined = {getattr(one, "name", "") for one in (script.tree.body if script.tree else ())}
            if file.name.parent == own.parent and file.name != own and not used.isdisjoint(defined):
                names.append(file.name.stem)
        return self._answer(Option("the module", names, is_typed=True), name)

    def told(self, own: Any) -> Any:
        """The id of the environment, where the script would see this one."""
        if not self.env_id:
            return own
        return (
            self.env_id
            if self._invocation.is_named and _ID.fullmatch(self.env_id)
            else Unknown(frozenset([TYPED]))
        )

    def settings(self, path: Any) -> File | None:
        files = self._sources.settings_files(path, self._entry)
        if len(files) != 1 or not isinstance(path, str):
            return self._answer(Option(_SETTINGS, files, is_typed=True), None)
        own = files[0]
        every = self._sources.settings_files(None, self._entry) if path in self._defaults else []
        others = [one for one in every if one != own and one.name.parent == own.name.parent]
        # A default that is written for another environment says nothing about this one.
        ids = set(map(_unversioned, _ID.findall(repr(read_settings(own)))))
        is_foreign = bool(others and ids and self.env_id) and _unversioned(self.env_id) not in ids
        return self._answer(Option(_SETTINGS, others, is_typed=is_foreign), None if is_foreign else own)

    def _answer(self, option: Option, default: Any) -> Any:
        if option.values:
            self._options.setdefault(option.name, option)
        values = [*option.values, None] if option.is_open else option.values
        is_given = option.name == self._invocation.option and self._invocation.value in values
        return self._invocation.value if is_given else default


def other_environments(sources: Sources, entry: Script, holdings: Holdings) -> Iterator[Invocation]:
    """Those that the file's path names, and then the scripts', unless these write theirs into the call."""
    texts = [one.text or "" for one in sources.related(entry)]
    if not any(re.search(r"\bmake\w*\(\s*[^\s'\"]", text) for text in texts):
        return
    path, sizes = sources.project.weights, {size for one in holdings.tensors.values() for size in one.shape}
    words = _words(path)
    phrases = {"".join(words[at:end]) for at in range(len(words)) for end in range(at + 1, at + 6)}

    def is_named(env_id: str) -> bool:
        return re.sub(r"^ALE/|(NoFrameskip|Deterministic)?-v\d+$", "", env_id).lower() in phrases

    def fits(env_id: str) -> bool:
        with suppress(ValueError):
            spaces = game_named(env_id, {}).observations
            return holdings.is_keras or spaces.width in sizes or len(spaces.sizes) > 1
        return False

    named = [env_id for _, env_id, _ in named_tasks([path])]
    named += [one[0].upper() + one[1:] for one in _ID.findall("/".join(path.parts[-_NEAREST_PARTS:]))]
    written = list(dict.fromkeys(_ID.findall("\n".join(texts))))[:_MOST_SEEN_IDS]
    own = [one for one in written if is_named(one)]
    # Without a version, so that it does not become the default. Atari's ids differ in more than that.
    tasks = (one.id for one in catalogue.tasks() if one.family != "Atari" and is_named(one.id))
    bare = [] if own or named else [one.rpartition("-v")[0] for one in tasks]
    likeliest = [*named, *sorted([*own, *bare], key=len, reverse=True)]
    ids = dict.fromkeys([*likeliest, *sorted(written, key=lambda one: not fits(one))])
    yield from (Invocation(one, one in likeliest) for one in list(ids)[:_MOST_IDS])


def only_race(scripts: Iterable[Script]) -> bool:
    """Whether they name CarRacing, and no Atari game."""
    ids = {one for script in scripts for one in _ID.findall(script.text or "")}
    if not any(one.startswith("CarRacing-") for one in ids):
        return False
    for env_id in sorted(ids)[:_MOST_SEEN_IDS]:
        with suppress(ValueError):
            if game_named(env_id, {}).skips is not None:
                return False
    return True


def _unversioned(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id)


def _words(weights: PurePosixPath) -> list[str]:
    return words_of("/".join(weights.parts[-_NEAREST_PARTS:]))
