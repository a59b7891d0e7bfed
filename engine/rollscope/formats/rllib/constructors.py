"""How each component of an RLModule checkpoint was made, from its `class_and_ctor_args.pkl`.

Components are told by their class, since files that were dropped loose have lost their folders.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.signatures import refuse_placeholder
from rollscope.files.text import read_json
from rollscope.formats.rllib.layout import Save, policy_folder
from rollscope.formats.rllib.roles import Role
from rollscope.formats.rllib.saved import Config
from rollscope.formats.rllib.serialised import as_dict, class_name, read_state

PIPELINES = {
    "env_to_module_connector": "EnvToModulePipeline",
    "module_to_env_connector": "ModuleToEnvPipeline",
}
"""The class in each folder of connectors."""


@dataclass(frozen=True)
class Constructor:
    file: File
    name: str
    args: Sequence[Any]
    kwargs: Config

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def settings(self) -> Config:
        """An algorithm has them in one argument, and so has a module in earlier versions."""
        return as_dict(self.args[0] if self.args else self.kwargs.get("config")) or self.kwargs


def constructors_in(save: Save, folder: PurePosixPath) -> Iterator[Constructor]:
    for file in save.having(Role.CONSTRUCTOR):
        if file.name.parent != folder:
            continue
        if "rl_module_metadata" not in file.name.name.lower():
            state = read_state(file, "class", "ctor_args_and_kwargs")
            yield Constructor(file, class_name(state["class"]) or "", *state["ctor_args_and_kwargs"])
            continue
        # What the first RLModule checkpoints have instead.
        refuse_placeholder(file)
        spec = as_dict(as_dict(read_json(file)).get("module_spec_dict"))
        if "module_class" in spec:
            yield Constructor(file, spec["module_class"], (), spec["module_config"])


def algorithm_constructor(save: Save) -> Constructor | None:
    """Env runners and learners get the configuration too, but by keyword."""
    return _only(one for one in constructors_in(save, save.path) if one.args and "env" in one.settings)


def module_constructor(save: Save, weights: File) -> Constructor | None:
    return _only(
        one
        for one in constructors_in(save, policy_folder(weights))
        if "action_space" in one.settings
        and not one.settings.keys() & {"env", "modules", "rl_module_specs"}
        and not one.name.startswith("ray.rllib.connectors.")
    )


def pipeline_constructor(save: Save, name: str) -> Constructor | None:
    """An algorithm without a local env runner keeps its connectors at the top."""
    for folder in (save.path / "env_runner" / name, save.path / name):
        if found := _only(constructors_in(save, folder)):
            return found
    return _only(one for one in constructors_in(save, save.path) if one.short_name == PIPELINES[name])


def only_file(files: Sequence[File]) -> File | None:
    """The one file for a purpose, of which there may be copies."""
    if len(files) > 1 and len({file.sha256() for file in files}) > 1:
        raise BadInput(
            f"{files[0]} and {files[1]} describe different policies or checkpoints, which RLlib tells apart "
            "by their folders alone. Give the checkpoint's folder, or a zip of it."
        )
    return files[0] if files else None


def _only(constructors: Iterable[Constructor]) -> Constructor | None:
    by_file = {one.file: one for one in constructors}
    file = only_file(list(by_file))
    return by_file[file] if file else None
