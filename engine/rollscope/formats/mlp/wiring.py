"""Works out from sizes, names and order which layer feeds which, and which networks could be the policy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.names import (
    JUDGING,
    family_of,
    module_of,
    numbers_in,
    place_of,
    shared_modules,
    tags_of,
)

Path: TypeAlias = tuple[Layer, ...]
"""From the layer that takes the observation to one that feeds no other."""

_ACTING = frozenset({"policy", "mean", "advantage"})


@dataclass(frozen=True)
class Candidate:
    """A network that could be the policy."""

    name: str
    paths: tuple[Path, ...]
    joined: Literal["alone", "branches", "beta", "dueling"] = "alone"
    """What the paths' outputs are together. The last is an advantage and a value, both with atoms."""
    spread: Path | None = None
    doubt: int = 0
    """0 for the likeliest. It grows as the names speak for other networks."""

    @property
    def layers(self) -> list[Layer]:
        return list(dict.fromkeys(layer for path in (*self.paths, self.spread or ()) for layer in path))


def in_working_order(layers: Sequence[Layer], is_ordered: bool) -> list[Layer] | None:
    """Each layer after one that can feed it. None if nothing shows the order of two layers."""
    families: dict[str, list[Layer]] = {}
    for layer in sorted(layers, key=lambda layer: numbers_in(layer.name)):
        families.setdefault(family_of(layer.name), []).append(layer)
    # Layers whose names differ only in a number follow that number, whatever order they were saved in.
    queues = {family: iter(members) for family, members in families.items()}
    waiting = [next(queues[family_of(layer.name)]) for layer in layers]
    made = {one.inputs for one in waiting if any(_feeds(other, one) for other in waiting if other is not one)}
    offered = {one.inputs for one in waiting} - made or {waiting[0].inputs}
    placed: list[Layer] = []

    def is_ready(layer: Layer) -> bool:
        return layer.inputs in offered or any(_feeds(one, layer) for one in placed)

    while waiting:
        before = len(placed)
        if is_ordered:
            for layer in waiting:
                placed += [layer] if is_ready(layer) else []
        else:
            ready = list(filter(is_ready, waiting))
            square = [one for one in ready if one.inputs == one.outputs]
            if len({(family_of(one.name), one.tags) for one in square}) > len({one.tags for one in square}):
                return None
            placed += square or ready
        placed += waiting[:1] if len(placed) == before else []
        waiting = [one for one in waiting if one not in placed]
    return placed


def _feeds(first: Layer, second: Layer) -> bool:
    if first.kind == "convolution" and second.kind != "convolution":
        return second.inputs % first.outputs == 0
    return first.outputs == second.inputs and (first.kind == "convolution") == (second.kind == "convolution")


def paths_through(layers: Sequence[Layer]) -> list[Path]:
    """`layers` are in working order, and hold no norms."""
    paths: dict[Layer, Path] = {}
    feeding: set[Layer] = set()
    last_of = {module_of(layer.name): layer for layer in layers}
    first_width = layers[0].inputs
    for layer in layers:
        options = [
            one
            for one in paths
            if _feeds(one, layer) and one.outputs > 1 and ("copy" in one.tags) == ("copy" in layer.tags)
            if not (one.kind == "convolution" != layer.kind and _feeds_a_convolution(one, paths))
            if _suits(one, layer) or layer.inputs != first_width
        ]

        def merit(one: Layer, layer: Layer = layer) -> tuple[int, ...]:
            module, index = module_of(one.name), layers.index(one)
            is_open_end = last_of[module] is one or f"{layer.name}.".startswith(f"{module}.") or not module
            is_free = one not in feeding
            return (
                one.kind != "convolution" or layer.kind == "convolution",
                _suits(one, layer),
                shared_modules(one.name, layer.name),
                is_open_end,
                len(one.tags & layer.tags),
                is_free,
                # Of two streams that start side by side, the first also ends first.
                -index if is_free else index,
            )

        parent = max(options, key=merit, default=None)
        paths[layer] = (*paths[parent], layer) if parent else (layer,)
        feeding.update(paths[layer][:-1])
    return [path for layer, path in paths.items() if layer not in feeding]


def _feeds_a_convolution(layer: Layer, paths: Mapping[Layer, Path]) -> bool:
    return any(path[-2:-1] == (layer,) and one.kind == "convolution" for one, path in paths.items())


def _suits(first: Layer, second: Layer) -> bool:
    """Whether their names allow that one feeds the other."""
    extra = first.tags - second.tags
    return not extra or (extra == {"policy"} and not second.tags & JUDGING)


def candidates(paths: Sequence[Path]) -> list[Candidate]:
    """The likeliest first."""
    whole = [path for path in paths if path[-1].kind == "linear"]
    # A critic with an output for each action is a Q-network, which acts where nothing else does.
    acting = [path for path in whole if not _only_judges(path)] or [
        one for one in whole if one[-1].outputs > 1
    ]
    means = [path for path in acting if "spread" not in path[-1].tags]
    found = [_with_siblings(path, paths) for path in means]
    groups: dict[object, list[Path]] = {}
    for path in means:
        groups.setdefault((path[0], family_of(path[-1].name), path[-1].tags, len(path)), []).append(path)
    found += [
        Candidate(family_of(group[0][-1].name).replace("#", "N"), tuple(group), "branches")
        for group in groups.values()
        if len(group) > 1 and all(path[-1].outputs > 1 for path in group)
    ]
    found = [replace(one, doubt=_doubt(one.paths[0], means)) for one in found]
    return sorted(_renamed(found), key=lambda one: one.doubt)


