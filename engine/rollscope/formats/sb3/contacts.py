"""Ant and Humanoid policies from mujoco-py, under which the observed contact forces always read zero.

Today's MuJoCo fills them in. RL Zoo's TRPO Ant, published at 4,982, then scores about 0.
"""

from __future__ import annotations

from dataclasses import replace

from rollscope.checkpoints.card import EnvHint
from rollscope.checkpoints.contacts import CHOICES, HELP, OF_MUJOCO_PY, ZEROED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.wrappers import Preprocessing
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.envs.preprocessing.zoo import CONTACT_FORCES
from rollscope.envs.spec import Step
from rollscope.formats.sb3.model import SavedModel

_WIDTH_BY_ACTIONS: dict[tuple[int, ...], int] = {(8,): 111, (17,): 376}


def settle_contact_forces(
    model: SavedModel,
    env: EnvHint | None,
    statistics: Statistics | None,
    preprocessing: Preprocessing,
    questions: Questions,
) -> Preprocessing:
    width = _WIDTH_BY_ACTIONS.get(model.action_space.shape or ())
    timed = sum(step.name == "time_feature" for step in preprocessing.steps)
    if width is None or model.observation_space.shape != (width + timed,):
        return preprocessing
    forces = slice(width - CONTACT_FORCES, width)
    if statistics and None in statistics.moments:
        unseen = not statistics.moments[None][0][forces].any()
    else:
        # One observation proves little, since the forces are also zero in mid-air.
        batches = [one for one in (model.last_observation, model.last_raw_observation) if one is not None]
        unseen = bool(env and OF_MUJOCO_PY.fullmatch(env.id)) and not any(
            one[:, forces].any() for one in batches
        )
    default = "zero" if unseen else "real"
    if questions.choose("contact_forces", HELP, CHOICES, default, "the files") == "real":
        return preprocessing
    return replace(
        preprocessing,
        steps=(Step("zero_contact_forces", {"width": width}), *preprocessing.steps),
        warnings=(*preprocessing.warnings, ZEROED),
    )
