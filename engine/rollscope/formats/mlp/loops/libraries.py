"""What the functions of the libraries that a script imports make of its values.

Libraries' classes, such as layers and wrappers, are described in `stand_ins/`, as text that is followed like
a script. There, `core.py` has what Python cannot express.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import python
from rollscope.formats.mlp.loops.arithmetic import entry, item, put
from rollscope.formats.mlp.loops.arrays import Extremes, call_array_function
from rollscope.formats.mlp.loops.core import Core
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.values import (
    DRAWN,
    FAULTS,
    TYPED,
    UNKNOWN,
    Array,
    Deferred,
    Function,
    Library,
    Method,
    Parameter,
    Path,
    Queue,
    Ties,
    Unknown,
    holds_deferred,
    plain,
    unknown,
)
from rollscope.formats.mlp.loops.weights import Binder
from rollscope.policies.programs.operations import ELEMENTWISE

_STAND_INS = {
    r"gym|gymnasium|baselines|stable_baselines3?\.common": "gym",
    r"(gym_)?minigrid": "minigrid",
    r"dm_control|dm_env|dmc2gym|shimmy": "control",
    r"torch\.nn|torch\.distributions|torch\.jit": "torch",
    r"<arrays>": "arrays",
    r"(tensorflow\.(python\.)?|tf_)?keras(?!\.backend|\.activations)": "keras",
    r"cv2|PIL|skimage|scipy\.misc|torchvision": "pictures",
    r"tensorflow(_probability(\.python)?|\.contrib)?\.distributions": "distributions",
    r"tensorflow\.(Variable|Graph|\w*Session|placeholder\w*|get_variable|\w+_scope)": "graphs",
    r"tensorflow\.(layers|train|contrib|\w+_default_(graph|session))|tflearn|tf_slim": "graphs",
    r"argparse|types|dataclasses|functools|tyro|threading|(torch\.)?multiprocessing": "settings",
    r"collections|bisect|evostra|os\.environ|os\.getenv": "settings",
}
_OTHER_NAMES = {
    r"tensorflow\.compat\.v1": "tensorflow",
    r"jax\.(numpy|nn(?=\.(relu|tanh|sigmoid|(log_)?softmax|elu|silu|swish|leaky_relu|softplus)$))": "numpy",
}
_ARRAYS = re.compile(
    r"((?:numpy|torch)(?:\.linalg)?|torch\.nn\.functional|torch\.autograd|torch\.cuda|scipy\.special|tensorflow(?:\.nn|\.math)?"
    r"|(?:tensorflow\.)?keras\.(?:backend|activations))\.(\w+)"
)
_CONSTANTS: dict[str, Any] = {
    "newaxis": None, "pi": math.pi, "e": math.e, "inf": math.inf,
    "INTER_NEAREST": 0, "INTER_LINEAR": 1, "INTER_CUBIC": 2, "INTER_AREA": 3, "INTER_LANCZOS4": 4,
    "COLOR_BGR2RGB": 4, "COLOR_RGB2BGR": 4, "COLOR_BGR2GRAY": 6, "COLOR_RGB2GRAY": 7, "COLOR_BGR2HSV": 40,
    "COLOR_RGB2HSV": 41, "THRESH_BINARY": 0, "THRESH_BINARY_INV": 1,
    "NEAREST": 0, "LANCZOS": 1, "ANTIALIAS": 1, "BILINEAR": 2, "BICUBIC": 3, "CUBIC": 3,
}  # fmt: skip
_ONLY_READING = re.compile(r"imshow|imwrite|imencode|save\w*|dump|backward|show|\w*print\w*")
_CHANGING = re.compile(
    r"cv2\.|numpy\.(copyto|put\w*|place|fill_diagonal|\w+\.at$)|random\.shuffle|heapq\.heap|bisect\.insort"
    r"|operator\.i[a-z]{3}$"
)
_VIEWING = re.compile(
    r"view|(array_|tensor_|[hvd])?split|diagonal|narrow|select|unbind|unfold|as_strided|flip(lr|ud)?|rot90"
)
_LAST_ARGUMENTS = {
    **dict.fromkeys(("relu", "relu6", "silu", "mish", "selu"), (1, "inplace")),
    **{name: (getattr(getattr(np, name), "nin", 3), "out") for name in (*ELEMENTWISE, "divide", "tanh")},
    **dict.fromkeys(("round", "around", "dot", "matmul", "concatenate"), (2, "out")),
    **dict.fromkeys(("leaky_relu", "elu", "celu"), (2, "inplace")),
    **dict.fromkeys(("hardswish", "hardsigmoid"), (1, "inplace")),
    **dict.fromkeys(("hardtanh", "threshold"), (3, "inplace")),
}
"""The places and names of those that make a function work in place."""
_FIRST_ARGUMENTS = (
    "input", "logits", "x", "a", "data", "object", "tensors", "arrays", "value", "features", "indices",
    "tensor",
)  # fmt: skip
_DERIVED_DRAWS = ("random.multinomial", "random.binomial", "tensorflow.random.normal")
_MAY_WAIT = re.compile(r"(tensorflow|numpy)\.|<core>\.apply")
_MAKING = re.compile(r"numpy\.(zeros|ones|full|empty|random\.\w+)")


@lru_cache(maxsize=1024)
def usual_name(dotted: str) -> str:
    for start, usual in _OTHER_NAMES.items():
        dotted = re.sub(rf"^({start})\b", usual, dotted)
    return dotted


def stand_in_for(dotted: str) -> Script | None:
    return _stand_in(_family(dotted))


@cache
def _stand_in(name: str) -> Script | None:
    return Script((files(__package__) / "stand_ins" / f"{name}.txt").read_text("utf-8")) if name else None


@cache
def _derived_names() -> frozenset[str]:
    nodes = getattr(_stand_in("arrays"), "nodes", ())
    return frozenset(one.name for one in nodes if isinstance(one, ast.FunctionDef))


@lru_cache(maxsize=1024)
def _family(dotted: str) -> str:
    return next((name for start, name in _STAND_INS.items() if re.match(rf"({start})(\.|$)", dotted)), "")


def _is_drawn(value: Any) -> bool:
    return isinstance(value, Unknown) and value.marks == DRAWN.marks


class Libraries:
    def __init__(self, on: Expressions, binder: Binder, core: Core) -> None:
        self._on, self._binder, self._core = on, binder, core
        self._own: dict[str, Callable[..., Any]] = {
            **core.functions,
            "<core>.overwrite": lambda x, result: self._into(x, lambda: result),
            **dict.fromkeys(
                ("tensorflow.random.categorical", "tensorflow.multinomial"),
                lambda logits, num_samples, **_: self.call(
                    "torch.multinomial", [on.tape.apply("softmax", logits, -1), num_samples], {}
                ),
            ),
        }

    def constant(self, dotted: str) -> Any:
        top, name = dotted.partition(".")[0], dotted.rpartition(".")[2]
        if top in ("numpy", "math", "torch", "cv2", "PIL", "torchvision") and name in _CONSTANTS:
            return _CONSTANTS[name]
        return Unknown(frozenset([TYPED])) if dotted == "sys.argv" else Library(dotted)

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Array):
            if name in ("shape", "ndim") or (name == "size" and value.kind == "numpy"):
                return getattr(value.node.sample, name)
            if name in ("T", "flat"):
                return self.call_method(value, "t" if name == "T" else "ravel", [], {})
            known = {
                "dtype": Library(f"numpy.{value.dtype}"),
                "data": value,
                "real": value,
                "device": UNKNOWN,
            }
            return known[name] if name in known else Method(value, name)
        if isinstance(value, Deferred) and name == "eval":
            return Method(value, name)
        if isinstance(value, Ties) and name in ("flatten", "ravel", "tolist"):
            return Method(value, name)
        if isinstance(value, Parameter) and name in ("float", "to", "cpu"):
            return Method(value, name)
        if isinstance(value, Extremes):
            return value[("values", "indices").index(name)]
        if isinstance(value, Path) and name in ("parent", "name", "stem"):
            return Path(getattr(PurePosixPath(value), name))
        if isinstance(value, Queue) and name == "maxlen":
            return value.maxlen
        # A member of an enumeration stands for its value.
        if name == "value" and isinstance(value, int | float | str):
            return value
        return Method(value, name) if isinstance(value, str | list | tuple | dict) else UNKNOWN

    def call(self, dotted: str, args: list[Any], named: dict[str, Any]) -> Any:
        top = dotted.partition(".")[0]
        if top == "tensorflow":
            named = {key: one for key, one in named.items() if key != "name"}
        if _MAY_WAIT.match(dotted) and holds_deferred([*args, *named.values()]):
            return Deferred(partial(self.call, dotted), (args, named))
        if dotted in self._own:
            return self._own[dotted](*args, **named)
        if _MAKING.fullmatch(dotted) and (table := self._table(args, named)):
            return table
        if dotted in ("random.Random", "random.SystemRandom"):
            return Library("random")
        if dotted == "numpy.random.randint":
            dotted = "random.integers"
        dotted = re.sub(r"^numpy\.(?=random\.)|(?<=^tqdm)\.(auto|notebook|autonotebook)", "", dotted)
        if dotted in python.FUNCTIONS:
            return python.FUNCTIONS[dotted](self._on, *args, **named)
        if (
            dotted == "random.normal"
            and isinstance(mean := [*args, named.get("loc")][0], Array)
            and mean.node.is_weighted
        ):
            return self.call("torch.normal", [mean, [*args[1:], named.get("scale")][0]], {})
        if dotted in _DERIVED_DRAWS or dotted == "numpy.copyto":
            library = "numpy" if top == "random" else top
            return self._on.call(self._derivation(f"{library}_{dotted.rpartition('.')[2]}"), args, named)
        if _CHANGING.match(dotted) and args and not _ONLY_READING.fullmatch(dotted.rpartition(".")[2]):
            self._on.journal.spoil(args[0])
        if re.match(
            r"(tensorflow\.)?random\.|tensorflow\.(random|truncated)_|torch\.rand(n|int|_like)$", dotted
        ):
            return Library("numpy.random") if dotted.endswith(("default_rng", "RandomState")) else DRAWN
        if top == "torch" and dotted.endswith("_") and args and isinstance(args[0], Array):
            return self.call_method(args[0], dotted.rpartition(".")[2], args[1:], named)
        if parts := _ARRAYS.fullmatch(dotted):
            return self._of_arrays(parts[2], args, named, "keras" if "keras" in dotted else top)
        self._on.journal.spoil(named.get("out"))
        return unknown(*args[:1])

    def call_method(self, of: Any, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        if isinstance(of, Deferred):
            return self._core.run_session(of, [*args, named.get("feed_dict")][0])
        if not isinstance(of, Array):
            if isinstance(of, Parameter | Ties) or (isinstance(of, dict) and name == "item"):
                return of
            return python.call_method(self._on, of, name, args, named)
        if of.kind == "table":
            if name == "get":
                return entry(self._on.tape, of, *args)
            if name == "setdefault":
                put(self._on.tape, self._on.journal, of, *args)
                return item(self._on.tape, of, args[0])
            return of if name in ("item", "copy", "keys") else UNKNOWN
        if of.kind == "picture":
            return self._on.call(self._on.attribute(Library("PIL"), f"_{name}"), [of, *args], named)
        is_in_place = name in ("fill", "sort", "put", "resize", "itemset", "partition") or (
            name.endswith("_") and name != "requires_grad_"
        )
        if not is_in_place:
            # torch's method takes the condition second.
            operands = [*args[:1], of, *args[1:]] if name == "where" else [of, *args]
            library = "torch" if of.kind == "torch" else "numpy"
            return (
                UNKNOWN if _ONLY_READING.fullmatch(name) else self._of_arrays(name, operands, named, library)
            )
        if name in ("normal_", "uniform_"):
            self._on.journal.overwrite(of, of.node if of.is_of_a_weight else DRAWN)
            return of
        if name == "copy_":
            return self._into(of, lambda: self._on.tape.apply("put", of, [...], args[0]))
        if name in ("fill", "fill_", "zero_"):
            return self._into(of, lambda: self._on.tape.apply("full", of.shape, [*args, 0][0], of.dtype))
        return self._into(of, lambda: self._of_arrays(name[:-1], [of, *args], named, "torch"))

    def _of_arrays(self, name: str, args: list[Any], named: dict[str, Any], library: str) -> Any:
        args = args or [named.pop(key) for key in _FIRST_ARGUMENTS if key in named]
        if args and isinstance(args[0], Unknown):
            self._on.journal.spoil(named.get("out"))
            return unknown(args[0])
        if args and isinstance(args[0], list) and args[0] and all(map(_is_drawn, args[0])):
            return DRAWN
        args = args if name == "view_as" else [self._on.unwrapped(one) for one in args]
        place, key = _LAST_ARGUMENTS.get(name, (len(args), ""))
        if len(args) == place + 1 and (library == "numpy" or (library, key) == ("torch", "inplace")):
            named[key] = args.pop()
        out = (
            args[0]
            if named.pop("inplace", False) is True and "dropout" not in name
            else named.pop("out", None)
        )
        if out is not None:
            return self._into(out, lambda: self._of_arrays(name, args, named, library))
        if derived := self._derivation(f"{library}_{name}") or self._derivation(name):
            return self._on.call(
                derived, args, {"axis" if key == "dim" else key: one for key, one in named.items()}
            )
        try:
            return call_array_function(self._on.tape, name, args, named, library == "torch")
        except FAULTS:
            # Whatever the script then writes to the result would be lost.
            if _VIEWING.fullmatch(name):
                self._on.journal.spoil(args[0])
            raise

    def _derivation(self, name: str) -> Function | None:
        """A function of arrays that is written with others."""
        found = self._on.attribute(Library("<arrays>"), name) if name in _derived_names() else None
        return found if isinstance(found, Function) else None

    def _into(self, target: Array, compute: Callable[[], Any]) -> Any:
        # As when a constructor initialises its layers.
        if target.is_of_a_weight:
            return target
        try:
            result = compute()
            node = (
                result.node
                if result.dtype == target.dtype
                else self._on.tape.apply("cast", result, target.dtype).node
            )
        except FAULTS:
            node = UNKNOWN
        self._on.journal.overwrite(target, node)
        return target

    def _table(self, args: list[Any], named: dict[str, Any]) -> Array | None:
        for shape in (named.get("size"), named.get("shape"), *args[:3], args):
            with suppress(*FAULTS):
                if table := self._binder.table(tuple(plain(shape))):
                    return table
        return None
