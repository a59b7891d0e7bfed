"""The physics of any task that holds a MuJoCo model."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rollscope.envs.perturbations import mujoco_model
from rollscope.envs.perturbations.world import World, along_a_line

_ORIGINALS: WeakKeyDictionary[Any, dict[str, np.ndarray]] = WeakKeyDictionary()
"""By model, since several environments may share one."""
_FIELDS: dict[str, dict[str, Any]] = {
    "mass": {"body_mass": ..., "body_inertia": ...},
    "friction": {"geom_friction": np.s_[:, 0], "pair_friction": np.s_[:, :2]},
    "gravity": {"opt.gravity": ...},
    "motor": {"actuator_gear": ...},
    "damping": {"dof_damping": ...},
}
# The mazes and the kitchen hold another environment, and dm_control's tasks hold their `Physics`.
_HOLDERS = ("point_env", "ant_env", "robot_env", "_physics", "physics")
_ABOUT_THE_CENTRE = frozenset(
    ["cinert", "cvel", "cacc", "cfrc_ext", "cfrc_int", "subtree_com", "subtree_linvel", "subtree_angmom"]
)


def simulation_in(env: Any) -> tuple[Any, Any, Any] | None:
    """The model, its data, and the object that holds them."""
    if mujoco := sys.modules.get("mujoco"):
        for holder in (*(getattr(env, name, None) for name in _HOLDERS), env):
            model, data = (getattr(holder, name, None) for name in ("model", "data"))
            model, data = getattr(model, "ptr", model), getattr(data, "ptr", data)
            if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
                return model, data, holder
    return None


def _reads_centre_of_mass(holder: Any) -> bool:
    """Whether the task may observe or reward something that MuJoCo measures from a centre of mass."""
    if hasattr(holder, "named"):  # dm_control's
        return True
    if getattr(holder, "_use_contact_forces", True) is False:  # Ant-v4
        return False
    members = (getattr(one, "fget", one) for cls in type(holder).__mro__ for one in vars(cls).values())
    codes = [one.__code__ for one in members if hasattr(one, "__code__")]
    return any(not _ABOUT_THE_CENTRE.isdisjoint(code.co_names) for code in codes)


class MujocoWorld(World):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._model: Any = None
        self._written: dict[str, np.ndarray] = {}
        self._pushed: tuple[Any, list[int]] = None, []

    def _simulation(self) -> tuple[Any, Any, Any]:
        """Looked up each time, since a task may load another model when it is reset."""
        found = simulation_in(self.env)
        assert found is not None
        return found

    def lacks(self) -> dict[str, str]:
        return mujoco_model.lacks(self._simulation()[0])

    def scale(self, factors: Mapping[str, float]) -> None:
        self._model, _, holder = self._simulation()
        model = self._model
        self.restore()
        originals = _ORIGINALS[model] = {}

        def field(name: str) -> np.ndarray:
            array: np.ndarray = attrgetter(name)(model)
            originals[name] = array.copy()
            return array

        for kind, factor in factors.items():
            for name, entries in _FIELDS[kind].items():
                field(name)[entries] *= factor
        # Not `mj_setConst`, which would also retune the contacts. These two would be wrong if left alone.
        if factor := factors.get("mass", 0):
            # MuJoCo takes the inertia of a simple body, such as a free box, from here.
            field("dof_M0")[:] = (model.dof_M0 - model.dof_armature) * factor + model.dof_armature
            # To the motion this is only a point of reference, but moving it changes the rounding.
            if _reads_centre_of_mass(holder) or mujoco_model.senses_centre_of_mass(model):
                field("body_subtreemass")[:] *= factor
        self._written = {name: attrgetter(name)(model).copy() for name in originals}

    def was_rewritten(self) -> bool:
        return self._simulation()[0] is not self._model or not all(
            np.array_equal(attrgetter(name)(self._model), values) for name, values in self._written.items()
        )

    def restore(self) -> None:
        if self._model is not None:
            for name, original in _ORIGINALS.pop(self._model, {}).items():
                attrgetter(name)(self._model)[...] = original

    def shove(self, speed: float, angle: float) -> None:
        model, data, _ = self._simulation()
        if self._pushed[0] is not model:
            self._pushed = model, mujoco_model.pushed_dofs(model)
        if len(dofs := self._pushed[1]) == 1:
            data.qvel[dofs] += along_a_line(speed, angle)
        else:
            data.qvel[dofs] += speed * math.cos(angle), speed * math.sin(angle)
