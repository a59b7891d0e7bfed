"""TD-MPC2's weights, read from any of the four key layouts that it has had."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from rollscope.checkpoints.weights import Weights, as_weights, count, list_shapes, require_finite, under
from rollscope.errors import BadInput
from rollscope.files.bundle import File
from rollscope.files.pickles import read_pickle

PRERELEASE = "prerelease"
_NETWORKS = ("_encoder.", "_dynamics.", "_reward.", "_pi.", "_Qs.params.", "_termination.")
_TRAINING_COPIES = ("_target_Qs", "_detach_Qs")
_BUFFERS = ("_task_emb.weight", "_action_masks", "log_std_min", "log_std_dif")
_KERNELS = [(7, 7), (5, 5), (3, 3), (3, 3)]
# The convolutions leave 4 × 4 of a 64 × 64 picture.
_FEATURES_PER_CHANNEL = 16


@dataclass(frozen=True)
class Block:
    """A linear layer or a convolution, and the weight and bias of the layer norm after it."""

    weight: np.ndarray
    bias: np.ndarray
    norm: tuple[np.ndarray, np.ndarray] | None = None


Blocks = tuple[Block, ...]


@dataclass(frozen=True)
class AgentWeights:
    layout: str
    pixels: bool
    encoder: Blocks
    dynamics: Blocks
    reward: Blocks
    prior: Blocks
    q_members: tuple[Blocks, ...]
    termination: Blocks
    """Empty unless training was episodic."""
    embeddings: np.ndarray
    """[tasks, width]; [0, 0] for a single task."""
    action_masks: np.ndarray | None
    log_std_min: float
    log_std_range: float
    parameters: int
    unused: tuple[str, ...]
    """Top-level names that upstream's model does not have."""

    @property
    def latent(self) -> int:
        return len(self.dynamics[-1].bias)

    @property
    def actions(self) -> int:
        return len(self.prior[-1].bias) // 2

    @property
    def observation_shape(self) -> tuple[int, ...]:
        inputs = self.encoder[0].weight.shape[1]
        return (inputs, 64, 64) if self.pixels else (inputs - self.embeddings.shape[1],)


