"""The dashboard and the command line: thin callers of the engine."""
