"""What the dashboard's parts may rely on in each other, beyond what import-linter can hold."""

import re
from pathlib import Path

import rollscope_dashboard
from tests.serving import CHECKOUT

SOURCE = Path(rollscope_dashboard.__file__).parent


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in SOURCE.rglob(pattern))


def test_nothing_reaches_past_the_workspace():
    assert not re.findall(r".*\.(?:store|jobs|executors)\b.*", text_of("*.py", "*.html"))


def test_the_manual_lists_exactly_the_attributes_in_use():
    in_scripts = {f"data-{name}" for name in re.findall(r"dataset\.([a-z]+)\b", text_of("*.js"))}
    used = set(re.findall(r"\bdata-[a-z]+", text_of("*.html", "*.js", "*.css"))) | in_scripts
    assert used == set(re.findall(r"\bdata-[a-z]+", (CHECKOUT / "docs" / "page-contract.md").read_text()))
