"""Sorts files into checkpoints and trials, without opening the weights."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rollscope.files.bundle import Bundle, File, nearest
from rollscope.formats.rllib.roles import WEIGHTS, Role, holds_params, is_named_as_worker, role_of

NUMBERED = re.compile(r"checkpoint[_-]?(\d+)", re.IGNORECASE)
COMPONENTS = frozenset({"policies", "learner_group", "learner", "rl_module", "module_state", "env_runner"})
"""The folders between a checkpoint's own and a policy's."""

# Never read, but claimed, so that no other format takes a learner's state for a policy.
_COMPONENT_FILES = ("state.pkl", "metadata.json")


@dataclass(frozen=True)
class Save:
    """One checkpoint: a folder, or a bare file."""

    path: PurePosixPath
    number: int | None
    files: Mapping[File, Role | None]

    def having(self, role: Role) -> list[File]:
        return [file for file, its in self.files.items() if its is role]


@dataclass(frozen=True)
class Trial:
    path: PurePosixPath
    saves: tuple[Save, ...]
    """In training order."""
    params: tuple[File, ...] = ()
    logs: tuple[File, ...] = ()

    @property
    def files(self) -> tuple[File, ...]:
        return (*(file for save in self.saves for file in save.files), *self.params, *self.logs)


def trials_in(bundle: Bundle) -> list[Trial]:
    """Every trial. A folder with params but no checkpoint is one without `saves`."""
    roles = {file: role_of(file) for file in bundle}
    folders: dict[PurePosixPath, dict[Role | None, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file, role in roles.items():
        folders[file.name.parent][role].append(file)
    for file in filter(is_named_as_worker, bundle):
        # A file that is empty or cut short is known by its company.
        in_company = folders[file.name.parent][Role.MARKER] or folders[file.name.parent.parent][Role.PARAMS]
        if in_company and roles[file] is None:
            roles[file] = Role.WORKER

    trials = []
    for path, saves in _runs(_saves(roles)).items():
        homes = (saves[0].path, *saves[0].path.parents[:2])
        home = next((one for one in homes if folders[one][Role.PARAMS]), None)
        if home is None and saves[0].having(Role.WORKER):
            # Ray 1.x cannot do without params, so they are looked for under any name.
            for one in homes:
                folders[one][Role.PARAMS] = list(filter(holds_params, folders[one][None]))
            home = next((one for one in homes if folders[one][Role.PARAMS]), None)
        home = home or next((one for one in homes[:2] if folders[one][Role.LOG]), path)
        trials.append(Trial(path, saves, tuple(folders[home][Role.PARAMS]), tuple(folders[home][Role.LOG])))
    taken = {file for trial in trials for file in trial.params}
    spare = [
        Trial(folder, (), tuple(files[Role.PARAMS]), tuple(files[Role.LOG]))
        for folder, files in folders.items()
        if files[Role.PARAMS] and taken.isdisjoint(files[Role.PARAMS])
    ]
    if len(trials) == 1 and not trials[0].params and spare:
        # Params that were added afterwards, or given from another folder.
        params = nearest((file for one in spare for file in one.params), trials[0].path)
        if len({file.name.parent for file in params}) == 1:
            return [replace(trials[0], params=tuple(params))]
    return sorted(trials + spare, key=lambda trial: trial.path)


def _saves(roles: Mapping[File, Role | None]) -> list[Save]:
    algorithms = {file.name.parent for file, role in roles.items() if role is Role.ALGORITHM}
    roots = {_root(file, role, algorithms) for file, role in roles.items() if role in WEIGHTS}
    # A MultiRLModule has a state file of its own, and a folder for each module.
    modules = {file.name.parent for file, role in roles.items() if role is Role.MODULE}
    roots -= {folder for folder in modules if folder.parent in modules and folder.name}
    holding = {folder for root in roots for folder in (root, *root.parents)}
    for file, role in roles.items():
        folder = file.name.parent
        begun = role in (Role.MARKER, Role.CONSTRUCTOR) and NUMBERED.fullmatch(folder.name)
        if (begun or role is Role.ALGORITHM) and folder not in holding:
            roots.add(folder)
    # Tune writes a checkpoint under this name, and renames it when it is whole.
    roots = {root for root in roots if "checkpoint_tmp" not in str(root)} or roots

    members: dict[PurePosixPath, dict[File, Role | None]] = {root: {} for root in roots}
    for file, role in roles.items():
        if role in (Role.PARAMS, Role.LOG) or (
            role is None and file.name.name.lower() not in _COMPONENT_FILES
        ):
            continue
        root = next((one for one in (file.name, *file.name.parents) if one in roots), None)
        # A bare checkpoint-N has its metadata beside it.
        bare = file.name.with_name(file.name.name.removesuffix(".tune_metadata") or "-")
        root = bare if bare in roots else root
        if root is not None:
            members[root][file] = role
    return [Save(root, _number(root), files) for root, files in members.items()]


def policy_folder(file: File) -> PurePosixPath:
    """The first RLModule checkpoints keep the weights one folder further down."""
    folder = file.name.parent
    return folder.parent if folder.name == "module_state_dir" else folder


def _root(file: File, role: Role | None, algorithms: set[PurePosixPath]) -> PurePosixPath:
    folder = policy_folder(file)
    if role is Role.WORKER:
        return folder if NUMBERED.fullmatch(folder.name) else file.name
    is_renamed = role is Role.POLICY and file.name.stem.lower() != "policy_state"
    if is_renamed and folder not in algorithms and folder.parent.name != "policies":
        # It has left its own folder, and its neighbours may be unrelated.
        return file.name
    if above := next((one for one in file.name.parents[:5] if one in algorithms), None):
        return above
    if folder.parent.name in COMPONENTS:
        folder = folder.parent
    while folder.name in COMPONENTS and folder.parent.name:
        folder = folder.parent
    return folder


def _number(root: PurePosixPath) -> int | None:
    found = NUMBERED.match(root.name)
    return int(found[1]) if found else None


def _runs(saves: Iterable[Save]) -> dict[PurePosixPath, tuple[Save, ...]]:
    """Numbered checkpoints of one folder are one run. Any other stands alone."""
    runs: dict[PurePosixPath, dict[int, Save]] = defaultdict(dict)
    for save in sorted(saves, key=lambda one: (not NUMBERED.fullmatch(one.path.name), one.path)):
        folder, number = save.path.parent, save.number or 0
        joins = NUMBERED.fullmatch(save.path.name) and number not in runs.get(folder, ())
        is_nameless = save.path.name == "checkpoint" and folder.name and folder not in runs
        runs[folder if joins or is_nameless else save.path].setdefault(number, save)
    return {path: tuple(run[number] for number in sorted(run)) for path, run in runs.items()}
