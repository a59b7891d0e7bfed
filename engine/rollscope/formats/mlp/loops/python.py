"""Python's built-in functions, and the methods of its lists, dictionaries and texts."""

from __future__ import annotations

import ast
import math
import posixpath
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice, product
from typing import Any

import numpy as np

from rollscope.formats.mlp.loops.arithmetic import combine, is_wide, item, note_default
from rollscope.formats.mlp.loops.arrays import number_of
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.number_types import OF_A_NUMBER
from rollscope.formats.mlp.loops.values import (
    DRAWN,
    FAULTS,
    LONGEST,
    UNKNOWN,
    VARIED,
    Above,
    Array,
    Bound,
    Class,
    Counter,
    Function,
    Instance,
    Library,
    Once,
    Ordered,
    Path,
    Queue,
    Rounds,
    Scope,
    Text,
    Ties,
    Unknown,
    bounded,
    defines,
    is_table,
    plain,
    unknown,
)

_OF_TEXT = (
    "lower", "upper", "strip", "lstrip", "rstrip", "split", "rsplit", "startswith", "endswith", "replace",
    "join", "find", "format", "isdigit", "title", "capitalize", "partition", "rpartition",
    "removeprefix", "removesuffix",
)  # fmt: skip
_PLAIN_TYPES: dict[str, Any] = {
    "int": int, "float": float, "str": str, "bool": bool, "list": list, "tuple": tuple, "dict": dict,
    "deque": Queue, "Path": Path, "Number": int | float, "Sequence": list | tuple, "OrderedDict": dict,
}  # fmt: skip
_OF_ARRAYS = ("shape", "ndim", "dtype", "item", "tolist", "__len__")
_KINDS = {"ndarray": "numpy", "Tensor": "torch", "Image": "picture"}


def _range(_: Expressions, *ends: Any) -> Any:
    start = ends[0] if len(ends) > 1 else 0
    if len(ends) == 1 and isinstance(ends[0], Unknown) and ends[0].options:
        return Rounds(0, ends[0].options)
    if any(isinstance(one, Unknown) for one in ends):
        return Rounds(start if len(ends) < 3 else UNKNOWN)
    numbers = range(*plain(ends))
    return list(numbers) if len(numbers) <= LONGEST else Rounds(start if numbers.step == 1 else UNKNOWN)


def _len(on: Expressions, value: Any) -> Any:
    if isinstance(value, Instance):
        return on.send(value, "__len__")
    if isinstance(value, Array):
        return UNKNOWN if is_table(value) else value.shape[0]
    return Counter(len(value)) if id(value) in on.growing else len(value)


def _number(name: str, on: Expressions, value: Any = 0, digits: Any = None) -> Any:
    if isinstance(value, Unknown):
        return unknown(value)
    if isinstance(value, Counter):
        return value if name == "int" else VARIED
    if not isinstance(value, Array) or value.node.is_known:
        number = number_of(on.tape, value) if isinstance(value, Array) else plain(value)
        return (
            round(number, digits and min(max(digits, -20), 20))
            if name == "round"
            else _PLAIN_TYPES[name](number)
        )
    x = on.tape.apply("round", value, plain(digits) or 0) if name == "round" else value
    dtype = "bool" if name == "bool" else "float64" if name == "float" or digits is not None else "int64"
    return number_of(on.tape, x if x.dtype == dtype else on.tape.apply("cast", x, dtype))


def _extreme(name: str, on: Expressions, *args: Any, key: Any = None) -> Any:
    values = on.items(args[0]) if len(args) == 1 else list(args)
    if key is not None:
        scores = on.tape.apply("array", [on.call(key, [one], {}) for one in values])
        best = on.tape.apply("reduce", scores, f"arg{name}", None, False)
        return on.tape.apply("item", on.tape.apply("array", values), [best], kind="python")
    if any(isinstance(one, Unknown) for one in values):
        return unknown(*values)
    if any(isinstance(one, Array) for one in values):
        return reduce(partial(on.tape.apply, f"{name}imum"), values)
    return (
        VARIED
        if any(isinstance(one, Counter) for one in values)
        else {"max": max, "min": min}[name](plain(values))
    )


def _is_instance(on: Expressions, value: Any, kinds: Any) -> Any:
    on.budget.spend()
    if isinstance(value, Unknown):
        return UNKNOWN
    if isinstance(kinds, tuple):
        answers = [_is_instance(on, value, one) for one in kinds]
        return True if True in answers else UNKNOWN if UNKNOWN in answers else False
    if isinstance(kinds, Class):
        return isinstance(value, Instance) and kinds in value.kind.lineage
    name = kinds.name.rpartition(".")[2]
    if isinstance(value, Array) and value.is_scalar:
        return name in _types_of(value)
    if name in ("generic", "integer", "floating"):
        return False
    if is_table(value):
        return name in ("dict", "Mapping") or (name == "defaultdict" and UNKNOWN)
    if name in _KINDS:
        return isinstance(value, Array) and value.kind == _KINDS[name]
    return isinstance(value, _PLAIN_TYPES[name])


