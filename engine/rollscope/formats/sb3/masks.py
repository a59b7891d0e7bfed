"""Whether a policy chooses only among the actions that the environment allows."""

from __future__ import annotations

from dataclasses import replace

from gymnasium import spaces

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.questions import Questions
from rollscope.envs.preprocessing.action_masks import MASK, OBSERVATION, branches
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.formats.sb3.model import SavedModel

_HELP = "Whether the policy chooses only among the actions that the environment's mask allows."


def ask_if_masked(model: SavedModel, questions: Questions) -> bool:
    if model.algorithm == "MaskablePPO":
        return questions.choose("action_mask", _HELP, ("on", "off"), "on", "the algorithm") == "on"
    # MaskablePPO's state_dict is the same as PPO's.
    if model.has_spaces or model.algorithm != "actor-critic" or isinstance(model.action_space, spaces.Box):
        return False
    return questions.ask("action_mask", _HELP, ("on", "off"), default="off", unlikely=("on",)) == "on"


def behind_mask(card: Card, model: SavedModel) -> Card:
    observations, width = card.observations, sum(branches(model.action_space))
    if observations and observations.kind == "flat":
        observations = Layout.flat(observations.width + width)
    elif observations:
        observations = Layout.named(**{OBSERVATION: observations, MASK: Layout("multi_binary", (width,))})
    return replace(card, observations=observations, preprocessing=(*card.preprocessing, Step("action_mask")))
