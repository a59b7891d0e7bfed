"""`baseline:random` and `baseline:zero`: what a task gives away without any skill."""

from __future__ import annotations

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import BASELINE, BASELINE_KINDS
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.envs.preprocessing.action_masks import has_mask
from rollscope.envs.spec import Step
from rollscope.files.bundle import Bundle
from rollscope.policies.baselines import BaselinePolicy
from rollscope.policies.masked_baselines import masked_baseline
from rollscope.policies.protocol import Policy, Setup


class Baselines(Format):
    name = BASELINE
    title = "Baselines"
    upload = "nothing: baseline:random and baseline:zero are built in"

    def find(self, bundle: Bundle) -> list[Found]:
        return []

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        kind = questions.choose(
            "actions", "Uniformly random actions, or always zero.", BASELINE_KINDS, "random"
        )
        help = "Whether to choose only among the actions that the environment's mask allows."
        steps = (Step("action_mask"),) * (questions.choose("action_mask", help, ("on", "off"), "off") == "on")

        def build(setup: Setup) -> Policy:
            # As the control of a masked policy, it gets that policy's preprocessing.
            if has_mask(setup.observation_space):
                return masked_baseline(setup, random=kind == "random")
            return BaselinePolicy(setup.action_space, random=kind == "random")

        return Reading(
            Card("Baseline", f"{kind} actions", None, None, parameters=0, preprocessing=steps), build
        )


FORMAT = Baselines()
