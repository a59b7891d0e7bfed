"""Evaluate reinforcement-learning checkpoints."""