def _types_of(number: Array) -> set[str]:
    """Its own, and those that it derives from."""
    own = np.dtype(number.dtype).type
    python = type(own(0).item())
    # Gymnasium gives a discrete observation as either.
    is_state = not number.node.is_weighted and number.node.round >= 0 and python is int
    lineages = [python] if number.kind == "python" else [own, *[int] * is_state]
    return {"Number", *(one.__name__ for lineage in lineages for one in lineage.__mro__)}


def _type(_: Expressions, value: Any) -> Any:
    if isinstance(value, Instance):
        return value.kind
    if isinstance(value, Array) and value.is_number:
        return UNKNOWN if "int" in _types_of(value) else Library(f"{OF_A_NUMBER}.{value.dtype}")
    if isinstance(value, Array):
        return Library({"numpy": "numpy.ndarray", "torch": "torch.Tensor"}[value.kind])
    is_plain = isinstance(value, list | tuple | int | float | str | dict)
    return Library(f"builtins.{type(value).__name__}") if is_plain else UNKNOWN


def _attribute(on: Expressions, value: Any, name: str, *default: Any) -> Any:
    try:
        return on.attribute(value, plain(name))
    except AttributeError:
        return default[0]


def _set_attribute(on: Expressions, of: Any, name: Any, value: Any) -> None:
    if isinstance(name, str):
        on.journal.write(of.names, name, value)
    else:
        on.journal.spoil(of.names)


def _has_attribute(on: Expressions, value: Any, name: str) -> Any:
    if isinstance(value, Scope):
        return name in value.names or UNKNOWN
    if not isinstance(value, Instance):
        if name in ("numpy", "cpu", "detach") and isinstance(value, Array | int | float):
            return isinstance(value, Array) and value.kind == "torch"
        if name not in _OF_ARRAYS or not isinstance(value, Array | int | float):
            return UNKNOWN
        if not isinstance(value, Array) or value.kind == "python":
            return UNKNOWN if getattr(value, "ndim", 0) else False
        return name != "__len__" or not value.is_number
    found = _attribute(on, value, name, _has_attribute)
    return UNKNOWN if isinstance(found, Unknown) and name not in value.names else found is not _has_attribute


def _queue(on: Expressions, iterable: Any = (), maxlen: Any = None) -> Queue:
    queue = Queue(on.items(iterable))
    queue.maxlen = plain(maxlen)
    del queue[: -(queue.maxlen or len(queue))]
    return queue


def _dictionary(kind: type, on: Expressions, pairs: Any = (), /, **named: Any) -> Any:
    if is_table(pairs) and not named:
        return pairs.copy()
    return kind(
        pairs if isinstance(pairs, dict) else {plain(key): one for key, one in on.items(pairs)}, **named
    )


def _with_default(on: Expressions, factory: Any = None, table: Any = None) -> Any:
    """Only a saved table is followed into a `defaultdict`."""
    if not is_table(table):
        return UNKNOWN
    note_default(on.tape, on.journal, table := table.copy(), on.call(factory, [], {}))
    return table


def _copied(on: Expressions, value: Any) -> Any:
    if isinstance(value, Array):
        return Array(value.node, value.kind, value) if value.kind == "torch" else value.copy()
    if isinstance(value, Queue):
        return _queue(on, value, value.maxlen)
    if isinstance(value, list | dict):
        return Ordered(value) if isinstance(value, Ordered) else value.copy()
    return UNKNOWN if isinstance(value, Instance) else value


def _quantified(name: str, on: Expressions, values: Any) -> Any:
    truths = [on.truth(one) for one in on.items(values)]
    if all(isinstance(one, bool) for one in truths):
        return {"any": any, "all": all}[name](truths)
    return on.tape.apply("reduce", on.tape.apply("array", truths), name, None, False, kind="python")


def _product(on: Expressions, *parts: Any, repeat: int = 1) -> list[Any]:
    return bounded(list(islice(product(*map(on.items, parts), repeat=min(repeat, 32)), LONGEST + 1)))


def _integers(low: Any, high: Any = None, *, is_closed: bool = False, **named: Any) -> Unknown:
    options = (
        range(*((0, low) if high is None else (low, high + is_closed)))
        if isinstance(high or low, int)
        else range(0)
    )
    return Unknown(DRAWN.marks, tuple(options)) if len(options) <= 100 and not named else DRAWN


