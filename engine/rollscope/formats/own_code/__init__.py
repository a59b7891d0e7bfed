"""Checkpoints that code loads: the operator's own function (`--policy`), or a framework (`--trust`).

No format here claims a file unless the operator named it. Finding and reading still run nothing: the code
runs when a worker builds the policy, behind `require_permission`.
"""

from rollscope.formats.own_code.formats import format_named, library_of, trusted_formats

__all__ = ["format_named", "library_of", "trusted_formats"]
