"""Finds Tianshou's files, and describes and builds the network that acts in one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gymnasium import Space

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.checkpoints.weights import require_finite
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.files.damage import reading
from rollscope.formats.tianshou.actors import Actor
from rollscope.formats.tianshou.networks import Reader, Trunk, outputs_of
from rollscope.formats.tianshou.saved import is_tianshou, read_saved
from rollscope.formats.tianshou.scripts import stated_by_script
from rollscope.formats.tianshou.values import implicit_network, q_network
from rollscope.policies.distributions import Categorical, from_first_action
from rollscope.policies.inputs import ChannelsFirst, Flatten, Stack
from rollscope.policies.layers import Reshape
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup

# Critics, lagged copies, temperatures, noise, GAIL's and ICM's models, and a script's notes.
_NOT_ACTING = (
    r"critic|_old\.|alpha|\.(sigma_W|sigma_bias|eps_p|eps_q)$|disc_net\.|(feature_net|forward_model|inverse_model)\."
    r"|^[^.]*(reward|return|score|loss|step|epoch)[^.]*$"
)
# The examples test without ending an episode at a lost life.
_ATARI = Step("sb3_atari", {"terminal_on_life_loss": False})
_AS_TOLD = Doubt(
    "The file does not say all about how it is played: the settings may differ from training's, or training "
    "may have normalised the observations.",
    "Check the settings against the training script, and add its obs_rms if it kept one.",
)


class Tianshou(Format):
    name, title = "tianshou", "Tianshou"
    upload = "the policy.pth or checkpoint.pth, with any observation statistics"

    def find(self, bundle: Bundle) -> list[Found]:
        trainings = COUNTED.trainings(filter(is_tianshou, bundle))
        return [Found(path, tuple(files)) for path, files in trainings.items()]

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        with suppress(BadInput), reading(found.path):
            saved = read_saved(file := found.files[-1])
            if saved and not saved.modules:
                return stated_by_script(saved, bundle.full_path(file), sources)
        return None

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        files = list(bundle) if len(bundle) == 1 else list(filter(is_tianshou, bundle))
        file, snapshots = COUNTED.choose(files, questions)
        saved = read_saved(file)
        assert saved is not None
        stated = questions.heed(bundle.sorting.stated)
        named, actor = Reader(file.name.name, saved, questions), None
        has_head = named.has(f"{saved.root}preprocess.")
        trunk = named.trunk(f"{saved.root}preprocess." if has_head else saved.root)
        is_implicit = named.has(f"{saved.root}embed_model.")
        if has_head and not is_implicit:
            actor = Actor(named, trunk)
            algorithm, actions = actor.title, actor.actions
        elif saved.root.endswith("actor."):
            algorithm, layers, actions = (
                "Policy gradient",
                trunk.layers,
                Layout.discrete(outputs_of(trunk.layers)),
            )
        else:
            algorithm, layers, choices = (implicit_network if is_implicit else q_network)(named, trunk)
            actions = Layout.discrete(choices)
        parameters = named.finish(_NOT_ACTING)
        require_finite(named.taken, file)
        is_screen = len(trunk.takes) > 1
        observations = Layout.box(*trunk.takes[:1] * 2, 1) if is_screen else Layout.flat(*trunk.takes)
        steps = (_ATARI,) * is_screen

        def build(setup: Setup) -> Policy:
            if actor:
                network = actor.network(setup.action_space)
            else:
                choice = Categorical(samples=saved.root.endswith("actor."))
                network = Network(
                    layers=layers, distribution=[choice, *from_first_action(setup.action_space)]
                )
            return NetworkPolicy(replace(network, inputs=[_input(trunk, setup.observation_space)]), setup)

        card = Card(
            self.title,
            algorithm,
            observations,
            actions,
            parameters,
            guess_env([bundle.full_path(file)], observations, actions, steps=steps),
            "none in the file",
            steps,
            (("Saved as", "a whole policy" if saved.modules else "a state_dict"),),
            snapshots=snapshots,
            workload="convolution" if is_screen else "small",
            doubts=(_AS_TOLD,),
        )
        inputs = replace(saved.inputs, is_latest=COUNTED.is_latest(file, files))
        return Reading(with_scripts(card, stated), build, inputs)


def _input(trunk: Trunk, space: Space[Any]) -> Input:
    if len(trunk.takes) == 1:
        return Input([Flatten(space)])
    side, frames = trunk.takes
    return Input(
        [Stack(frames, repeat_first=True, channels=1), Reshape((side, side, frames)), ChannelsFirst()]
    )
