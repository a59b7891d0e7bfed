"""The card of a policy that has been read, and how to build it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gymnasium import spaces

from rollscope.checkpoints.card import Card, Recorded
from rollscope.checkpoints.format import Reading
from rollscope.checkpoints.questions import Questions
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput, Notice
from rollscope.formats.rllib.choosing import ChosenSave
from rollscope.formats.rllib.environment import environment_of
from rollscope.formats.rllib.filters import MeanStdFilter
from rollscope.formats.rllib.network import StockModel
from rollscope.formats.rllib.policy import build_policy, describe_exploration, outputs_for
from rollscope.formats.rllib.recognition import algorithm_of, recognise
from rollscope.formats.rllib.saved import Contents, SavedPolicy
from rollscope.formats.rllib.unconfigured import ASSUMED
from rollscope.policies.activations import Activation
from rollscope.policies.inputs import Recall, Stack
from rollscope.policies.layers import Dense
from rollscope.policies.memory import LSTM, AttentionUnit
from rollscope.policies.protocol import Policy, Setup
from rollscope.stats.agreement import Sample

FRAMEWORK = "RLlib"
_BY_WEIGHTS = {"actor-critic": "PPO or similar", "dqn": "DQN", "sac": "SAC"}


def describe(saved: SavedPolicy, contents: Contents, choice: ChosenSave, questions: Questions) -> Reading:
    algorithm = algorithm_of(saved, choice.trial.path.name)
    network = recognise(saved, algorithm)
    environment = environment_of(saved, network, questions)
    observation_space, action_space = (
        environment.observation_space or saved.observation_space,
        saved.action_space,
    )
    if action_space is not None:
        outputs_for(action_space, saved)
    is_filtered = any(isinstance(step, MeanStdFilter) for step in saved.inputs)
    card = Card(
        FRAMEWORK,
        algorithm or _BY_WEIGHTS[network.family],
        Layout.of(observation_space) if observation_space is not None else _width(network),
        Layout.of(action_space) if action_space is not None else None,
        network.parameters,
        env=environment.hint,
        normalisation="MeanStdFilter, frozen" if is_filtered else "none",
        preprocessing=environment.preprocessing,
        details=tuple(_details(saved, network, choice)),
        warnings=(*saved.warnings, *environment.warnings, *_notices(saved, network, algorithm, questions)),
        snapshots=choice.snapshots,
        step=choice.report.steps if choice.report.steps is not None else contents.steps,
        workload="convolution" if any(network.visions) else "small",
        horizon=_horizon(saved),
        records=_records(choice) if len(contents.policies) == 1 else (),
        doubts=(*environment.doubts, *[ASSUMED] * (not saved.has_config)),
    )

    def build(setup: Setup) -> Policy:
        if network.noisy and setup.stochastic:
            raise BadInput(
                f"{saved.file} explores with noisy layers, whose noise is not drawn. Run it without "
                "--stochastic."
            )
        observed = observation_space if observation_space is not None else setup.observation_space
        acted = action_space if action_space is not None else setup.action_space
        # Default strides, and the order of a network's branches, follow from the observation space.
        whole = replace(saved, observation_space=observed, action_space=acted)
        own = replace(setup, observation_space=observed, action_space=acted)
        return build_policy(whole, recognise(whole, algorithm), own)

    return Reading(card, build)


def _horizon(saved: SavedPolicy) -> int | None:
    # Later versions mark the setting as removed with -1, and a soft horizon does not reset the environment.
    horizon = saved.config.get("horizon")
    return (
        horizon if isinstance(horizon, int) and horizon > 0 and not saved.config.get("soft_horizon") else None
    )


def _records(choice: ChosenSave) -> tuple[Recorded, ...]:
    if choice.report.reward is None:
        return ()
    return (
        Recorded(
            Sample(choice.report.reward), f"Tune's training reward at {choice.save.path.name}", "training"
        ),
    )


def _width(network: StockModel) -> Layout | None:
    """What the weights show of observations whose space was not saved."""
    first = next(iter(network.encoder), None)
    if not isinstance(first, Dense):
        return None
    width = first.weight.shape[1]
    for step in network.inputs:
        if isinstance(step, Stack) and isinstance(network.head[-1], Dense):
            width = width // step.frames - len(network.head[-1].weight) - 1
    return Layout.flat(width)


def _details(saved: SavedPolicy, network: StockModel, choice: ChosenSave) -> Iterator[tuple[str, str]]:
    yield "Checkpoint", choice.save.path.name
    if choice.report.reward is not None:
        yield "Training reward", f"{choice.report.reward:.6g}"
    layers = ["convolutions"] * any(network.visions)
    layers += [str(len(stage.weight)) for stage in network.encoder if isinstance(stage, Dense)]
    activations = {stage.name for stage in network.encoder if isinstance(stage, Activation)}
    if layers:
        yield "Layers", " → ".join(layers) + "".join(f", {name}" for name in sorted(activations))
    memory = [f"LSTM of {one.from_hidden.inputs} units" for one in network.memory if isinstance(one, LSTM)]
    if units := [one for one in network.memory if isinstance(one, AttentionUnit)]:
        plural = "s" * (len(units) > 1)
        memory.append(f"GTrXL attention of {len(units)} unit{plural} over {units[0].memory} steps")
    for step in (*saved.inputs, *network.inputs, network.recall):
        if isinstance(step, Stack):
            memory.append(f"{step.frames} observations")
        elif isinstance(step, Recall):
            counts = {"action": step.actions, "reward": step.rewards}
            memory += [
                f"{count} previous {what}{'s' * (count > 1)}" for what, count in counts.items() if count
            ]
    if memory:
        yield "Memory", ", ".join(memory)
    if network.family == "dqn":
        yield "Sampled actions", describe_exploration(saved)
    if network.family == "sac" and saved.module_class and isinstance(saved.action_space, spaces.Box):
        yield "Deterministic action", "the mean, clipped and not passed through tanh, as in RLlib"


def _notices(
    saved: SavedPolicy, network: StockModel, algorithm: str | None, questions: Questions
) -> Iterator[Notice]:
    if network.noisy:
        yield Notice(
            "noise-removed",
            "The noisy layers ran on their mean weights. RLlib always draws their noise.",
        )
    attends = any(isinstance(stage, AttentionUnit) for stage in network.memory)
    if attends and network.recall and saved.config.get("enable_connectors"):
        yield Notice(
            "history-timing",
            "The attention network got its previous actions and rewards as in its training batches. With "
            "connectors, Ray 2.9's sampler gives them one step late, so RLlib's own returns may differ.",
        )
    if saved.algorithm and not algorithm:
        help = (
            f"{saved.algorithm} is not one of RLlib's algorithms. Its weights can be played as those of "
            f"{_BY_WEIGHTS[network.family]}, which is right only if it chooses its actions in the same way."
        )
        questions.confirm("algorithm", help, "stock")
        yield Notice(
            "algorithm-unknown",
            f"{saved.algorithm} is not one of RLlib's algorithms. Its weights are those of a stock network, "
            f"and it was run as {_BY_WEIGHTS[network.family]}.",
        )
