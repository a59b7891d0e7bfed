"""The catalogue of environments, their preprocessing and their success rules."""
