"""The masses that MuJoCo gave a model in the days of mujoco-py.

It took a capsule for a cylinder that was longer by half a radius at each end. Today's MuJoCo computes the
round ends exactly, which makes a limb several per cent heavier.
"""

from __future__ import annotations

from typing import Any

import numpy as np

ARGUMENT = "old_capsules"


def restore_old_masses(env: Any) -> None:
    """For one of Gymnasium's MuJoCo tasks. The shapes that collide stay capsules."""
    import mujoco

    model, spec = env.model, mujoco.MjSpec.from_file(env.fullpath)
    spec.compile()  # which numbers the geoms
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
            radius, half_length, _ = model.geom_size[geom.id]
            geom.type, geom.size = mujoco.mjtGeom.mjGEOM_CYLINDER, [radius, half_length + radius / 2, 0]
            geom.pos, geom.quat = model.geom_pos[geom.id], model.geom_quat[geom.id]
            # The other ways of placing it would win over those two.
            geom.fromto, geom.alt.type = np.full(6, np.nan), mujoco.mjtOrientation.mjORIENTATION_QUAT
    old = spec.compile()
    for name in ("body_mass", "body_inertia", "body_ipos", "body_iquat"):
        getattr(model, name)[:] = getattr(old, name)
    # Shortcuts for frames that coincide with a body's inertial one, which may have moved.
    for name in ("body_sameframe", "geom_sameframe", "site_sameframe"):
        getattr(model, name)[:] = getattr(old, name)
    mujoco.mj_setConst(model, mujoco.MjData(model))