def read_model(file: File) -> AgentWeights:
    weights = _state_dict(file)
    acting = {key: value for key, value in weights.items() if key.startswith(_NETWORKS + _BUFFERS)}
    require_finite(acting, file)
    others = {
        key.partition(".")[0] for key in weights.keys() - acting if not key.startswith(_TRAINING_COPIES)
    }
    try:
        model = _assemble(acting, _layout(weights), tuple(sorted(others)))
        _check(model)
    except (KeyError, IndexError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise BadInput(
            f"{file} has TD-MPC2's names but not its network: {cause}. It holds {list_shapes(acting)}. "
            "Load a modified model with a --plugin."
        ) from error
    return model


def _state_dict(file: File) -> Weights:
    saved = read_pickle(file)
    if isinstance(saved, dict) and isinstance(saved.get("model"), dict):
        saved = saved["model"]
    if not isinstance(saved, dict):
        raise BadInput(
            f"{file} holds a whole TD-MPC2 object. Save its weights with agent.save(path) instead."
        )
    weights = as_weights(saved)
    # The agent's own state_dict has the model's names behind `model.`.
    return as_weights(under(weights, "model.")) or weights


def _layout(weights: Weights) -> str:
    if "_dynamics.0.0.weight" in weights:
        return PRERELEASE
    if "_Qs.params.0" in weights:
        return "2023-10"
    return "2024-11" if "_detach_Qs.params.0.weight" in weights else "current"


def _assemble(weights: Weights, layout: str, unused: tuple[str, ...]) -> AgentWeights:
    encoders = {key.partition(".")[0] for key in under(weights, "_encoder.")}
    if encoders not in ({"state"}, {"rgb"}):
        raise ValueError("it needs exactly one encoder, for state or for rgb")
    ensemble = under(weights, "_Qs.params.")
    if "0" in ensemble:
        # Numbered parameters: weights and biases alternate.
        ensemble = {f"{int(n) // 2}.{'bias' if int(n) % 2 else 'weight'}": v for n, v in ensemble.items()}
    if not ensemble or len({value.shape[:1] for value in ensemble.values()}) > 1:
        raise ValueError("its Q ensemble is missing or uneven")
    members = len(next(iter(ensemble.values())))
    return AgentWeights(
        layout,
        pixels="rgb" in encoders,
        encoder=_network(under(weights, f"_encoder.{min(encoders)}.")),
        dynamics=_network(under(weights, "_dynamics.")),
        reward=_network(under(weights, "_reward.")),
        prior=_network(under(weights, "_pi.")),
        q_members=tuple(_network({k: v[member] for k, v in ensemble.items()}) for member in range(members)),
        termination=_network(under(weights, "_termination.")),
        embeddings=weights.get("_task_emb.weight", np.zeros((0, 0), np.float32)),
        action_masks=weights.get("_action_masks"),
        log_std_min=float(weights.get("log_std_min", np.array(-10)).item()),
        log_std_range=float(weights.get("log_std_dif", np.array(12)).item()),
        parameters=count({key: value for key, value in weights.items() if key.startswith(_NETWORKS)}),
        unused=unused,
    )


def _network(weights: Weights) -> Blocks:
    """In every layout, modules sort by their numbers, and a norm follows the layer that it belongs to."""
    modules = {key.rpartition(".")[0] for key in weights}
    blocks: list[Block] = []
    for module in sorted(modules, key=lambda name: ([int(n) for n in re.findall(r"\d+", name)], name)):
        weight, bias = weights[f"{module}.weight"], weights[f"{module}.bias"]
        if weight.ndim > 1 and bias.shape == weight.shape[:1]:
            blocks.append(Block(weight, bias))
        elif blocks and blocks[-1].norm is None and weight.shape == bias.shape == blocks[-1].bias.shape:
            blocks[-1] = replace(blocks[-1], norm=(weight, bias))
        else:
            raise ValueError(f"its module {module} is neither a layer nor that layer's norm")
    return tuple(blocks)


def _check(model: AgentWeights) -> None:
    if not (model.encoder and model.dynamics and model.reward and model.prior):
        raise ValueError("its encoder, dynamics, reward or policy prior is missing")
    tasks, task_width = model.embeddings.shape
    latent, state = model.latent, model.latent + task_width
    both, bins = state + model.actions, len(model.reward[-1].bias)
    if model.pixels:
        kernels = [block.weight.shape[2:] for block in model.encoder]
        chained = all(len(a.bias) == b.weight.shape[1] for a, b in pairwise(model.encoder))
        features = _FEATURES_PER_CHANNEL * len(model.encoder[-1].bias)
        if kernels != _KERNELS or not chained or features != latent or tasks:
            raise ValueError("its pixel encoder has other layers")
    else:
        _check_network("encoder", model.encoder, model.encoder[0].weight.shape[1], latent, ends_plain=False)
    _check_network("dynamics", model.dynamics, both, latent, ends_plain=False)
    _check_network("reward", model.reward, both, bins)
    _check_network("policy prior", model.prior, state, 2 * model.actions)
    _check_network("Q", model.q_members[0], both, bins)
    if model.termination:
        _check_network("termination", model.termination, state, 1)
    if tasks and model.action_masks is not None and model.action_masks.shape != (tasks, model.actions):
        raise ValueError("its action masks do not fit its tasks")


def _check_network(name: str, blocks: Blocks, inputs: int, outputs: int, *, ends_plain: bool = True) -> None:
    widths = [inputs, *(len(block.bias) for block in blocks[:-1]), outputs]
    shapes = [(after, before) for before, after in pairwise(widths)]
    plain = [False] * (len(blocks) - 1) + [ends_plain]
    found = [(block.weight.shape, block.norm is None) for block in blocks]
    if len(blocks) < 2 or found != list(zip(shapes, plain, strict=True)):
        raise ValueError(f"its {name} network has other layers")
