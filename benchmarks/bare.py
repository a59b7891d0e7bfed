"""Import this first to reach the formats' arithmetic on a machine that has only torch and NumPy.

A format's `__init__` is its reader, which needs Gymnasium and YAML. Its networks and kernels do not, so where
the reader cannot be imported, the package is entered without it.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def _enter(package: str) -> None:
    try:
        import_module(package)
    except ModuleNotFoundError:
        spec = find_spec(package)
        assert spec is not None
        sys.modules[package] = module_from_spec(spec)


_enter("rollscope.formats.gp")
_enter("rollscope.formats.tdmpc2")
