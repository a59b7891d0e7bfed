"""Tells common kinds of file by their first bytes and, failing that, by their names."""

from __future__ import annotations

import codecs
import re
from typing import Literal

from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.links import STAND_IN

Kind = Literal[
    "empty", "zeros", "lfs", "link", "symlink", "html", "zip", "torch", "tar", "compressed", "rar", "7z",
    "zstd", "hdf5", "tflite", "tensorflow", "flax", "ort", "sentis", "program", "events", "table",
    "settings", "python", "picture", "video", "document", "text", "unknown",
]  # fmt: skip

_HEAD_BYTES = 4096
_MARKS: dict[Kind, bytes] = {
    "lfs": rb"version https://git-lfs",
    "link": rb"(\.\./)*\.git/annex/objects/|/annex/objects/|outs:\s+- md5:",
    "symlink": re.escape(STAND_IN),
    "torch": rb"PK\x03\x04.{26}[^/]{1,200}/data\.pkl",
    "zip": rb"PK\x03\x04",
    "tar": rb".{257}ustar",
    "compressed": rb"\x1f\x8b|BZh\d|\xfd7zXZ",
    "rar": rb"Rar!\x1a\x07",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "zstd": rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18",
    "hdf5": rb"\x89HDF\r\n",
    "tflite": rb".{4}TFL3",
    "ort": rb".{4}ORTM",
    "events": rb".{0,40}brain\.Event:",
    "flax": rb"[\x81-\x8f\x92\x93].{0,400}\xa6(params|kernel)",
    "picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\x00|MM\x00\*",
    "video": rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI ",
    "document": rb"%PDF-",
    "table": rb"PAR1|ARROW1|SQLite format 3",
    "tensorflow": rb"\n.{1,200}\x12.(Placeholder|Const|VariableV2)",
}
# Archives such as .xlsx and .pt2 have been unpacked by now, so they are known by a folder's name.
_NAMES: dict[Kind, str] = {
    "tensorflow": r"(\.pb|\.pbtxt|\.ckpt\.meta)$",
    "flax": r"(\.msgpack|\.flax|\.ocdbt|/_checkpoint_metadata)$",
    "sentis": r"\.sentis$",
    "program": r"\.pt2/|/archive_format$",
    "table": r"\.(csv|tsv)$|\.(xlsx|ods)/",
    "document": r"\.(docx|pptx|odt)/",
    "python": r"\.(py|ipynb)$",
    "picture": r"\.svg$",
    "settings": r"\.(ya?ml|jsonl?|toml|ini|cfg|gin)$",
}
_TEXTS: dict[Kind, str] = {
    "html": r"(?is)\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body|error)\b",
    "python": r"(?sm).*^(import \w|from [\w.]+ import |def \w+\(|class \w+[(:])",
    "settings": r"\s*[{\[]|(?m:(#.*\n)*[\w.-]+: ?.*\n\s*[\w.-]+:)",
    "table": r"(#.*\n)*[^\n,;\t]*([,;\t]).*\n[-\d.]+\2",
}
# What is left under a file's name when its content never arrived.
PLACEHOLDERS: dict[Kind, str] = {
    "empty": "is empty (0 bytes). Copy it again, or wait until training has written it.",
    "lfs": "is a Git LFS pointer, not the file itself. Run `git lfs pull`, or download it.",
    "link": "only points to a file that DVC or git-annex keeps. Fetch the file itself.",
    "symlink": "is a link that was not followed: it leads nowhere, leaves the folders that may be read, or "
    "lay in an archive. Give the file that it points to, or pack the folder with `tar -h`.",
    "html": "is a web page (HTML), probably an error or sign-in page that was saved in place of the "
    "download. Download the raw file again.",
}


def refuse_placeholder(file: File) -> None:
    if cause := PLACEHOLDERS.get(kind_of(file)):
        raise BadInput(f"{file} {cause}")


def kind_of(file: File) -> Kind:
    head = file.head(_HEAD_BYTES)
    if not head.strip(b"\x00"):
        return "zeros" if head else "empty"
    for kind, mark in _MARKS.items():
        if re.match(mark, head, re.DOTALL):
            return kind
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = head.decode("utf-16" if wide else "utf-8-sig", errors="replace").replace("\r\n", "\n")
    if re.match(_TEXTS["html"], text):
        return "html"
    for kind, pattern in _NAMES.items():
        if re.search(pattern, f"/{file}".lower()):
            return kind
    if re.search(r"[\x00-\x08\x0e-\x1a]", text):
        return "unknown"
    return next((kind for kind, pattern in _TEXTS.items() if re.match(pattern, text)), "text")
