"""Whether an Ant or a Humanoid felt its contacts. They read zero under mujoco-py 2, but not before it."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from rollscope.checkpoints.questions import Questions
from rollscope.envs.preprocessing.zoo import CONTACT_FORCES
from rollscope.envs.spec import Step
from rollscope.errors import Notice

ZEROED = Notice(
    "contact-forces-zeroed",
    "The policy was shown zeros for the contact forces, which is what they read under mujoco-py 2.",
)
HELP = "What the policy sees as contact forces: zero, as under mujoco-py 2, or the real ones."
CHOICES = ("zero", "real")
_OF_THE_WORLD, _OF_ANT = 6, 111
WIDTHS = (_OF_ANT, 376)
OF_MUJOCO_PY = re.compile(r"(Ant|Humanoid|HumanoidStandup)-v[123]")


def ask_contacts(
    width: int, weights: Iterable[np.ndarray], questions: Questions, is_old: bool = True
) -> tuple[Step, ...]:
    """`is_old` tells that its scripts make a task of mujoco-py's."""
    first = [one for one in weights if one.ndim == 2 and one.shape[1] == width]
    shown = _shown_by(first[0]) if len(first) == 1 else None
    default, origin = (shown, "the weights") if shown or is_old else ("real", "default")
    # Ant's real forces take an argument of the environment, and a trial leaves out such readings.
    likely = () if default or width == _OF_ANT else CHOICES
    answer = questions.ask("contact_forces", HELP, CHOICES, default=default, origin=origin, likely=likely)
    return () if answer == "real" else (Step("zero_contact_forces", {"width": width}),)


def _shown_by(layer: np.ndarray) -> str | None:
    """Weights keep their first spread if their input is always zero, as the force on the world itself is."""
    powers = np.square(layer.astype(float)).mean(0)
    state, forces = np.median(powers[:-CONTACT_FORCES]), powers[-CONTACT_FORCES:]
    untrained = forces[:_OF_THE_WORLD].mean()
    if forces.max() > 3 * untrained:
        return "real" if forces.max() > state / 10 else None
    return "zero" if forces.max() < 1.5 * untrained and state > 2 * untrained else None