def _only_judges(path: Path) -> bool:
    """A value's name may also be that of a Q-network's last layer."""
    last = path[-1]
    return "critic" in last.tags or ("value" in last.tags and last.outputs == 1)


def _with_siblings(path: Path, paths: Iterable[Path]) -> Candidate:
    last = path[-1]
    siblings = [one for one in paths if one is not path and _is_beside(one, path)]

    def tagged(tag: str) -> list[Path]:
        return [one for one in siblings if tag in one[-1].tags - last.tags]

    for beta in tagged("beta") if "alpha" in last.tags else ():
        return Candidate(last.name, (path, beta), "beta")
    for value in tagged("value"):
        if 1 < value[-1].outputs < last.outputs and last.outputs % value[-1].outputs == 0:
            return Candidate(last.name, (path, value), "dueling")
    spread = next((one for one in tagged("spread") if one[-1].outputs in (1, last.outputs)), None)
    return Candidate(last.name, (path,), spread=spread)


def _is_beside(other: Path, path: Path) -> bool:
    is_alike = other[0].inputs == path[0].inputs and ("copy" in other[-1].tags) == ("copy" in path[-1].tags)
    return other[0] is path[0] or (is_alike and other[0].kind == path[0].kind == "linear")


def _doubt(path: Path, paths: Sequence[Path]) -> int:
    last = path[-1]
    if "copy" in last.tags:
        return 3
    # A script may have mixed up the names of its two streams.
    has_scores = any("value" in one[-1].tags and one[-1].outputs > 1 and one[0] is path[0] for one in paths)
    if "advantage" in last.tags and last.outputs == 1 and has_scores:
        return 3
    if last.tags & {"value", "beta"}:
        return 2
    # A tag that all share, such as the `policy` of `policy.fc1`, tells none apart.
    usual = frozenset.intersection(*(one[-1].tags for one in paths))
    if last.tags - usual & _ACTING:
        return 0
    is_value = last.outputs == 1 and any(one[0] is path[0] and one[-1].outputs > 1 for one in paths)
    return 2 if is_value else 1


def _renamed(found: Sequence[Candidate]) -> list[Candidate]:
    """Each goes by the shortest start of its last layer's name that no other has."""

    def short(name: str) -> str:
        starts = (".".join(name.split(".")[:count]) for count in range(1, name.count(".") + 2))
        others = [f"{one.name}." for one in found if one.name != name]
        return next((one for one in starts if not any(o.startswith(f"{one}.") for o in others)), name)

    return [replace(one, name=short(one.name)) for one in found]


@dataclass(frozen=True)
class Norms:
    """The normalising layers, by the layer that each follows or precedes."""

    after: dict[Layer, Layer]
    before: dict[Layer, Layer]
    unplaced: list[Layer]


def place_norms(saved: Sequence[Layer], paths: Sequence[Path], by_number: bool) -> Norms:
    """`saved` has all layers, as they were saved. `by_number` puts `bn1` after `fc1` wherever it was made."""
    norms = Norms({}, {}, [])
    hidden = list(dict.fromkeys(layer for path in paths for layer in path[:-1]))
    for index, norm in enumerate(saved):
        if norm.kind != "norm":
            continue
        earlier, later = saved[index - 1 : index], saved[index + 1 : index + 2]
        if (place := place_of(norm.name)) is not None and (around := _in_sequence(norm, saved)):
            ahead = [one for one in around if (place_of(one.name) or 0) < place]
            follows, precedes = ahead[-1:], [] if ahead else around[:1]
        else:
            # Norms that are made one after the other follow their layers' numbers, and not their place.
            is_among_layers = not by_number and all(one.kind != "norm" for one in (*earlier, *later))
            follows = sorted(
                (one for one in hidden if ("copy" in one.tags) == ("copy" in norm.tags)),
                key=lambda one: (
                    -shared_modules(one.name, norm.name),
                    len(one.tags ^ norm.tags),
                    not (is_among_layers and one in earlier),
                    numbers_in(one.name)[-1:] != numbers_in(norm.name)[-1:],
                ),
            )
            precedes = [path[0] for path in paths if tags_of(module_of(norm.name)) <= path[0].tags]
        follows = [one for one in follows if one.outputs == norm.inputs and one not in norms.after]
        precedes = [one for one in precedes if one.inputs == norm.inputs and one not in norms.before]
        if precedes and (not follows or (not earlier and precedes[0] in later)):
            norms.before[precedes[0]] = norm
        elif follows:
            norms.after[follows[0]] = norm
        else:
            norms.unplaced.append(norm)
    return norms


def _in_sequence(norm: Layer, saved: Sequence[Layer]) -> list[Layer]:
    """The other layers of its `Sequential`, by their numbers."""
    module = module_of(norm.name)
    own = [one for one in saved if one.kind != "norm" and module_of(one.name) == module]
    return sorted(
        (one for one in own if place_of(one.name) is not None), key=lambda one: numbers_in(one.name)
    )
