"""The one door into the engine."""
