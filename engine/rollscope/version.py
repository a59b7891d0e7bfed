"""Kept here and not in the package's metadata, which a Space does not have: it runs the code uninstalled."""

VERSION = "0.1.0"
