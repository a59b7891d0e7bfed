"""The ways in which a bare network's outputs become actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space

from rollscope.checkpoints.questions import Questions
from rollscope.envs.spaces import Layout, is_unit_box
from rollscope.errors import BadInput
from rollscope.files.bundle import Stated
from rollscope.policies.activations import TANH, Activation
from rollscope.policies.backend import HOST
from rollscope.policies.decoding import BetaMean, Levels, Logarithm, TwoChoices
from rollscope.policies.distributions import SAC_LOG_STD, Categorical, Gaussian, bounds, from_first_action
from rollscope.policies.layers import Affine, Clip, Dense, MeanOfQuantiles, QValues
from rollscope.policies.stages import NetworkState, Stage, Stages, build

HELP = (
    "The file does not tell how the outputs become actions: for example argmax (logits or Q-values), linear "
    "(clipped), tanh (stretched to the action bounds) or tanh_unscaled."
)
_WHOLE = ("linear", "tanh", "tanh_unscaled", "rescale", "sigmoid")
BETAS = ("beta", "beta_plain")
_HALVED = ("gaussian", "tanh_gaussian", *BETAS)
_CONTINUOUS = (*_WHOLE, *_HALVED, "bins")
_BINARY = ("threshold", "threshold_first")
_OF_RETURNS = ("c51", "quantiles", "quantile_rows")
# Only a script shows that it passes actions on as they are, so no trial tries that by itself.
_UNCLIPPED = "unclipped"
_DUELING = "dueling"
NAMES = ("argmax", _DUELING, *_WHOLE, *_HALVED, *_BINARY, *_OF_RETURNS, "bins")
_MOST_ACTIONS, _FEWEST_ATOMS = 18, 5

Ending = Literal["unknown", "linear", "tanh", "sigmoid", "softmax", "scaled"]
_WITHOUT_TANH = {"tanh": "linear", "tanh_unscaled": "linear", "tanh_gaussian": "gaussian"}


@dataclass(frozen=True)
class Outputs:
    """What a file shows of a network's outputs."""

    width: int
    ending: Ending = "unknown"
    """The last operation, which the outputs have been through. "scaled" is a squashing, then a factor."""
    log_std: np.ndarray | Literal["layers"] | None = None
    """Constants, or what the network's `deviation` layers give."""
    to_log_std: Stages = ()
    """What makes those into logarithms of standard deviations, if they are something else."""
    meant_as: tuple[str, ...] = ()
    """The heads that the layers' names suggest. The others of the same spaces then count as unlikely."""
    stated: str | None = None
    """The head that the file itself shows."""
    written: Stated | None = None
    """What the network's script shows."""
    close: tuple[str, ...] = ()
    """Heads that are so common for such a network that a trial should be slow to rule them out."""
    branches: tuple[int, ...] = ()
    """The sizes of several choices whose scores lie side by side."""
    atoms: int | None = None
    """How many numbers describe each action's return, where that is known."""
    scale: tuple[np.ndarray, np.ndarray] | None = None
    """The factor and offset that the file keeps for squashed actions, in place of the action bounds."""


