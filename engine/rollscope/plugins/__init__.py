"""The user's own code: loading it, and what it can register."""
