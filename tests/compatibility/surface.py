"""Reads the public surface off the product, in the terms of surface.toml."""

import ast
import inspect
import pkgutil
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import get_args, get_type_hints

import click

import rollscope
from rollscope.checkpoints.card import Workload
from rollscope.checkpoints.registry import formats
from rollscope.envs import preprocessing
from rollscope.envs.spaces import Kind
from rollscope.envs.success import FLAG_KEYS
from rollscope.plugins import loading
from rollscope.store.runs import Status
from rollscope_dashboard import cli
from rollscope_dashboard.access.hosted import identity
from rollscope_dashboard.access.hosted.limits import Limits
from tests.serving import CHECKOUT

_JSON_TYPES = {bool: "bool", int: "number", float: "number", str: "text"}
# Their keys come from the checkpoint or the machine.
_BY_FACT = ("facts", "pairs[].facts")
_OPEN_MAPS = ("env_args", "versions", "details", "checkpoint.settings", "episodes[].facts")


def parameters(function):
    """Those that can be given by position are numbered."""
    found = []
    for place, one in enumerate(inspect.signature(function).parameters.values(), 1):
        text = str(one.replace(annotation=one.empty))
        found.append(f"{place}: {text}" if one.kind is one.POSITIONAL_OR_KEYWORD else text)
    return found


def attributes(value):
    members = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    return [
        f"{name}({', '.join(inspect.signature(member).parameters)})" if inspect.ismethod(member) else name
        for name, member in members.items()
    ]


def python():
    exported = {name: getattr(rollscope, name) for name in rollscope.__all__}
    classes = {name: one for name, one in exported.items() if inspect.isclass(one)}
    return {
        "rollscope": dir(rollscope),
        "errors": [f"{name}({one.__base__.__name__})" for name, one in classes.items()],
        **{name: parameters(one) for name, one in exported.items() if name not in classes},
    }


def _fields_in(hint, prefix):
    """The fields of the dataclasses that a type mentions, and of those within them."""
    for inner in get_args(hint):
        yield from _fields_in(inner, prefix)
    if is_dataclass(hint):
        for name, inner in get_type_hints(hint).items():
            yield f"{prefix}.{name}"
            yield from _fields_in(inner, f"{prefix}.{name}")


def shown(name):
    """A name outside `rollscope.__all__`: its parameters, and the fields of what it returns."""
    value = pkgutil.resolve_name(name)
    return [*parameters(value), *_fields_in(get_type_hints(value).get("return"), "()")]


def _option(one):
    if isinstance(one, click.Argument):
        return one.metavar
    choices = "|".join(one.type.choices) if isinstance(one.type, click.Choice) else None
    words = ["/".join(one.opts), *([] if one.is_flag else [choices or one.metavar])]
    words += ["(repeats)"] * one.multiple + ["(required)"] * one.required
    if isinstance(one.default, str) or type(one.default) is int:
        words.append(f"(default {one.default})")
    return " ".join(words)


def commands():
    statuses = [f"{value}: {name}" for name, value in vars(cli.status).items() if name.isupper()]
    every = {"rollscope": cli.rollscope, **cli.rollscope.commands}
    return {name: [_option(one) for one in command.params] for name, command in every.items()} | {
        "exit statuses": statuses
    }


def json_fields(*documents, like=None):
    """Each field with its type where it is not null. `like` names documents that recur inside others."""
    found = {field for document in documents for field in _fields(document, "", like or {})}
    # A field that is null or empty in one sample has its type from another.
    vague = {field for field in found if field.endswith(": null")}
    for field in vague:
        if any(re.match(rf"{re.escape(field.removesuffix(': null'))}[:.\[]", one) for one in found - vague):
            found.remove(field)
    return sorted(found)


def _fields(value, path, like):
    if isinstance(value, list):
        for item in value or [None]:
            yield from _fields(item, f"{path}[]", like)
    elif path in _OPEN_MAPS:
        yield f"{path}: map"
    elif path in _BY_FACT:
        for part in value.values():
            yield from _fields(part, f"{path}.*", like)
    elif isinstance(value, dict):
        name = next((name for name, keys in like.items() if set(keys) <= set(value)), None)
        if name:
            yield f"{path}: like {name}".removeprefix(": ")
        for key in set(value) - set(like.get(name, ())):
            yield from _fields(value[key], f"{path}.{key}".removeprefix("."), like)
    else:
        yield f"{path}: {'null' if value is None else _JSON_TYPES[type(value)]}"


def names():
    """Words that users' programs and stored data hold."""
    sources = [
        path.read_text() for root in ("engine", "dashboard") for path in (CHECKOUT / root).rglob("*.py")
    ]
    calls = [node for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]

    def first_arguments(*functions):
        return {
            node.value
            for call in calls
            if ast.unparse(call.func).rpartition(".")[2] in functions and len(call.args) >= 2
            for node in ast.walk(call.args[0])
            if isinstance(node, ast.Constant) and re.fullmatch("[a-z][a-z0-9_-]+", str(node.value))
        }

    steps = (import_module(f"{preprocessing.__name__}.{name}").STEPS for name in preprocessing.MODULES)
    variables = {name for text in sources for name in re.findall(r"ROLLSCOPE_\w*[A-Z]\b", text)}
    return {
        "variables": variables | {f"ROLLSCOPE_LIMIT_{one.name.upper()}" for one in fields(Limits)},
        "entry point group": [loading.ENTRY_POINTS],
        "visitor's secret": [identity.COOKIE, identity.HEADER],
        "success flags": FLAG_KEYS,
        "formats": [one.name for one in formats() if not one.name.startswith("plugin:")],
        "settings": first_arguments("ask", "choose", "number", "integer", "confirm"),
        "warning codes": first_arguments("Notice", "_warn"),
        "preprocessing": [name for table in steps for name in table],
        "statuses": get_args(Status),
        "workloads": get_args(Workload),
        "spaces": get_args(Kind),
    }
