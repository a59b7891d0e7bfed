"""Whether a run's environment and its copy of Spinning Up leave observations and actions as they are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from rollscope.files.bundle import File
from rollscope.files.pickles import read_pickle
from rollscope.files.records import Record
from rollscope.formats.mlp.scripts.classes import UNFOLLOWED, Sizes, endings_of, matches
from rollscope.formats.mlp.scripts.operations import CHOICE
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.signs import signs_around
from rollscope.formats.mlp.scripts.values import OPAQUE, Fails

_OF_MAKE = re.compile(
    r"gym(nasium)?\.[\w.]+\.(TimeLimit|OrderEnforcing|PassiveEnvChecker|StepAPICompatibility)"
)
_MOST_WRAPPERS = 6


def is_plain_environment(file: File) -> bool:
    """Whether a `vars.pkl` holds one of Gym's own, with only the wrappers that `gym.make` adds."""
    saved = read_pickle(file)
    env = saved.get("env") if isinstance(saved, dict) else None
    for _ in range(_MOST_WRAPPERS):
        if isinstance(env, Record) and _OF_MAKE.fullmatch(env.name):
            env = env.attributes.get("env")
    return isinstance(env, Record) and env.name.startswith(("gym.envs.", "gymnasium.envs."))


def only_calls_its_layers(
    kind: str, sizes: Sizes, path: Sequence[str], model: PurePosixPath, sources: Sequence[File]
) -> bool:
    """Whether the class of that dotted name does, and the scripts that train it add nothing."""
    *packages, name = kind.split(".")
    homes = [file for file in sources if str(file).endswith(f"/{'/'.join(packages)}.py")]
    if len(homes) != 1:
        return False
    with suppress(*UNFOLLOWED, Fails):
        whole = Project(sources, model)
        package = re.compile(rf"\b{re.escape(packages[-2:][0])}\b")
        users = {one for one in whole.mentioning(".setup_pytorch_saver(") if package.search(one.text or "")}
        own = (
            file
            for one, file in whole.files.items()
            if one in users or file.name.parent == homes[0].name.parent
        )
        project = Project(own, homes[0].name)
        found = [
            one
            for one in matches(project, sizes, path[-1])
            if one.name == name and project.files[one.kind.script] == homes[0]
        ]
        # The file names the activations, which the class is given.
        trunks = {
            tuple(step if str(step)[0] == "@" else OPAQUE for step in trunk)
            for one in found
            for trunk in one.trunks
        }
        plain = tuple(step for layer in path for step in (OPAQUE, f"@{layer}"))[1:]
        endings = {end for one in found for end in endings_of(one)}
        if trunks != {plain} or not endings or not endings <= {(), (CHOICE,)}:
            return False
        followed = {node for one in found for node in one.followed}
        signs = signs_around(project, list(project.files), name, followed)
        is_changed = signs.changes_observations or signs.changes_actions or signs.clips_actions
        return not (is_changed or signs.squashes or signs.stretches)
    return False