def _choice(on: Expressions, among: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if isinstance(among, Ties) and p is None:
        among, p = among.mask.shape[0], among.mask
    if p is None:
        return (
            Unknown(DRAWN.marks, tuple(map(int, plain(among))))
            if isinstance(among, list) and size is None
            else DRAWN
        )
    chosen = on.tape.apply("choose", p if isinstance(p, Array) else on.tape.apply("array", p), kind="numpy")
    if not isinstance(among, int):
        chosen = on.tape.apply("item", on.tape.apply("array", among), [chosen], kind="numpy")
    return chosen if size is None else on.tape.apply("reshape", chosen, [plain(size)])


def _share(_: Expressions, *args: Any, **named: Any) -> Unknown:
    is_share = not named and (
        not args or [one for one in args if isinstance(one, int | float)] in ([0, 1], [1])
    )
    return Unknown(DRAWN.marks, is_share=is_share)


def _of_math(name: str, on: Expressions, *args: Any) -> Any:
    if not any(isinstance(one, Array) and not one.node.is_known for one in args):
        return getattr(math, name)(*plain(args))
    if name == "tanh":
        return on.tape.apply("activation", *args, name, kind="python")
    result = on.tape.apply(
        {"pow": "power", "atan": "arctan", "atan2": "arctan2", "acos": "arccos", "fabs": "abs"}.get(
            name, name
        ),
        *args,
        kind="python",
    )
    return on.tape.apply("cast", result, "int64") if name in ("floor", "ceil") else result


def _of_path(name: str, _: Expressions, *parts: Any) -> Any:
    """Only a path's last part matters."""
    if name == "join" and isinstance(parts[-1], str):
        return bounded(posixpath.join(*(one if isinstance(one, str) else "?" for one in parts)))
    if not isinstance(parts[-1], str):
        return unknown(*parts)
    return getattr(posixpath, name)(parts[0]) if name in ("dirname", "basename", "splitext") else parts[0]


def _first(_: Expressions, value: Any, *__: Any, **___: Any) -> Any:
    return value


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"builtins.{name}": partial(_number, name) for name in ("int", "float", "bool", "round")},
    **{f"builtins.{name}": partial(_extreme, name) for name in ("max", "min")},
    **{
        f"math.{name}": partial(_of_math, name)
        for name in (
            "floor",
            "ceil",
            "sqrt",
            "exp",
            "log",
            "sin",
            "cos",
            "atan2",
            "acos",
            "radians",
            "degrees",
            "fabs",
            "prod",
            "tanh",
            "pow",
            "atan",
        )
    },
    **{
        f"os.path.{name}": partial(_of_path, name)
        for name in (
            "join",
            "dirname",
            "basename",
            "splitext",
            "abspath",
            "realpath",
            "normpath",
            "expanduser",
        )
    },
    **dict.fromkeys(("builtins.range", "builtins.xrange"), _range),
    **dict.fromkeys(
        (
            "builtins.open",
            "tqdm.tqdm",
            "jax.jit",
            "torch.compile",
            "torch.nn.DataParallel",
            "torch.jit.script",
        ),
        _first,
    ),
    "builtins.dict": partial(_dictionary, dict),
    "collections.OrderedDict": partial(_dictionary, Ordered),
    **dict.fromkeys(("random.random", "random.uniform", "random.rand", "torch.rand"), _share),
    "builtins.len": _len,
    "builtins.isinstance": _is_instance,
    "builtins.getattr": _attribute,
    "builtins.hasattr": _has_attribute,
    "builtins.setattr": _set_attribute,
    "builtins.vars": lambda on, of: of.names,
    "builtins.object.__setattr__": _set_attribute,
    "builtins.super": lambda on, kind, of: Above(kind, of),
    "builtins.list": lambda on, values=(): on.items(values),
    "builtins.iter": lambda on, values: Once(on.items(values)),
    "builtins.next": lambda on, values, *_: on.journal.spoil(values) or UNKNOWN,
    "builtins.tuple": lambda on, values=(): tuple(on.items(values)),
    "builtins.reversed": lambda on, values: on.items(values)[::-1],
    "builtins.sorted": lambda on, values: sorted(plain(on.items(values))),
    "builtins.zip": lambda on, *parts: list(zip(*map(on.items, parts), strict=False)),
    "builtins.enumerate": lambda on, values, start=0: list(enumerate(on.items(values), start)),
    "builtins.map": lambda on, function, *parts: Once(
        on.call(function, list(row), {}) for row in zip(*map(on.items, parts), strict=False)
    ),
    "builtins.sum": lambda on, values, start=0: reduce(
        partial(combine, on.tape, ast.Add()), on.items(values), start
    ),
    "builtins.abs": lambda on, x: on.tape.apply("abs", x) if isinstance(x, Array) else abs(plain(x)),
    "builtins.pow": lambda on, x, power: combine(on.tape, ast.Pow(), x, power),
    "builtins.divmod": lambda on, x, by: tuple(
        combine(on.tape, op, x, by) for op in (ast.FloorDiv(), ast.Mod())
    ),
    "builtins.str": lambda on, value: (
        unknown(value) if isinstance(value, Unknown) else bounded(str(plain(value)))
    ),
    **{f"builtins.{name}": partial(_quantified, name) for name in ("any", "all")},
    "builtins.callable": lambda on, value: (
        defines(value, "__call__")
        if isinstance(value, Instance)
        else isinstance(value, Function | Bound | Class) or (value is not None and UNKNOWN)
    ),
    "builtins.type": _type,
    "collections.defaultdict": _with_default,
    "collections.deque": _queue,
    "copy.copy": _copied,
    "itertools.count": lambda on, start=0: Rounds(start),
    "itertools.product": _product,
    "pathlib.Path": lambda on, *parts: (
        Path(path) if isinstance(path := _of_path("join", on, *parts), str) else path
    ),
    "tqdm.trange": lambda on, *ends, **_: _range(on, *ends),
    "torch.cuda.is_available": lambda on: False,
    "torch.backends.mps.is_available": lambda on: False,
    "random.choice": _choice,
    "random.choices": lambda on, population, weights=None, k=1: (
        [_choice(on, population, p=weights)] if plain(k) == 1 else DRAWN
    ),
    "random.randrange": lambda on, *ends: _integers(*ends),
    "random.integers": lambda on, *ends, **named: _integers(*ends, **named),
    "random.randint": lambda on, *ends: _integers(*ends, is_closed=True),
}


