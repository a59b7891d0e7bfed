"""The catalogued environments. Each listed module has a `FAMILY`; the first to know a name wins."""

MODULES = (
    "classic",
    "masked",
    "mujoco_tasks",
    "robotics",
    "point_goal",
    "atari",
    "dm_control_tasks",
    "metaworld_tasks",
    "user_envs",
)
