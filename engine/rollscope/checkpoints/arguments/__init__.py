"""The arguments that a project's scripts give an environment, which few checkpoints record."""
