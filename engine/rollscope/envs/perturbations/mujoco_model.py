"""What a MuJoCo model has for a perturbation to act on."""

from __future__ import annotations

from typing import Any

import numpy as np

_LOCKED = 1e5
"""A joint with this much damping is meant to stay still, as in Fetch's base."""
_NEGLIGIBLE = 1e-9


def lacks(model: Any) -> dict[str, str]:
    reasons = {
        "mass": (model.nv, "none of its bodies can move"),
        "friction": (_has_friction(model), "no contact with friction is possible in it"),
        "gravity": (_feels_gravity(model), "its gravity is zero, or acts along none of its joints"),
        "motor": (model.actuator_gear.any(), "it is not moved by actuators"),
        "damping": (model.dof_damping.any(), "its joints have no damping"),
        "push": (pushed_dofs(model), "none of its bodies can move"),
    }
    return {name: reason for name, (has, reason) in reasons.items() if not has}


def senses_centre_of_mass(model: Any) -> bool:
    from mujoco import mjtSensor as kinds

    subtree = (kinds.mjSENS_SUBTREECOM, kinds.mjSENS_SUBTREELINVEL, kinds.mjSENS_SUBTREEANGMOM)
    return bool(np.isin(model.sensor_type, [int(kind) for kind in subtree]).any())


def pushed_dofs(model: Any) -> list[int]:
    """The horizontal two of the first free body, else the first body's level slides, else the first joint."""
    import mujoco

    joints = np.flatnonzero(model.dof_damping[model.jnt_dofadr] < _LOCKED)
    starts, kinds = model.jnt_dofadr[joints], model.jnt_type[joints]
    if len(free := starts[kinds == mujoco.mjtJoint.mjJNT_FREE]):
        return [int(free[0]), int(free[0]) + 1]
    # Fetch's first joint turns its head, which touches nothing.
    on_the_limb = np.isin(starts, _longest_limb(model))
    joints, starts, kinds = joints[on_the_limb], starts[on_the_limb], kinds[on_the_limb]
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    bodies, is_level = model.jnt_bodyid[joints], np.abs(data.xaxis[joints, 2]) < 0.5
    slides = starts[(kinds == mujoco.mjtJoint.mjJNT_SLIDE) & is_level & (bodies == bodies[:1])]
    return slides[:2].tolist() or starts[:1].tolist()


def _longest_limb(model: Any) -> list[int]:
    """The longest chain of degrees of freedom that starts from the first."""
    chains: dict[int, list[int]] = {-1: []}
    for dof, parent in enumerate(model.dof_parentid.tolist()):
        chains[dof] = [*chains[parent], dof]
    return max((chain for chain in chains.values() if chain[:1] == [0]), key=len, default=[])


def _has_friction(model: Any) -> bool:
    """By MuJoCo's rules for which geoms may collide, and for the dimension of their contact."""
    from mujoco import mjtDisableBit as bits

    disabled = model.opt.disableflags
    if disabled & (int(bits.mjDSBL_CONTACT) | int(bits.mjDSBL_CONSTRAINT)):
        return False
    if ((model.pair_dim > 1) & (model.pair_friction[:, 0] > 0)).any():
        return True
    body = model.body_weldid[model.geom_bodyid]
    meets = (model.geom_contype[:, None] & model.geom_conaffinity).astype(bool) & (body[:, None] != body)
    if not disabled & int(bits.mjDSBL_FILTERPARENT):
        is_child = (model.body_weldid[model.body_parentid[body]][:, None] == body) & (body != 0)
        meets &= ~(is_child | is_child.T)
    decides = (meets | meets.T) & (model.geom_priority[:, None] >= model.geom_priority)
    rubs, is_rough = model.geom_condim > 1, model.geom_friction[:, 0] > 0
    # Of two geoms that both decide, the larger of each number holds.
    return bool((decides & rubs[:, None] & (is_rough[:, None] | (decides.T & is_rough))).any())


def _feels_gravity(model: Any) -> bool:
    """In some pose that is not special, as a pole's upright one is."""
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, np.random.default_rng(0).uniform(0.1, 0.5, model.nv), 1)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_fwdVelocity):
        stage(model, data)
    return bool((np.abs(data.qfrc_bias - data.qfrc_gravcomp) > _NEGLIGIBLE).any())
