"""A checkpoint format that a plugin defines with two functions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from rollscope.checkpoints.card import Card, EnvHint
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle
from rollscope.policies.live import LivePolicy
from rollscope.policies.protocol import Policy, Setup


class PluggedFormat(Format):
    extras = "statistics"

    def __init__(self, name: str, pattern: str, load: Callable[[Path], Any], env: str | None) -> None:
        self.name, self.title, self.upload = f"plugin:{name}", name, f"a file that matches {pattern}"
        self._pattern, self._load, self._env = pattern, load, env

    def find(self, bundle: Bundle) -> list[Found]:
        return [Found(file.name, (file,)) for file in bundle.named(self._pattern)]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        file = bundle.named(self._pattern)[0]

        def build(setup: Setup) -> Policy:
            # The store keeps a file under its hash, and a loader may go by the extension.
            with TemporaryDirectory() as folder:
                path = Path(folder, PurePosixPath(file.name).name)
                path.write_bytes(file.read())
                try:
                    agent = self._load(path)
                except Exception as error:
                    raise BadInput(
                        f"{file} could not be loaded as {self.title}: {error!r:.300}. "
                        "Check the file and the plugin's loader."
                    ) from error
            return LivePolicy(agent, setup)

        hint = EnvHint(self._env, "the plugin") if self._env else None
        return Reading(Card(self.title, "plugin", None, None, 0, hint, workload="python"), build)
