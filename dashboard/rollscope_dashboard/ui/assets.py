"""The scripts and styles that the page and the report carry inside them."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

STATIC = Path(__file__).parents[1] / "static"
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))


def read(*names: str) -> str:
    return "".join((STATIC / name).read_text(encoding="utf-8") for name in names)
