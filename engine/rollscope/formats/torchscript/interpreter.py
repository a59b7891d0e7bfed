"""Walks the syntax tree of a TorchScript program as data, and traces what it would do to one observation.

Nothing is compiled, imported or evaluated by Python. A name in the code leads only to another part of the
same file, or to an entry of `OPERATIONS` or `_PLAIN`.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rollscope.files import limits
from rollscope.files.pickles import Script
from rollscope.files.records import Record
from rollscope.files.structure import parts_of
from rollscope.formats.torchscript.operations import OPERATIONS, filled, spaced
from rollscope.policies.tracing import Content, Tensor, TooLarge, Tracer, Untranslatable

_LONGEST_LIST = 4096
_NAMESPACES = ("torch", "ops.aten", "ops.prim", "")
_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "floordiv": operator.floordiv, "remainder": operator.mod, "neg": operator.neg, "pow": math.pow,
    "sqrt": math.sqrt, "log": math.log, "exp": math.exp, "abs": abs, "min": min, "max": max, "int": int,
    "float": float, "bool": bool, "Int": int, "Float": float, "Bool": bool, "ScalarImplicit": lambda x: x,
    "item": lambda x: x, "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge,
    "__and__": operator.and_, "__or__": operator.or_,
}  # fmt: skip
_OF_CONSTANTS = ("int", "float", "bool", "Int", "Float", "Bool", "ScalarImplicit", "item")
_SEQUENCE = (list, tuple)


def _are_equal(a: Any, b: Any) -> bool:
    """Lists that hold each other could take any time to compare."""
    parts = [part for one in (a, b) for part in (one if isinstance(one, _SEQUENCE) else [one])]
    if not all(part is None or isinstance(part, int | float | str) for part in parts):
        raise TypeError
    return bool(list(a) == list(b) if isinstance(a, _SEQUENCE) and isinstance(b, _SEQUENCE) else a == b)


def _grow(target: list[Any], more: Sequence[Any]) -> list[Any]:
    if len(target) + len(more[: _LONGEST_LIST + 1]) > _LONGEST_LIST:
        raise TooLarge(f"{_LONGEST_LIST:,} entries in a list")
    list.extend(target, more)
    return target


# On what is no tensor.
_PLAIN: dict[str, Callable[..., Any]] = {
    "eq": _are_equal,
    "ne": lambda a, b: not _are_equal(a, b),
    "__not__": operator.not_,
    "__contains__": lambda entries, one: any(_are_equal(entry, one) for entry in entries),
    "__range_length": lambda start, end, step: len(range(start, end, step)),
    "__derive_index": lambda index, start, step: int(start) + int(index) * int(step),
    "add": lambda a, b: _grow([*a], b),
    "append": lambda target, one: _grow(target, [one]),
    "extend": _grow,
    "len": len,
    "list": lambda entries: _grow([], entries),
    "min": min,
    "range": lambda *ends: _grow([], range(*ends)),
    "slice": lambda entries, start=None, end=None, step=1: list(entries[start:end:step]),
    **dict.fromkeys(("device", "format", "warn", "set_grad_enabled"), lambda *_, **__: ""),
    **dict.fromkeys(("is_grad_enabled", "is_autocast_enabled"), lambda *_: False),
}


class Code:
    """The classes and functions of a file, parsed when they are first needed."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._members: dict[str, dict[str, ast.stmt]] = {}

    def members(self, owner: str) -> dict[str, ast.stmt]:
        """Of a module or a class."""
        if owner not in self._members:
            if owner in self._sources:
                try:
                    body = ast.parse(self._sources[owner]).body
                except (SyntaxError, MemoryError) as error:
                    raise Untranslatable(f"syntax of its own in {owner:.80}") from error
            else:
                module, _, name = owner.rpartition(".")
                found = self.members(module).get(name) if module in self._sources else None
                body = found.body if isinstance(found, ast.ClassDef) else []
            self._members[owner] = {_name_of(one): one for one in body}
        return self._members[owner]


def _name_of(statement: ast.stmt) -> str:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return name
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


@dataclass(frozen=True)
class _Name:
    """A dotted name that is no variable, such as `torch.relu`."""

    path: str


@dataclass(frozen=True)
class _Method:
    definition: ast.FunctionDef
    owner: Record


class _Return(Exception):
    pass


