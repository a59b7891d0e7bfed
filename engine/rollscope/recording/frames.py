"""Pictures of an environment, or of what its policy sees."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from rollscope.envs.spaces import is_image
from rollscope.errors import BadInput

if TYPE_CHECKING:
    import gymnasium as gym

_INNER = ("point_env", "ant_env", "robot_env")


def camera(env: gym.Env[Any, Any], *, fine: bool = False) -> Callable[[], np.ndarray]:
    """A function that draws the environment as it is now, without changing it.

    `fine` keeps MuJoCo's shadows, reflections and multisampling.
    """
    simulator: Any = env.unwrapped
    # The mazes and the kitchen each hold the environment that simulates them.
    simulator = next((vars(simulator)[name] for name in _INNER if name in vars(simulator)), simulator)
    draw = env.render
    # Where the pictures are the observations, drawing them another way would change the episode.
    if hasattr(simulator, "mujoco_renderer") and not is_image(env.observation_space.shape or ()):
        draw = _mujoco_camera(env, simulator, fine)
    elif hasattr(simulator, "draws_finely"):
        simulator.draws_finely = fine

    def frame() -> np.ndarray:
        try:
            picture = draw()
        except NotImplementedError:
            picture = None
        if not isinstance(picture, np.ndarray) or picture.ndim != 3:
            raise BadInput(
                'This environment draws no pictures. Make its render() return RGB frames ("rgb_array").'
            )
        return picture[..., :3]

    return frame


def _mujoco_camera(env: gym.Env[Any, Any], simulator: Any, fine: bool) -> Callable[[], Any]:
    import mujoco

    model, data = simulator.model, simulator.data
    if not fine:
        # In software, shadows, reflections and multisampling make a frame about twelve times as costly.
        model.vis.quality.offsamples = 0
        model.light_castshadow[:] = False
        model.mat_reflectance[:] = 0
    renderer, track = simulator.mujoco_renderer, mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if track >= 0 and simulator is env.unwrapped and renderer.camera_id in (None, -1):
        # Gymnasium 1.4 leaves its camera at the start, so a good policy soon runs out of the picture.
        renderer.camera_id = track
        _extend_floor(model, np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE))
    saved = copy(data)

    def draw() -> Any:
        # Drawing a Fetch task runs `mj_forward`, which would change the next step.
        mujoco.mj_copyData(saved, model, data)
        if not np.isclose(model.body_subtreemass[0], mass := model.body_mass.sum()):
            # Under the perturbation `mass`, the centre of mass that cameras follow may be left scaled.
            data.subtree_com[:] *= model.body_subtreemass[0] / mass
            mujoco.mj_camlight(model, data)
        picture = env.render()
        mujoco.mj_copyData(data, model, saved)
        return picture

    return draw


def _extend_floor(model: Any, planes: np.ndarray) -> None:
    """A plane holds a runner up everywhere, but is drawn without an edge only if its size is zero."""
    for plane in planes:
        material, size = model.geom_matid[plane], model.geom_size[plane, :2]
        if material >= 0 and size.all() and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= size
        size[:] = 0


def observation_picture(observation: np.ndarray) -> np.ndarray:
    """An image observation as RGB: colour if it has three channels, else its channels side by side."""
    image = observation if observation.ndim == 3 else observation[..., None]
    if image.shape[0] < image.shape[-1]:
        image = np.moveaxis(image, 0, -1)
    if image.dtype != np.uint8:
        # Trainers scale pixels to 0..1 or to -1..1; only the second gives negative values.
        unit = (image + 1) / 2 if image.min() < 0 else image if image.max() <= 1 else image / 255
        image = (np.clip(unit, 0, 1) * 255).round().astype(np.uint8)
    channels = image.shape[-1]
    if channels % 3 == 0:
        return np.concatenate(np.split(image, channels // 3, axis=-1), axis=1)
    return np.concatenate(np.split(image, channels, axis=-1), axis=1).repeat(3, axis=-1)
