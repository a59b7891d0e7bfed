"""Runs a recognised network on a batch of episodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import create_empty_array

from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.formats.rllib import stages
from rollscope.formats.rllib.actions import chooser, outputs_for, to_environment
from rollscope.formats.rllib.inputs import Bytes, Input, Recall, Running, flattener, leaves
from rollscope.formats.rllib.network import Network
from rollscope.formats.rllib.saved import SavedPolicy
from rollscope.policies.backend import backend_for
from rollscope.policies.protocol import Batch, Setup, Streams

_NO_HISTORY: np.ndarray = np.zeros(0)


@dataclass
class State:
    streams: Streams | None
    """None unless actions are sampled."""
    inputs: list[Running]
    recall: Running | None
    chosen: np.ndarray
    """The last continuous actions before they were unsquashed, which is how RLlib feeds them back."""
    memory: Any = None


class RLlibPolicy:
    def __init__(
        self,
        saved: SavedPolicy,
        network: Network,
        observation_space: Space[Any],
        action_space: Space[Any],
        setup: Setup,
    ) -> None:
        self._on = on = backend_for(setup.device, convolutions=any(network.visions))
        self._stochastic, self._reward_range, self._recall = (
            setup.stochastic,
            saved.reward_range,
            network.recall,
        )
        self._inputs = (*_preprocessor(saved, observation_space), *saved.inputs, *network.inputs)
        # An RLModule's connectors sort a dictionary's keys. A Policy's preprocessor keeps the space's order.
        self._flatten = flattener(observation_space, sort=bool(saved.module_class))
        self._widths = [spaces.flatdim(leaf) for _, leaf in leaves(observation_space, sort=True)]
        self._recalls = bool(network.recall) or any(isinstance(step, Recall) for step in self._inputs)
        self._is_continuous, self._action_width = (
            isinstance(action_space, spaces.Box),
            spaces.flatdim(action_space),
        )
        self._encode_actions = flattener(action_space)
        self._encoder, self._head = stages.build(network.encoder, on), stages.build(network.head, on)
        self._memory = network.memory.build(on) if network.memory else None
        self._choose = chooser(action_space, saved, network.family)
        self._convert = to_environment(action_space, saved, network.family)
        try:
            self._try_out(network, observation_space, action_space, outputs_for(action_space, saved))
        except (ValueError, RuntimeError, IndexError) as error:
            raise BadInput(
                f"The network in {saved.file} does not fit {Layout.of(observation_space)} observations and "
                f"{Layout.of(action_space)} actions ({error!s:.160}). Choose the environment that it was "
                "trained on with --env, and check that its params belong to it."
            ) from error

    def _try_out(
        self, network: Network, observation_space: Space[Any], action_space: Space[Any], outputs: int
    ) -> None:
        """One step on zeros, which shows whether the shapes agree."""
        blank = (
            create_empty_array(observation_space, 1, np.zeros),
            np.zeros((1, *(action_space.shape or ()))),
            np.zeros(1),
        )
        if network.memory and network.recall and not self._is_continuous:
            features = self._features(*blank, self.start(Streams([0])))[0].shape[1]
            room = network.memory.inputs - features - network.recall.rewards
            if room == network.recall.actions * blank[1].size:
                # Ray 1.0 feeds a discrete action back as a number, and later versions one-hot.
                self._encode_actions = lambda actions: actions.reshape(len(actions), -1).astype(np.float32)
        width = self.outputs(*blank, self.start(Streams([0]))).shape[1]
        if width != outputs:
            raise ValueError(f"it has {width} outputs, and these actions take {outputs}")

    def start(self, streams: Streams) -> State:
        return State(
            streams if self._stochastic else None,
            [step.start(self._widths) for step in self._inputs],
            self._recall.start() if self._recall else None,
            np.zeros((len(streams), self._action_width), np.float32),
        )

    def act(
        self, observations: Batch, previous_actions: np.ndarray, previous_rewards: np.ndarray, state: State
    ) -> tuple[np.ndarray, State]:
        outputs = self.outputs(observations, previous_actions, previous_rewards, state)
        state.chosen = self._choose(outputs, state.streams)
        return self._convert(state.chosen), state

    def outputs(
        self, observations: Batch, actions: np.ndarray, rewards: np.ndarray, state: State
    ) -> np.ndarray:
        """RLlib's `action_dist_inputs`. It advances `state` by one step."""
        x, past = self._features(observations, actions, rewards, state)
        if state.recall:
            recalled = state.recall(past[1][:, :0], *past)
            x = self._on.xp.concatenate([x, self._on.put(recalled)], 1)
        if self._memory:
            x, state.memory = self._memory(x, state.memory)
        return self._on.get(self._head(x))

    def _features(
        self, observations: Batch, actions: np.ndarray, rewards: np.ndarray, state: State
    ) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
        past = _NO_HISTORY, _NO_HISTORY
        if self._recalls:
            if self._reward_range:
                limit, by_sign = self._reward_range
                rewards = np.sign(rewards) if by_sign else rewards.clip(-limit, limit)
            encoded = state.chosen if self._is_continuous else self._encode_actions(actions)
            past = encoded, rewards.astype(np.float32)[:, None]
        x = self._flatten(observations)
        for step in state.inputs:
            x = step(x, *past)
        return self._encoder(self._on.put(x)), past


def _preprocessor(saved: SavedPolicy, observation_space: Space[Any]) -> tuple[Input, ...]:
    config = saved.config
    is_off = config.get("_disable_preprocessor_api") or config.get("preprocessor_pref", "deepmind") is None
    if observation_space.shape != (128,) or is_off or saved.module_class:
        return ()
    if saved.before_1_3 is None and observation_space.dtype == np.uint8:
        raise BadInput(
            f"How {saved.file} scales an Atari's memory depends on the version of Ray. "
            "Add the .tune_metadata file that lay beside it."
        )
    return (Bytes(wraps=bool(saved.before_1_3)),)
