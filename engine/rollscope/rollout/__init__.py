"""The episode loop, and what it keeps of an episode."""
