"""The wrappers that policies were trained behind, by name.

Each module has `STEPS`, which maps a name to a function `(env, task, **args) -> env`. A wrapper that repeats
actions divides `metadata["render_fps"]` accordingly, and none may change the rewards that are reported.
"""

MODULES = ("zoo", "atari", "minigrid_views", "action_masks", "pace", "goals")
