"""What people call the numbers of each task, and the ways in which it is failed.

Each listed module has `VOCABULARIES`, by a pattern that a task's whole id matches. The first match wins.
"""

MODULES = ("classic", "box2d", "mujoco_tasks", "adroit", "arms")
