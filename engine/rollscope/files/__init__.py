"""Bytes to plain data. Nothing here knows a framework, imports torch or runs what a file contains."""
