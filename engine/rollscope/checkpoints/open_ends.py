"""What a bare network leaves open at its two ends: what it is shown, and what its outputs mean.

A format that knows a network's layers but nothing around them calls `ask_ends`, puts `Ends.describe` over
its card, and plays `Ends.policy`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.contacts import OF_MUJOCO_PY, WIDTHS, ZEROED, ask_contacts
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.fitting import joined_parts
from rollscope.checkpoints.heads import Head, Outputs, ask_head
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import PREPARED
from rollscope.envs import catalogue
from rollscope.envs.families.dm_control_tasks import BY_PLAIN_ID
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from rollscope.policies.backend import Backend
from rollscope.policies.inputs import ChannelsFirst, Flatten, Stack
from rollscope.policies.layers import Affine, Divide
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import Forward, Stages

_AS_TOLD = Doubt(
    "The file does not say how it is played: the activations or the head may differ from training's, or "
    "training may have normalised the observations.",
    "Check the settings against the training script, and add its statistics if it kept any.",
)
_ATARI_RAM = 128
# A state's index, or Blackjack's three numbers.
_MOST_INDICES = 3
_WITH_GOALS = (
    "observation,desired_goal",
    "desired_goal,observation",
    "observation,achieved_goal,desired_goal",
    "observation,desired_goal,achieved_goal",
    "observation",
)


@dataclass(frozen=True)
class Picture:
    """The network's layers get it as floats, [batch, channels, height, width]."""

    channels: int
    height: int
    width: int
    scales_itself: bool = False
    """The layers are known to take pixels from 0 to 255."""


