"""The catalogued environments. Each listed module has a `FAMILY`; the first to know a name wins."""

MODULES = (
    "classic",
    "masked",
    "mujoco_tasks",
    "robotics",
    "goal_tasks",
    "point_goal",
    "atari",
    "dm_control_tasks",
    "metaworld_tasks",
    "bullet",
    "panda",
    "highway",
    "minigrid_tasks",
    "pusht",
    "jax_tasks",
    "user_envs",
)
