"""The catalogued environments. Each listed module has a `FAMILY`; the first to know a name wins."""

MODULES = (
    "classic",
    "mujoco_tasks",
    "robotics",
)
