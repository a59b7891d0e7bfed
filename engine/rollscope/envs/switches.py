"""The arguments of an environment that are true or false, which any text would switch on."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rollscope.envs.arguments import Word
from rollscope.envs.task import Task
from rollscope.envs.truth import truth_of
from rollscope.errors import BadInput


def with_truth_values(task: Task, args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with words such as `no` turned into truth values where the environment takes those."""
    doubtful = [key for key, value in args.items() if isinstance(value, str | list)]
    kinds = _kinds(task) if doubtful else {}
    settled = dict(args)
    for key in doubtful:
        value, truth = args[key], truth_of(args[key])
        if kinds.get(key) is bool:
            if truth is None:
                raise BadInput(f"{task.id}'s argument {key} cannot be {value!r:.60}. Give true or false.")
            settled[key] = truth
        elif isinstance(value, Word):
            if truth is False and kinds.get(key) is not str:
                raise BadInput(
                    f"{task.id} does not say whether its argument {key} is text or a truth value, and the "
                    f'text {value} would count as true. Write {key}=false or, for the text, {key}="{value}" '
                    "with the quotes."
                )
            settled[key] = str(value)
    return settled


def _kinds(task: Task) -> dict[str, type]:
    """Which parameters are `bool` and which are `str`, by their defaults or else their annotations."""
    kinds: dict[str, type] = {}
    # Whatever keeps the class from being imported is reported when the environment is built.
    with suppress(Exception):
        maker: Any = task.maker and task.maker()
        # A subclass often hands its keywords on to its base.
        for function in maker.__mro__[::-1] if inspect.isclass(maker) else [maker]:
            with suppress(TypeError, ValueError):
                for name, parameter in inspect.signature(function).parameters.items():
                    if kind := _kind(parameter):
                        kinds[name] = kind
    return kinds


def _kind(parameter: inspect.Parameter) -> type | None:
    if isinstance(parameter.default, bool | str):
        return bool if isinstance(parameter.default, bool) else str
    annotation = str(parameter.annotation)
    return next((kind for kind in (str, bool) if kind.__name__ in annotation), None)
