"""Plain data to a policy: one module or folder per checkpoint format."""
