"""What people call the numbers of each task, and the ways in which it is failed.

Each listed module has `VOCABULARIES`, by a pattern that a task's whole id matches. The first match wins.
"""

MODULES = (
    "classic",
    "box2d",
    "toy_text",
    "mujoco_tasks",
    "adroit",
    "arms",
    "shadow_hand",
    "navigation",
    "kitchen",
    "atari",
    "dm_control_tasks",
    "metaworld_tasks",
    "bullet",
    "highway",
    "minigrid_tasks",
    "pusht",
)
