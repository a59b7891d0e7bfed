"""Sets of seeds, as people type or save them."""

from __future__ import annotations

import re
from pathlib import Path, PurePosixPath

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.text import read_text

_BETWEEN = re.compile(r"""[\s,;\[\]()"']+""")
_SEED = re.compile(r"(0|[1-9][0-9]{0,9})([.]0+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([,.' ][0-9]{3})+")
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
    """Comments after `#` and titles above the first seed are passed over."""
    lines = [line.partition("#")[0].strip().strip(",;").strip() for line in text.splitlines()]
    is_column = sum(map(bool, lines)) > 1
    seeds: list[int] = []
    for number, line in enumerate(lines, 1):
        words = [word for word in _BETWEEN.split(line) if word]
        if is_column and _THOUSANDS.fullmatch(line.strip('"')):
            raise BadInput(f"{name}, line {number}: {line} may be one seed or several. {_WAY_OUT}")
        if not seeds and any(letter.isalpha() for letter in line) and not line.lstrip("-")[0].isdigit():
            if re.search(r"(?i)\bseeds?\W*[,;\t]\W*\w|[,;\t]\W*seeds?\W*$|\bseeds?\W*[:=]\W*\d", line):
                raise BadInput(f"{name}, line {number} holds more than a title. Keep only the seeds.")
            continue
        if odd := next((word for word in words if not _SEED.fullmatch(word)), None):
            raise BadInput(f"{name}, line {number}: {odd:.40} is not a seed. {_WAY_OUT}")
        seeds += [int(float(word)) for word in words]
    if not seeds:
        raise BadInput(f"{name} holds no seeds. {_WAY_OUT}")
    return seeds
