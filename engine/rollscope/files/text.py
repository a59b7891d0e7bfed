"""Text, JSON and YAML, however an editor saved them. YAML's Python tags become inert records."""

from __future__ import annotations

import codecs
import json
from typing import Any

import yaml

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.bundle import File
from rollscope.files.damage import reading
from rollscope.files.records import Global, Record
from rollscope.files.structure import require_walkable

_PYTHON_TAG = "tag:yaml.org,2002:python/"
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def is_binary(file: File) -> bool:
    """A cheap test that rules out most files that are not text."""
    head = file.head(128)
    return b"\0" in head and not head.startswith(_UTF16_MARKS)


def read_text(file: File) -> str:
    """UTF-8 or UTF-16, with or without a BOM, or else Windows-1252. Lines end in `\\n`."""
    if file.size > limits.TEXT_BYTES:
        raise BadInput(f"{file} is larger than {limits.TEXT_BYTES >> 20} MiB. Leave it out, or shorten it.")
    return decode(file.read())


def decode(data: bytes) -> str:
    if data.isascii():
        text = data.decode()
    else:
        # Imported only here, since that takes longer than a short run plays.
        from bs4 import UnicodeDammit

        text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(file: File) -> Any:
    with reading(file.name):
        try:
            content = json.loads(read_text(file))
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not valid JSON on line {error.lineno} ({error.msg})") from error
        require_walkable(content)
        return content


def read_yaml(file: File) -> Any:
    with reading(file.name):
        if file.size > limits.YAML_BYTES:
            raise ValueError(f"it is larger than {limits.YAML_BYTES >> 20} MiB, the limit for YAML")
        try:
            loader = _Loader(read_text(file))
            document = loader.get_single_node()
            # Checked before anything is built, since merging aliases (`<<`) copies them.
            require_walkable(document, _children)
            return None if document is None else loader.construct_document(document)
        except yaml.MarkedYAMLError as error:
            line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise ValueError(f"it is not valid YAML{line} ({error.problem})") from error


class _Loader(yaml.SafeLoader):
    pass


def _children(node: yaml.Node | None) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for entry in node.value for part in entry]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _content(loader: _Loader, node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return loader.construct_sequence(node, deep=True)
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    return node.value


def _python_object(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    kind, _, name = tag.partition(":")
    content = _content(loader, node)
    if kind in ("name", "module"):
        return Global(name)
    if kind == "tuple":
        return tuple(content)
    if not name:
        return content
    if name == "collections.OrderedDict" and isinstance(content, list):
        if content and any(isinstance(pair, list) and len(pair) < 2 for pair in content[0]):
            raise EOFError
        return dict(content[0]) if content else {}
    return Record(name, tuple(content)) if isinstance(content, list) else Record(name, state=content)


_Loader.add_multi_constructor(_PYTHON_TAG, _python_object)
_Loader.add_multi_constructor("!", lambda loader, tag, node: Record(tag, state=_content(loader, node)))
