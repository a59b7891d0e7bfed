"""Ways in which a task can be made a little different. docs/perturbations.md says what each one does."""
