"""Finds a way for MuJoCo to draw without a screen."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache

NO_GL = (
    "Videos of this environment need an OpenGL library, and none works here. On Debian or Ubuntu, install "
    "libegl1 and libgl1-mesa-dri (or libosmesa6) and start Rollscope again. The results are not affected."
)
_TRY = "import mujoco; mujoco.GLContext(8, 8).make_current()"
_OFF = ("disable", "disabled", "off", "false", "0")


@cache
def gl_environment() -> dict[str, str]:
    """The variables for a worker that draws. Each backend is tried in a process of its own: it may crash."""
    chosen = os.environ.get("MUJOCO_GL", "").lower()
    if chosen in _OFF:
        return {"MUJOCO_GL": "disable"}
    if sys.platform != "linux":
        return {"MUJOCO_GL": chosen or "glfw"}
    for backend in dict.fromkeys([chosen or "egl", "egl", "osmesa"]):
        variables = {"MUJOCO_GL": backend, "PYOPENGL_PLATFORM": "glx" if backend == "glfw" else backend}
        try:
            command = [sys.executable, "-P", "-c", _TRY]
            subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=120, check=True)
        except subprocess.SubprocessError:
            continue
        return variables
    return {"MUJOCO_GL": "disable"}


def can_draw() -> bool:
    """Asked in a worker."""
    return os.environ.get("MUJOCO_GL", "").lower() not in _OFF