def call_method(on: Expressions, of: Any, name: str, args: list[Any], named: dict[str, Any]) -> Any:
    if isinstance(of, Path) and name in ("resolve", "absolute", "expanduser", "open", "as_posix"):
        return of
    if isinstance(of, str) and name in ("read", "read_text"):
        return Text(of)
    if isinstance(of, dict) and name == "get" and isinstance(args[0], Array) and not args[0].node.is_known:
        # A table of actions.
        return UNKNOWN if args[1:] else item(on.tape, of, args[0])
    if isinstance(of, str):
        if any(isinstance(one, Unknown) for one in args):
            return unknown(*args)
        if name not in _OF_TEXT or (
            name == "format" and (is_wide(of) or "{0." in of or "[" in of or "._" in of)
        ):
            raise LookupError
        return bounded(
            getattr(str, name)(of, *plain(args), **{key: plain(one) for key, one in named.items()})
        )
    if name == "copy":
        return _copied(on, of)
    if name == "index" and any(isinstance(one, Array) and not one.node.is_known for one in (*of, *args)):
        return on.tape.apply(
            "reduce", on.tape.apply("equal", on.tape.apply("array", of), *args), "argmax", None, False
        )
    if name in ("index", "count"):
        return getattr(plain(of), name)(*plain(args))
    try:
        return (_of_dictionary if isinstance(of, dict) else _of_list)(on, of, name, *args, **named)
    except FAULTS:
        if name not in ("get", "keys", "values", "items"):
            on.journal.spoil(of)
        raise


def _of_list(on: Expressions, of: list[Any], name: str, *args: Any) -> Any:
    changed, result = list(of), None
    match name, args:
        case "append" | "appendleft", [value]:
            changed = [*of, value] if name == "append" else [value, *of][: getattr(of, "maxlen", None)]
            on.note_growth(of)
        case "extend", [values]:
            changed += on.items(values)
        case "insert", [place, value]:
            changed.insert(plain(place), value)
        case "popleft", []:
            result = changed.pop(0)
        case "pop", _:
            result = changed.pop(*plain(args))
        case "__delitem__", [place]:
            del changed[place if isinstance(place, slice) else plain(place)]
        case "clear" | "reverse", []:
            getattr(changed, name)()
        case _:
            raise LookupError
    on.journal.refill(of, changed)
    return result


def _of_dictionary(on: Expressions, of: dict[Any, Any], name: str, *args: Any, **named: Any) -> Any:
    if name in ("keys", "values", "items"):
        return list(getattr(of, name)())
    if name in ("update", "__setitem__"):
        given = {plain(args[0]): args[1]} if name == "__setitem__" else args[0] if args else {}
        for key, value in {**given, **named}.items():
            on.journal.write(of, key, value)
        return None
    if name not in ("get", "setdefault", "pop"):
        raise LookupError
    key, value = plain(args[0]), of.get(plain(args[0]), [*args, None][1])
    if name == "pop":
        on.journal.remove(of, key)
    elif name == "setdefault":
        on.journal.write(of, key, value)
    return value
