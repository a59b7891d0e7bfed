"""Sets of seeds, as people type or save them."""

from __future__ import annotations

import re
from pathlib import Path, PurePosixPath

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.text import read_text

_BETWEEN = re.compile(r"""[\s,;\[\]()"']+""")
_SEED = re.compile(r"(0|[1-9][0-9]{0,9})([.]0+)?")
_TITLE = re.compile(r"\W*[^\W\d]")
_COLUMNS = re.compile(r"[,;\t]\W*\w|^\W*seeds?\W*[:=]\W*\d", re.IGNORECASE)
_WAY_OUT = "Give whole numbers, one on each line."


def read_seeds(given: str) -> list[int]:
    """`given` is a file's path, or else the seeds themselves."""
    if not re.fullmatch(r"[\d\s,;]+", given):
        path = Path(given).expanduser()
        if not path.is_file():
            raise BadInput(f"{given:.200} is no file of seeds. Check the path, or list seeds as in 3,8,21.")
        return parse_seeds(read_text(File(PurePosixPath(path.name), path)), path.name)
    return parse_seeds(given, "The list")


def parse_seeds(text: str, name: str) -> list[int]:
    """One line of seeds, or one seed on each line. Comments after `#` and titles above are passed over."""
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        if not rows and _TITLE.match(line):
            if _COLUMNS.search(line):
                raise BadInput(f"{name}, line {number} holds more than a title. Keep only the seeds.")
        elif words := [word for word in _BETWEEN.split(line) if word]:
            rows[number] = words
    for number, words in rows.items():
        if odd := next((word for word in words if not _SEED.fullmatch(word)), None):
            raise BadInput(f"{name}, line {number}: {odd:.40} is not a seed. {_WAY_OUT}")
        # Among several lines, that may be a separator of thousands, a decimal comma or a second column.
        if len(rows) > 1 and len(words) > 1:
            raise BadInput(
                f"{name}, line {number}: {lines[number - 1]:.40} may be one seed or several. {_WAY_OUT}"
            )
    if not rows:
        raise BadInput(f"{name} holds no seeds. {_WAY_OUT}")
    return [int(float(word)) for words in rows.values() for word in words]