@dataclass(frozen=True)
class Ends:
    takes: int | Picture
    head: Head | None
    """None while it is open."""
    frames: int = 1
    form: str = "raw"
    """Of a vector's numbers, or the range of a picture's pixels."""
    pads_with_first: bool = True
    preprocessing: tuple[Step, ...] = ()

    @property
    def observations(self) -> Layout:
        if isinstance(self.takes, Picture):
            return Layout.box(self.takes.height, self.takes.width, self.takes.channels)
        return Layout("indices" if self.form == "numbers" else "flat", (self.takes // self.frames,))

    def describe(self, card: Card, path: PurePosixPath) -> Card:
        """The card with its spaces, and with the environment that the file's full path names."""
        actions = self.head.layout if self.head else None
        sampling = [("Sampled actions", self.head.sampling)] if self.head else []
        hint = guess_env([path], self.observations, actions)
        is_zeroed = any(step.name == "zero_contact_forces" for step in self.preprocessing)
        # While the head is open, so is the rest, and a stack of frames may yet make the policy fit.
        if not hint and (not self.head or self.preprocessing):
            hint = guess_env([path], None, actions)
        return replace(
            card,
            observations=self.observations,
            actions=actions,
            env=card.env or hint,
            preprocessing=self.preprocessing,
            warnings=(*card.warnings, *[ZEROED] * is_zeroed),
            details=(*card.details, *sampling),
            workload="convolution" if isinstance(self.takes, Picture) else card.workload,
            doubts=(*card.doubts, _AS_TOLD),
        )

    def policy(
        self, layers: Stages, setup: Setup, last: Stages = (), deviation: Stages | None = None
    ) -> Policy:
        """`last` follows the layers. `deviation` lies beside it, and gives log standard deviations."""
        assert self.head is not None
        distribution = self.head.distribution(setup.action_space)
        inputs = [self._input(setup.observation_space)]
        return NetworkPolicy(Network(inputs, layers, last, distribution, deviation=deviation), setup)

    def _input(self, space: Space[Any]) -> Input:
        if isinstance(self.takes, Picture):
            return Input([ChannelsFirst()], [Divide(255)] if self.form == "0-1" else [])
        steps: Stages = [Flatten(space)]
        if self.form == "numbers":
            steps = [_Indices()]
        elif self.form != "raw":
            flat = spaces.flatten_space(space)
            if not isinstance(flat, spaces.Box) or not np.abs([flat.low, flat.high]).max() < 1e30:
                raise BadInput(f"observations={self.form} needs bounded observations. Use observations=raw.")
            low, size = flat.low.astype(float), np.maximum(flat.high.astype(float) - flat.low, 1e-30)
            steps = [*steps, Affine(1 / size, 0, low) if self.form == "unit" else Affine(2 / size, -1, low)]
        return Input(steps, [Stack(self.frames, self.pads_with_first)] if self.frames > 1 else [])


class _Indices:
    def build(self, on: Backend) -> Forward:
        return lambda x, _: np.column_stack(x if isinstance(x, tuple) else [x])


def ask_ends(
    takes: int | Picture, outputs: Outputs, questions: Questions, weights: Sequence[np.ndarray], env: str
) -> Ends:
    """`takes` is the width of a flat input, or a picture. `env` is the one that its scripts make, if any."""
    head = ask_head(outputs, questions)
    if isinstance(takes, Picture):
        return Ends(
            takes, head, form=_ask_pixels(takes, questions), preprocessing=_ask_atari(takes, questions)
        )
    help = (
        "How the network takes an observation: raw (discrete ones one-hot), scaled by its bounds to [0, 1] "
        "(unit) or [-1, 1] (centred), or with discrete ones as numbers."
    )
    ways = _ways_to_join().get(takes, {})
    joined = [one for one, actions in ways.items() if not head or head.layout in actions]
    help += " Of a dictionary, these parts may be joined instead." * bool(joined)
    forms = ("raw", "unit", "centred", "numbers")
    likely = ["raw", *["unit"] * (takes % _ATARI_RAM == 0), *["numbers"] * (takes <= _MOST_INDICES)]
    default = None if questions.doubts_observations else "raw"
    help += "" if default else f" {PREPARED.cause}"
    # dm_control's own order is as usual as Gymnasium's alphabetical one.
    default = None if head and not set(joined) <= set(_WITH_GOALS) else default
    form = questions.ask(
        "observations", help, (*forms, *joined), default=default, likely=likely + joined, unlikely=forms[1:3]
    )
    if form in joined:
        return Ends(takes, head, preprocessing=(Step("join_parts", {"names": form.split(",")}),))
    counts = [
        str(count) for count in (1, 2, 3, 4, 5, 6, 8, 10, 16) if takes % count == 0 and takes >= 2 * count
    ]
    frames, padding = 1, "first"
    if len(counts) > 1:
        help = "How many observations the network takes at once, with the oldest first."
        frames = int(questions.ask("frames", help, counts, default="1", likely=counts) or 1)
    if frames > 1:
        help = "What stands for the observations before an episode's first: copies of that one, or zeros."
        padding = (
            questions.ask("padding", help, ("first", "zeros"), default="first", unlikely=["zeros"]) or ""
        )
    is_old = bool(OF_MUJOCO_PY.fullmatch(env))
    contacts = ask_contacts(takes, weights, questions, is_old) if takes in WIDTHS and frames == 1 else ()
    return Ends(takes, head, frames, form or "raw", padding == "first", contacts)


@cache
def _ways_to_join() -> dict[int, dict[str, set[Layout]]]:
    """By the width of the row, the parts that give it, with the actions of the tasks that have them."""
    variants = [one for task in catalogue.tasks() for one in task.variants]
    with_goals = [one for one in variants if "desired_goal" in dict(one.observations.parts)]
    ways = [
        (joined_parts(one.observations, parts.split(",")).width, parts, one.actions)
        for parts in _WITH_GOALS
        for one in with_goals
    ]
    unsorted = (one for one in BY_PLAIN_ID.values() if list(one.parts) != sorted(one.parts))
    ways += [(one.width, ",".join(one.parts), one.actions) for one in unsorted]
    found: dict[int, dict[str, set[Layout]]] = {}
    for width, parts, actions in ways:
        found.setdefault(width, {}).setdefault(parts, set()).add(actions)
    return found


def _ask_pixels(picture: Picture, questions: Questions) -> str:
    if picture.scales_itself:
        return "0-255"
    ranges = ("0-1", "0-255")
    return (
        questions.ask("pixels", "The range in which the network takes pixels.", ranges, likely=ranges) or ""
    )


def _ask_atari(picture: Picture, questions: Questions) -> tuple[Step, ...]:
    if picture.height != picture.width or picture.channels == 3:
        return ()
    help = "Whether DeepMind's Atari preprocessing makes the grey frames, or the environment itself does."
    choices = ("deepmind", "none")
    if (
        questions.ask("atari", help, choices, default="deepmind", origin="the input's shape", likely=choices)
        == "none"
    ):
        return ()
    return (Step("deepmind_atari", {"side": picture.height, "frames": picture.channels}),)
