"""What the functions of the libraries that a script imports make of its values.

Libraries' classes, such as layers and wrappers, are described in `stand_ins/`, as text that is followed like
a script. There, `core` has what Python cannot express.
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

from rollscope.envs.preprocessing.minigrid_views import WITH_POSE
from rollscope.envs.spaces import Layout
from rollscope.envs.usual_arguments import id_of_class
from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import python, sessions, syntax
from rollscope.formats.mlp.loops.arithmetic import entry, item, put
from rollscope.formats.mlp.loops.arrays import Extremes, as_array, call_array_function
from rollscope.formats.mlp.loops.episodes import Episodes
from rollscope.formats.mlp.loops.expressions import Expressions
from rollscope.formats.mlp.loops.finiteness import is_finite
from rollscope.formats.mlp.loops.games import Game, game_named, meanings_of, seen_through
from rollscope.formats.mlp.loops.invocations import CommandLine
from rollscope.formats.mlp.loops.sources import Sources, read_settings
from rollscope.formats.mlp.loops.values import (
    DRAWN,
    FAULTS,
    LIVES,
    RANDOM,
    TYPED,
    UNKNOWN,
    VARYING,
    Array,
    Deferred,
    Function,
    Instance,
    Library,
    Method,
    Ordered,
    Parameter,
    Path,
    Queue,
    Ties,
    Unknown,
    defines,
    holds_deferred,
    plain,
    unconverted,
    unknown,
)
from rollscope.formats.mlp.loops.weights import Binder
from rollscope.policies.programs.operations import ELEMENTWISE

_STAND_INS = {
    r"gym|gymnasium|baselines|stable_baselines3?\.common": "gym",
    r"(gym_)?minigrid": "minigrid",
    r"dm_control|dm_env|dmc2gym": "control",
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
    "features",
    "indices",
    "tensor",
    "input",
    "logits",
    "x",
    "a",
    "data",
    "object",
    "tensors",
    "arrays",
    "value",
)
_DERIVED_DRAWS = ("random.multinomial", "random.binomial", "tensorflow.random.normal")
_MAY_WAIT = re.compile(r"(tensorflow|numpy)\.|<core>\.apply")
_POSE = re.compile(r"""["']direction["']|\.agent_(pos|dir)\b""")
_OF_GRIDS = ("shape", "size", "has_pose", "is_flat")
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


def _is_module(value: Any) -> bool:
    return isinstance(value, Instance) and value.kind.extends("Module")


def _is_drawn(value: Any) -> bool:
    return isinstance(value, Unknown) and value.marks == DRAWN.marks


class Libraries:
    def __init__(
        self,
        on: Expressions,
        binder: Binder,
        episodes: Episodes,
        sources: Sources,
        entry: Script,
        command: CommandLine,
    ) -> None:
        self._on, self._binder, self._command = on, binder, command
        tape, holdings = on.tape, binder.holdings
        revive: Any = getattr(on, "revive")  # noqa: B009
        self._scripts = sources.related(entry)
        has_five, has_pair = syntax.interface(self._scripts)
        self._own: dict[str, Callable[..., Any]] = {
            "<core>.apply": tape.apply,
            "<core>.as_kind": lambda x, kind: Array(x.node, kind),
            "<core>.unknown": Unknown,
            "<core>.has_five": lambda: has_five,
            "<core>.has_pair": lambda: has_pair,
            "<core>.game": self._game,
            "<core>.id_of_class": lambda entry_point: id_of_class(plain(entry_point)),
            "<core>.space": self._space,
            "<core>.parts": lambda game: game.parts,
            "<core>.grid": lambda game: [getattr(game.grid, one) for one in _OF_GRIDS],
            "<core>.view": lambda game, *wrapper: seen_through(game, game.grid.behind(*wrapper)),
            "<core>.reset": episodes.reset,
            "<core>.step": episodes.step,
            "<core>.screen": episodes.screen,
            **{
                f"<core>.{mark}": partial(Unknown, frozenset([mark]))
                for mark in (LIVES, TYPED, RANDOM, VARYING)
            },
            "<core>.overwrite": lambda x, result: self._into(x, lambda: result),
            "<core>.extremes": lambda *both: Extremes(both),
            "<core>.parameter": Parameter,
            "<core>.is_modern": lambda: any("gymnasium" in (one.text or "") for one in self._scripts),
            "<core>.modules": lambda of: list(filter(_is_module, of.names.values())),
            "<core>.defines": defines,
            "<core>.follows_convolution": lambda x: x.node.is_weighted and x.ndim == 4,
            "<core>.is_true": lambda value: value is True,
            "<core>.is_list": lambda value: isinstance(value, list),
            "<core>.is_ordered": lambda value: isinstance(value, Ordered),
            "<core>.is_module": _is_module,
            "<core>.state": binder.state,
            "<core>.places": binder.places,
            "<core>.fill": binder.fill,
            "copy.deepcopy": lambda value: binder.deep_copy(value, {}),
            "<core>.fields": lambda of: of.kind.fields,
            "<core>.option": command.option,
            "<core>.id": lambda game: command.told(game.id),
            "<core>.is_weighted": lambda x: isinstance(x, Array) and x.node.is_weighted,
            "<core>.is_finite": lambda x: isinstance(x, Array) and is_finite(x.node, on.budget),
            "<core>.made_by": lambda x: unconverted(x.node).name,
            "<core>.is_set": lambda key: any(key in syntax.variables_set(one) for one in self._scripts),
            "<core>.load_state": binder.load_state,
            "<core>.bind_keras": binder.bind_keras,
            "<core>.note_path": binder.loaded.append,
            "<core>.outputs": lambda: holdings.outputs,
            "<core>.network": self._network,
            "<core>.placeholder": sessions.placeholder,
            "<core>.variable": binder.variable,
            "<core>.later": lambda function, *args: Deferred(
                lambda *given: on.call(function, list(given), {}), args
            ),
            "<core>.run": self._run_session,
            **dict.fromkeys(
                ("tensorflow.random.categorical", "tensorflow.multinomial"),
                lambda logits, num_samples, **_: self.call(
                    "torch.multinomial", [tape.apply("softmax", logits, -1), num_samples], {}
                ),
            ),
            # As where a script takes either one archive or a file for each layer.
            "os.path.isdir": lambda _: bool(holdings.parts) or UNKNOWN,
            # Nobody presses a key during an episode.
            "pygame.event.get": lambda *_, **__: [] if episodes.are_under_way else UNKNOWN,
            "torch.load": lambda f, *_, **__: binder.load(f, "torch", revive),
            "safetensors.torch.load_file": lambda path, **_: binder.load(path, "torch", revive),
            **dict.fromkeys(
                (
                    "numpy.load",
                    "numpy.loadtxt",
                    "numpy.genfromtxt",
                    "pickle.load",
                    "cPickle.load",
                    "_pickle.load",
                    "dill.load",
                    "joblib.load",
                ),
                lambda file, **_: binder.load(file, "numpy", revive),
            ),
            **dict.fromkeys(
                ("json.load", "json.loads", "yaml.load", "yaml.safe_load", "yaml.full_load"),
                lambda file, *_, **__: self._parsed(getattr(file, "path", file)),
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
            return self._run_session(of, [*args, named.get("feed_dict")][0])
        if not isinstance(of, Array):
            if isinstance(of, Parameter | Ties) or (isinstance(of, dict) and name == "item"):
                return of
            return python.call_method(self._on, of, name, args, named)
        if of.kind == "table":
            if name == "get":
                return entry(self._on.tape, self._on.journal, of, *args)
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
        args = args if name == "view_as" else [self._unwrapped(one) for one in args]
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

    def _unwrapped(self, value: Any) -> Any:
        """As the `LazyFrames` of the Atari wrappers are."""
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Instance):
            return [self._unwrapped(value[0])]
        return self._on.send(value, "__array__") if isinstance(value, Instance) else value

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

    def _game(self, env_id: Any, named: dict[str, Any]) -> tuple[Game, list[str], bool]:
        """With the names of its actions if it is an Atari game, and whether it is MiniGrid's."""
        game = game_named(plain(self._command.made(env_id)), named)
        if game.grid and any(_POSE.search(one.text or "") for one in self._scripts):
            game = seen_through(game, ((WITH_POSE, {}),))
        return game, meanings_of(game), bool(game.grid)

    def _space(self, game: Game, which: str) -> Any:
        """The number of choices, a tuple of those, or a list of the two bounds."""
        layout: Layout = game.observations if which == "observations" else game.actions
        if layout.kind in ("discrete", "tuple"):
            return tuple(part.width for _, part in layout.parts) or layout.width
        tape = self._on.tape
        if which == "observations" and game.frame.dtype == np.uint8:
            return [tape.apply("full", layout.sizes, value, "uint8") for value in (0, 255)]
        sample = np.zeros(layout.width if layout.parts else layout.sizes, np.float32)
        ends = (tape.leaf("bound", (which, side), sample) for side in ("low", "high"))
        return [Array(node, "numpy") for node in ends]

    def _run_session(self, fetches: Any, feed: Any) -> Any:
        self._binder.uses += bool(self._binder.variables)
        return sessions.run(self._on, fetches, feed)

    def _network(self, x: Any, output: int) -> Array:
        self._binder.uses += 1
        tape = self._on.tape
        return tape.apply(
            "network",
            self._binder.weight("model", ""),
            as_array(tape, self._unwrapped(x)),
            output,
            kind="numpy",
        )

    def _parsed(self, path: Any) -> Any:
        """A file of text holds settings, unless it may be the weights."""
        own = self._binder.holdings.name
        if own.suffix == ".json" and (not isinstance(path, str) or PurePosixPath(path).name == own.name):
            return self._binder.load(path, "python", lambda _: UNKNOWN)
        return self._inert(read_settings(self._command.settings(path)))

    def _inert(self, value: Any) -> Any:
        """A file of settings, without the objects that YAML can name."""
        self._on.budget.spend()
        if isinstance(value, dict):
            return {key: self._inert(one) for key, one in value.items() if isinstance(key, str | int)}
        if isinstance(value, list | tuple):
            return list(map(self._inert, value))
        return value if value is None or isinstance(value, int | float | str) else UNKNOWN
