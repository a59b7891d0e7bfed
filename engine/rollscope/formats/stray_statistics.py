"""A `VecNormalize` file beside a bare network, which cannot use it but may have been trained behind it."""

from __future__ import annotations

from collections.abc import Iterator

from rollscope.errors import Notice
from rollscope.files.bundle import Bundle, File
from rollscope.files.pickles import is_pickle, mentions


def statistics_in(bundle: Bundle) -> list[File]:
    return [file for file in bundle if is_pickle(file) and mentions(file, "VecNormalize", within=256)]


def unused_statistics(bundle: Bundle, code: str) -> Iterator[Notice]:
    for file in statistics_in(bundle):
        yield Notice(
            code,
            f"{file.name.name} is not applied to this policy. Unless its network normalises observations "
            "itself, the result is wrong: upload the Stable-Baselines3 .zip with it instead.",
        )
