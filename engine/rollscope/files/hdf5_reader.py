"""The process that reads HDF5. A damaged file can crash or hang the C library, so it runs apart.

It is run as a script, and takes a line of JSON for each file. It answers with a length and a pickle.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import math
import pickle
import re
import sys
from typing import IO, Any

import numpy as np

_BUILT_IN_FILTERS = {1, 2, 3}  # Deflate, shuffle and a checksum
_NOT_READ = re.compile(r"_?optimizer(_weights)?|_?(compile_)?metrics|_loss_tracker")
_MARKS = {"layer_names", "layer_names0", "model_config"}
_MOST_OBJECTS, _LONGEST_PATH = 10_000, 2048
_OWN_MEMORY = 2 << 30


class _Refused(Exception):
    pass


def _read(stream: IO[bytes], most_bytes: int) -> tuple[dict[str, Any], ...]:
    """The groups' attributes, the arrays, and where each lies. All are empty unless Keras wrote the file."""
    import h5py

    attributes: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}
    addresses: dict[str, int] = {}
    with h5py.File(stream, "r") as root:
        pending = [("", root)] if not _MARKS.isdisjoint(root.attrs) or "vars" in list(root) else []
        for _ in range(_MOST_OBJECTS):
            if not pending:
                return attributes, arrays, addresses
            path, node = pending.pop()
            addresses[path] = h5py.h5o.get_info(node.id).addr
            if isinstance(node, h5py.Dataset):
                plan = node.id.get_create_plist()
                filters = {plan.get_filter(index)[0] for index in range(plan.get_nfilters())}
                if node.is_virtual or plan.get_external_count() or not filters <= _BUILT_IN_FILTERS:
                    raise _Refused(f"{path:.80} needs another file or a filter plugin")
                if (most_bytes := most_bytes - math.prod(node.shape or ()) * node.dtype.itemsize) < 0:
                    raise _Refused("its arrays are larger than the limit, or far larger than the file")
                if node.dtype.kind in "biuf" and node.shape is not None:
                    arrays[path] = np.asarray(node[()])
                continue
            attributes[path] = {str(key): _text(value) for key, value in node.attrs.items()}
            if (most_bytes := most_bytes - len(str(attributes[path]))) < 0 or len(path) > _LONGEST_PATH:
                break
            for name in node:
                if not isinstance(node.get(name, getlink=True), h5py.HardLink):
                    raise _Refused(f"{name:.80} is a link")
                if path or not _NOT_READ.fullmatch(name):
                    # Some releases on Windows joined the names with backslashes.
                    pending.append((f"{path}/{name}".removeprefix("/").replace("\\", "/"), node[name]))
    raise _Refused("it holds too many groups")


def _text(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [_text(part) for part in value.flat]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _serve() -> None:
    for line in sys.stdin:
        path, most_bytes, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)
        with contextlib.suppress(ImportError, ValueError):  # Only Linux enforces it.
            import resource

            hard = resource.getrlimit(resource.RLIMIT_AS)[1]
            resource.setrlimit(resource.RLIMIT_AS, (_OWN_MEMORY + 3 * most_bytes, hard))
        try:
            with open(path, "rb") as stream:  # noqa: PTH123
                answer = pickle.dumps(_read(stream, most_bytes))
        except _Refused as cause:
            answer = pickle.dumps(str(cause))
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.writelines([len(answer).to_bytes(8, "little"), answer])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