@dataclass(frozen=True)
class Head:
    name: str
    outputs: Outputs
    atoms: int = 1

    @property
    def layout(self) -> Layout:
        width, branches = self.outputs.width, self.outputs.branches
        if self.name == "bins":
            return Layout.box(len(branches) or 1)
        if self.name in (*_WHOLE, *_HALVED, _UNCLIPPED):
            return Layout.box(width // 2 if self.name in _HALVED else width)
        if self.name == _DUELING:
            return Layout.discrete(width - 1)
        if branches:
            return Layout.multi_discrete(*branches)
        return Layout.discrete(2 if self.name in _BINARY else width // self.atoms)

    @property
    def sampling(self) -> str:
        if self.name in ("argmax", _DUELING, "bins", *_BINARY):
            return "from the softmax of the outputs"
        if self.name in BETAS:
            return "from a Beta distribution"
        if self.name in _HALVED or self.outputs.log_std is not None:
            return "from a Gaussian, before any tanh"
        return "the same as deterministic ones: the file holds no standard deviation"

    def distribution(self, space: Space[Any]) -> Stages:
        outputs = self.outputs
        logits: Stages = [Logarithm()] if outputs.ending == "softmax" else []
        if self.name == "bins":
            sizes = outputs.branches or (outputs.width,)
            return [*logits, Categorical(sizes), Levels(sizes, *self._finite_bounds(space))]
        if self.layout.kind == "box":
            return self._continuous(space)
        if self.name in _BINARY:
            logits = [TwoChoices(outputs.ending == "sigmoid", is_of_first=self.name == "threshold_first")]
        elif self.name == _DUELING:
            logits = [Dense(np.eye(outputs.width)[1:])]
        elif self.name == "c51":
            # Any evenly spaced support ranks the actions alike.
            logits = [*logits, QValues(support=np.linspace(-1, 1, self.atoms))]
        elif self.name == "quantiles":
            logits = [
                Dense(np.kron(np.eye(outputs.width // self.atoms), np.full(self.atoms, 1 / self.atoms)))
            ]
        elif self.name == "quantile_rows":
            logits = [MeanOfQuantiles(outputs.width // self.atoms)]
        choice = Categorical(outputs.branches, samples=self.name not in _OF_RETURNS)
        return [*logits, choice, *from_first_action(space)]

    def _continuous(self, space: Space[Any]) -> Stages:
        name, outputs, clip = self.name, self.outputs, Clip(*bounds(space))
        stages: list[Stage] = []
        if name in BETAS:
            stages.append(BetaMean(1.0 if name == "beta" else 1e-6))
        elif name in _HALVED or outputs.log_std is not None:
            log_std, limits = outputs.log_std, (*outputs.to_log_std, *SAC_LOG_STD)
            if isinstance(log_std, np.ndarray):
                log_std = build(outputs.to_log_std, HOST)(log_std, NetworkState(1, None))
            stages.append(Gaussian("outputs" if log_std is None else log_std, limits))
        stages += [TANH] if "tanh" in name else [Activation("sigmoid")] if name == "sigmoid" else []
        if name in (*BETAS, "sigmoid") or (name, outputs.ending) == ("rescale", "sigmoid"):
            low, high = self._finite_bounds(space)
            stages.append(Affine(high - low, low))
        elif name in ("tanh", "tanh_gaussian", "rescale") and outputs.scale:
            stages.append(Affine(*outputs.scale))
        elif name in ("tanh", "tanh_gaussian", "rescale") and not is_unit_box(space):
            low, high = self._finite_bounds(space)
            stages.append(Affine((high - low) / 2, (high + low) / 2))
        return stages if name == _UNCLIPPED else [*stages, clip]

    def _finite_bounds(self, space: Space[Any]) -> tuple[np.ndarray, np.ndarray]:
        low, high = bounds(space)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            raise BadInput(f"head={self.name} needs bounded actions, not {space}. Use head=tanh_unscaled.")
        return low, high


def ask_head(outputs: Outputs, questions: Questions) -> Head | None:
    """None while it is open."""
    choices = _choices(outputs)
    likely = _likely(outputs, choices)
    unlikely = [name for name in choices if name not in (*likely, "sigmoid", *BETAS)]
    # A half-trained policy often gains from a tanh or a scale that it never had, so what is known of a
    # network's ending counts for more than a modest gain.
    is_unplayed = "linear" in unlikely and outputs.log_std is None
    close = [*outputs.close, *["linear"] * (is_unplayed or outputs.ending in ("linear", "tanh"))]
    # Means that come in one layer with their deviations are nearly always squashed, and α mostly has its 1.
    close += [name for name in ("tanh_gaussian", "beta") if name in likely]
    default = outputs.stated if outputs.stated in choices else None
    if default:
        likely, unlikely = list(dict.fromkeys([default, *likely])), []
    origin = "the file"
    if (script := outputs.written) and script.heads and "linear" in choices:
        choices, written = [*choices, _UNCLIPPED], list(script.heads)
        others = (
            []
            if script.certainty == "settled"
            else [one for one in (*likely, *unlikely) if one in _CONTINUOUS]
        )
        close = [*close, *likely] if script.may_be_anothers else [one for one in close if one in written]
        likely = [*(one for one in likely if one not in _CONTINUOUS), *written]
        unlikely = [one for one in unlikely if one not in _CONTINUOUS] + [
            one for one in others if one not in written
        ]
        # Outputs that are left as they are may as well be the scores of discrete actions.
        if script.certainty == "settled" and len(written) == 1 and "tanh" in written[0]:
            default, origin = written[0], script.file
    elif script and script.is_unsquashed and not default:
        squashing = [one for one in likely if _WITHOUT_TANH.get(one) in choices]
        likely = list(dict.fromkeys(_WITHOUT_TANH[one] if one in squashing else one for one in likely))
        unlikely, close = [one for one in (*squashing, *unlikely) if one not in likely], close + squashing
    if _UNCLIPPED not in choices and "linear" in choices and questions.given("head") == _UNCLIPPED:
        choices = [*choices, _UNCLIPPED]
    if script and not script.may_be_anothers and not outputs.branches:
        # Its table of actions was not followed, and evenly spaced ones can play well without being the same.
        likely, unlikely = ([one for one in names if one != "bins"] for names in (likely, unlikely))
    name = questions.ask(
        "head",
        HELP,
        choices,
        default=default,
        origin=origin,
        likely=likely,
        unlikely=unlikely,
        close=close,
    )
    if name not in _OF_RETURNS:
        return Head(name, outputs) if name else None
    counts = [str(count) for count in _atom_counts(outputs)]
    help = "How many of the outputs describe the return of each action."
    default = counts[0] if len(counts) == 1 else None
    atoms = questions.ask("atoms", help, counts, default=default, origin="the layers' sizes", likely=counts)
    return Head(name, outputs, int(atoms)) if atoms else None


def _atom_counts(outputs: Outputs) -> list[int]:
    if outputs.atoms:
        return [outputs.atoms]
    width = outputs.width
    return [width // n for n in range(2, _MOST_ACTIONS + 1) if width % n == 0 and width // n >= _FEWEST_ATOMS]


def _choices(outputs: Outputs) -> list[str]:
    width, ending = outputs.width, outputs.ending
    if outputs.atoms:
        return ["c51", "quantiles"]
    if outputs.branches:
        return ["argmax", "bins"]
    if outputs.scale and 1 < outputs.scale[0].size == width / 2:
        return list(_HALVED)
    is_squashed = ending not in ("unknown", "linear")
    whole = [] if ending == "softmax" else ["linear", "rescale"] if is_squashed else list(_WHOLE)
    if outputs.log_std is not None:
        return whole
    return [
        *(["argmax"] if width > 1 else _BINARY),
        *([_DUELING] if _DUELING in outputs.meant_as and width > 2 else ()),
        *whole,
        *(_HALVED if width % 2 == 0 and not is_squashed else ()),
        *(_OF_RETURNS if _atom_counts(outputs) else ()),
        *(["bins"] if width > 1 else ()),
    ]


def _likely(outputs: Outputs, choices: Sequence[str]) -> list[str]:
    """For each kind of actions that the outputs could be for, the usual heads."""
    if outputs.ending in ("unknown", "linear"):
        is_unsquashed = isinstance(outputs.log_std, np.ndarray) or outputs.ending == "linear"
        whole = ["linear", "tanh", "tanh_unscaled"] if is_unsquashed else ["tanh", "tanh_unscaled", "linear"]
    else:
        whole = ["linear"] if outputs.ending == "scaled" else ["rescale", "linear"]
    # With two outputs, one continuous action is far more often a mean and its deviation than two levels.
    bins = ["bins"] if outputs.width > 2 else []
    usual = [["argmax", _DUELING], _BINARY, whole, ["tanh_gaussian", "gaussian"], _OF_RETURNS, bins]
    kinds = [["argmax"], _BINARY, _WHOLE, _HALVED, _OF_RETURNS, ["bins"]]
    likely = [
        name
        for kind, names in zip(kinds, usual, strict=True)
        for name in [one for one in outputs.meant_as if one in kind] or names
    ]
    return [name for name in dict.fromkeys(likely) if name in choices]