class Interpreter:
    """What cannot be translated gives an `Untranslatable`, which matters only if the action needs it."""

    def __init__(self, script: Script, code: Code, tracer: Tracer) -> None:
        self._script, self._code, self._tracer = script, code, tracer
        self._tensors: dict[int, Tensor] = {}
        self._starts: dict[int, Content] = {}
        self._assigned: dict[tuple[Record, str], Any] = {}
        self._read: dict[tuple[Record, str], Any] = {}
        self._depth = 0

    def step(self, remembered: Collection[int]) -> tuple[Any, set[int]]:
        """What `forward` gives, and the ids of the file's arrays that it changes for the next step.

        Those in `remembered` are traced as memory, so a second pass with them gives the whole program.
        """
        module = self._script.module
        members = self._code.members(module.name)
        for hooks in ("__forward_hooks__", "__forward_pre_hooks__"):
            if isinstance(one := members.get(hooks), ast.Assign) and self._value(one.value, {}):
                raise Untranslatable("a forward hook")
        for name in ("reset", "reset_memory"):
            if isinstance(reset := members.get(name), ast.FunctionDef) and not _required(reset)[1:]:
                self._invoke(reset, [module], {})
        for slot, value in self._assigned.items():
            if isinstance(array := slot[0].attributes.get(slot[1]), np.ndarray) and isinstance(value, Tensor):
                self._tensors[id(array)] = value.copy()
        self._assigned = {slot: one for slot, one in self._assigned.items() if not isinstance(one, Tensor)}
        self._read, keepers = {}, {}
        for array in arrays_in([module, self._script.constants]) if remembered else ():
            if (key := id(array)) in remembered:
                self._tensors[key], keepers[key] = self._tracer.remember(self._wrap(array).array)
        self._starts = {key: tensor.storage.content for key, tensor in self._tensors.items()}

        forward = members.get("forward")
        if not isinstance(forward, ast.FunctionDef):
            raise Untranslatable("other methods in place of forward")
        if len(required := _required(forward)) > 2 or len(forward.args.args) < 2:
            raise Untranslatable(f"the inputs ({', '.join(required[1:])}) in place of one observation")
        result = self._invoke(forward, [module, self._tracer.input.copy()], {})

        changed = {
            key: one for key, one in self._tensors.items() if one.storage.content is not self._starts[key]
        }
        for slot, value in self._assigned.items():
            old, array = self._read.get(slot, value), slot[0].attributes.get(slot[1])
            if isinstance(array, np.ndarray) and old is not value:
                changed[id(array)] = value
            elif old is not value and not (type(old) in (int, float, bool, str) and old == value):
                raise Untranslatable(f"the attribute {slot[1]:.40}, which changes and is no tensor")
        for key, keep in keepers.items():
            if isinstance(value := changed.get(key, self._tensors[key]), Untranslatable):
                raise value
            keep(value)
        return result, set(changed)

    def _wrap(self, value: Any) -> Any:
        """A stored value as the program sees it. Lists become tuples, which it cannot change unseen."""
        self._tracer.budget.spend()
        if isinstance(value, np.ndarray):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = tensor = self._tracer.tensor(value)
                self._starts[id(value)] = tensor.storage.content
            return self._tensors[id(value)]
        if isinstance(value, Record) and value.name.startswith("torch.jit._pickle."):
            return self._wrap(value.args[0])
        return tuple(map(self._wrap, value)) if isinstance(value, _SEQUENCE) else value

    def _invoke(self, function: ast.FunctionDef, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if self._depth >= limits.PROGRAM_DEPTH:
            raise TooLarge(f"{limits.PROGRAM_DEPTH} calls inside one another")
        names = [one.arg for one in function.args.args]
        defaults = zip(reversed(names), reversed(function.args.defaults), strict=False)
        scope = {name: self._value(default, {}) for name, default in defaults}
        scope |= {**dict(zip(names, args, strict=False)), **keywords}
        self._depth += 1
        try:
            self._block(function.body, scope)
        except _Return as returned:
            return returned.args[0]
        finally:
            self._depth -= 1
        return None

    def _block(self, statements: Sequence[ast.stmt], scope: dict[str, Any]) -> None:
        for statement in statements:
            self._tracer.budget.spend()
            match statement:
                case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
                    self._assign(target, value and self._value(value, scope), scope)
                case ast.Expr(value=value):
                    self._value(value, scope)
                case ast.Return(value=value):
                    raise _Return(value and self._value(value, scope))
                case ast.If(test=test, body=body, orelse=otherwise):
                    condition = self._value(test, scope)
                    if not isinstance(condition, Untranslatable) or not _is_check(statement):
                        self._block(body if _known(condition) else otherwise, scope)
                case ast.For(target=target, iter=entries, body=body):
                    for entry in _known(self._value(entries, scope)):
                        self._assign(target, entry, scope)
                        self._block(body, scope)
                case ast.While(test=test, body=body):
                    while _known(self._value(test, scope)):
                        self._block(body, scope)
                case ast.With(items=[item], body=body):
                    manager = self._value(item.context_expr, scope)
                    if not (isinstance(manager, Record) and manager.short_name == "no_grad"):
                        raise Untranslatable("a with statement")
                    self._block(body, scope)
                case ast.Pass():
                    pass
                case _:
                    raise Untranslatable(f"a statement of the kind {type(statement).__name__}")

    def _assign(self, target: ast.expr, value: Any, scope: dict[str, Any]) -> None:
        match target:
            case ast.Name(id=name):
                scope[name] = value
            case ast.Tuple(elts=targets):
                parts = [value] * len(targets) if isinstance(value, Untranslatable) else value
                for one, part in zip(targets, parts, strict=True):
                    self._assign(one, part, scope)
            case ast.Attribute(value=owner, attr=name) if isinstance(
                record := self._value(owner, scope), Record
            ):
                self._assigned[record, name] = value
            case _:
                raise Untranslatable(f"an assignment to {type(target).__name__}")

    def _value(self, expression: ast.expr, scope: Mapping[str, Any]) -> Any:
        self._tracer.budget.spend()
        match expression:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return (
                    scope[name]
                    if name in scope
                    else {"inf": math.inf, "nan": math.nan}.get(name, _Name(name))
                )
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._operate("neg", [self._value(operand, scope)], {})
            case ast.List(elts=parts):
                return [self._value(part, scope) for part in parts]
            case ast.Tuple(elts=parts):
                return tuple(self._value(part, scope) for part in parts)
            case ast.Dict(keys=keys, values=values):
                names = [key and self._value(key, scope) for key in keys]
                if all(isinstance(name, str) for name in names):
                    return {name: self._value(one, scope) for name, one in zip(names, values, strict=True)}
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self._value(owner, scope), name)
            case ast.Subscript(value=owner, slice=index):
                entries, key = self._value(owner, scope), self._value(index, scope)
                if isinstance(entries, Untranslatable):
                    return entries
                if isinstance(entries, list | tuple | dict) and isinstance(_known(key), int | str):
                    return self._wrap(entries[key]) if isinstance(entries, dict) else entries[key]
                if isinstance(entries, Tensor):
                    raise Untranslatable("a dictionary or tuple of observations")
            case ast.Call():
                return self._call(expression, scope)
        raise Untranslatable(f"an expression of the kind {type(expression).__name__}")

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Untranslatable):
            return owner
        if owner == _Name("CONSTANTS"):
            return self._wrap(self._script.constants[int(name.removeprefix("c"))])
        if isinstance(owner, _Name):
            return _Name(f"{owner.path}.{name}")
        if not isinstance(owner, Record):
            raise Untranslatable(f"the attribute {name:.40}")
        if name == "training":
            return False
        if (owner, name) in self._assigned:
            return self._assigned[owner, name]
        if isinstance(owner.state, dict) and name in owner.state:
            if (owner, name) not in self._read:
                self._read[owner, name] = self._wrap(owner.state[name])
            return self._read[owner, name]
        match self._code.members(owner.name).get(name):
            case ast.FunctionDef() as definition:
                return _Method(definition, owner)
            case ast.AnnAssign(value=ast.expr() as value):
                return self._value(value, {})
        raise Untranslatable(f"the attribute {name:.40} of {owner.short_name:.40}")

    def _call(self, call: ast.Call, scope: Mapping[str, Any]) -> Any:
        callee = self._value(call.func, scope)
        path = callee.path if isinstance(callee, _Name) else ""
        # These take types, which are no values.
        if path == "uninitialized":
            return None
        if path in ("annotate", "unchecked_cast"):
            value = self._value(call.args[1], scope)
            kind = ast.unparse(call.args[0])
            is_number = isinstance(value, Tensor) and kind in ("int", "float", "number")
            return self._operate("int" if kind == "int" else "item", [value], {}) if is_number else value
        if path == "isinstance" and ast.unparse(call.args[1]) == "Tensor":
            return isinstance(_known(self._value(call.args[0], scope)), Tensor)
        args = [self._value(one, scope) for one in call.args]
        keywords = {one.arg or "": self._value(one.value, scope) for one in call.keywords}
        if isinstance(callee, _Method):
            return self._invoke(callee.definition, [callee.owner, *args], keywords)
        if path == "getattr" and isinstance(args[1], str):
            return self._attribute(args[0], args[1])
        namespace, _, name = path.rpartition(".")
        if path and namespace in _NAMESPACES:
            return self._operate(name, args, keywords)
        if name == "__new__" and namespace.endswith(".no_grad"):
            return Record(namespace)
        match self._code.members(namespace).get(name):
            case ast.FunctionDef() as definition:
                return self._invoke(definition, args, keywords)
            case ast.ClassDef(bases=[ast.Name(id="NamedTuple")]):
                return tuple(args)
        _known(callee)
        raise Untranslatable(f"the operation {path:.80}")

    def _operate(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "RaiseException":
            raise ValueError("its own checks reject the input")
        if name == "print":
            return None
        if name in ("__is__", "__isnot__"):
            return (args[0] is args[1]) == (name == "__is__")
        if name in ("append", "len") and isinstance(args[0], list):
            return _PLAIN[name](*args)
        is_in_place = name.endswith("_") and not name.endswith("__")
        given = [*args, *keywords.values()]
        parts = [part for one in given for part in (one if isinstance(one, _SEQUENCE) else [one])]
        self._tracer.budget.spend(100 * len(parts))
        if any(isinstance(one, str | bytes | dict) and len(one) > _LONGEST_LIST for one in parts):
            raise TooLarge(f"{_LONGEST_LIST:,} entries in a list")
        try:
            for part in parts:
                _known(part)
            result = self._compute(name[:-1] if is_in_place else name, args, keywords, parts)
            if is_in_place:
                Tensor.write(args[0], result)
            return args[0] if is_in_place else result
        except (TypeError, AttributeError, KeyError):
            cause = Untranslatable(f"the operation {name:.40} in an unusual way")
        except Untranslatable as error:
            cause = error
        # What it might have changed is unknown too.
        if is_in_place and isinstance(target := args[0], Tensor):
            target.storage.content = replace(target.storage.content, value=cause, scores=())
        elif (
            is_in_place
            or "out" in keywords
            or (name not in OPERATIONS and args and isinstance(args[0], list | dict | Record))
        ):
            raise cause
        return cause

    def _compute(self, name: str, args: list[Any], keywords: dict[str, Any], parts: Sequence[Any]) -> Any:
        tracer, has_tensors = self._tracer, any(isinstance(part, Tensor) for part in parts)
        if name in _OF_CONSTANTS and has_tensors:
            args, has_tensors = [args[0].array.item()], False
        is_of_list = name in ("add", "len", "slice", "list") and isinstance(args[0], _SEQUENCE)
        if has_tensors and not is_of_list and name in OPERATIONS:
            return OPERATIONS[name](*args, **keywords)
        if name in _NUMBERS and all(isinstance(one, int | float) for one in args):
            result = _NUMBERS[name](*args)
            if isinstance(result, int) and result.bit_length() > 64:
                raise TooLarge("64 bits in a number")
            return result
        if name in ("zeros", "ones", "empty", "full"):
            return filled(tracer, args[0], args[1] if name == "full" else float(name == "ones"))
        if name in ("arange", "linspace"):
            return spaced(tracer, name, args)
        is_flat = not any(isinstance(part, _SEQUENCE) for part in parts)
        if name in ("tensor", "as_tensor", "NumToTensor", "scalar_tensor") and is_flat:
            return tracer.tensor(args[0]).copy()
        if name in _PLAIN and (is_of_list or not has_tensors or name == "format"):
            return _PLAIN[name](*args, **keywords)
        raise Untranslatable(f"the operation {name:.40}")


def _known(value: Any) -> Any:
    if isinstance(value, Untranslatable):
        raise value
    return value


def _required(function: ast.FunctionDef) -> list[str]:
    names = [one.arg for one in function.args.args]
    return names[: len(names) - len(function.args.defaults)]


def _is_check(statement: ast.If) -> bool:
    """Whether all that it can do is raise an error, as an `assert` does."""
    branches = [
        one
        for one in (statement.body, statement.orelse)
        if not isinstance(one[0] if one else ast.Pass(), ast.Pass)
    ]
    return len(branches) == 1 and ast.unparse(branches[0][-1]).startswith("ops.prim.RaiseException(")


def arrays_in(value: Any) -> list[np.ndarray]:
    """In the order of saving."""
    arrays, pending, seen = [], [value], set()
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray | Record | dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, np.ndarray):
                arrays.append(value)
            else:
                pending += reversed(list(parts_of(value)))
    return arrays
