"""The `status.pt` of torch-ac's starter project, with which most people train on MiniGrid."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.pictures import Encoder, Seen, convolve, describe_convolutions
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.weights import WeightReader, as_weights, require_finite
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.pickles import is_torch_file, mentions, read_pickle
from rollscope.policies import traced_layers
from rollscope.policies.activations import TANH
from rollscope.policies.backend import Backend
from rollscope.policies.distributions import Categorical
from rollscope.policies.layers import Dense
from rollscope.policies.memory import GRU, LSTM
from rollscope.policies.network import Input, Network, NetworkPolicy
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import Forward, NetworkState
from rollscope.policies.tracing import Tensor

_VIEW = Layout.box(7, 7, 3)
_WITH_MISSION = Layout.named(image=_VIEW, direction=Layout.discrete(4), mission=Layout("text"))
_KERNELS = {"image_conv.0": (16, 3, 2, 2), "image_conv.3": (32, 16, 2, 2), "image_conv.5": (64, 32, 2, 2)}
_FEATURES = 64
_AS_PUBLISHED = Doubt(
    "The file has the layers of rl-starter-files' model, but a copy of that project may compute otherwise.",
    "Load it with your own code (--policy FILE.py:NAME).",
)


@dataclass(frozen=True, eq=False)
class _Mission:
    """From the observations to the GRU's state after each mission's last word."""

    numbers: Mapping[str, int]
    embeddings: np.ndarray
    reader: GRU

    def build(self, on: Backend) -> Forward:
        step = self.reader.build(on)

        @lru_cache(maxsize=4096)
        def read(mission: str) -> np.ndarray:
            numbers, state = dict(self.numbers), NetworkState(1, None)
            hidden = on.zeros(1, self.reader.from_hidden.inputs)
            for word in re.findall("[a-z]+", mission.lower()):
                # A word that training never saw gets the next number, whose embedding is untrained.
                if (number := numbers.setdefault(word, len(numbers) + 1)) >= len(self.embeddings):
                    raise BadInput(f"The vocabulary has no room for {word!r}. Choose the task of training.")
                hidden = step(self.embeddings[number, None], state)
            return hidden

        return lambda seen, _: np.concatenate([read(mission) for mission in seen["mission"]])


class TorchAc(Format):
    name, title = "torch_ac", "torch-ac"
    upload = "the status.pt of rl-starter-files"

    def find(self, bundle: Bundle) -> list[Found]:
        return [Found(file.name, (file,)) for file in bundle if _is_status(file)]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        file = next(filter(_is_status, bundle))
        status = read_pickle(file)
        named = WeightReader(as_weights(status["model_state"]), f"{file} is not rl-starter-files' model")
        mission = _mission(named, status.get("vocab")) if named.has("text_rnn.") else None
        kernels = [named.dense(name, 4) for name in _KERNELS]
        memory = [_memory(named)] if named.has("memory_rnn.") else []
        hidden, scores = named.dense("actor.0"), named.dense("actor.2")
        features = _FEATURES + (mission.reader.from_hidden.inputs if mission else 0)
        if [one.weight.shape for one in kernels] != list(_KERNELS.values()) or hidden.inputs != features:
            raise named.mismatch("its layers do not fit MiniGrid's usual view of 7 × 7 squares")
        parameters = named.finish(r"^critic\.")
        require_finite(named.taken, file)
        encoder = Encoder(file, partial(_features, kernels), _FEATURES, scales_bytes=False)

        def build(setup: Setup) -> Policy:
            view = encoder.input(setup.observation_space)
            inputs = [Input(view.steps, [*view.layers, *memory]), *([Input([mission])] if mission else [])]
            return NetworkPolicy(Network(inputs, [hidden, TANH], [scores], [Categorical()]), setup)

        actions, frames = Layout.discrete(scores.outputs), status["num_frames"]
        seen = _WITH_MISSION if mission else _VIEW
        card = Card(
            self.title,
            "Recurrent actor-critic" if memory else "Actor-critic",
            seen,
            actions,
            parameters,
            guess_env([bundle.full_path(file)], seen, actions),
            details=(
                describe_convolutions(kernels, [hidden, scores]),
                *([("Vocabulary", f"{len(mission.numbers)} words")] if mission else []),
            ),
            step=frames if type(frames) is int and 0 <= frames < 2**53 else None,
            doubts=(_AS_PUBLISHED,),
        )
        return Reading(card, build)


def _is_status(file: File) -> bool:
    with suppress(BadInput):
        if is_torch_file(file) and mentions(file, "image_conv.5.weight", within=1 << 16):
            match read_pickle(file):
                case {"model_state": dict(), "num_frames": _}:
                    return True
    return False


def _memory(named: WeightReader) -> LSTM:
    new, old = (named.take(f"memory_rnn.weight_{end}") for end in ("ih", "hh"))
    bias = named.take("memory_rnn.bias_ih") + named.take("memory_rnn.bias_hh")
    if not new.shape == old.shape == (*bias.shape, _FEATURES) == (4 * _FEATURES, _FEATURES):
        raise named.mismatch("memory_rnn is not its LSTM")
    return LSTM(Dense(new, bias), Dense(old))


def _mission(named: WeightReader, vocabulary: object) -> _Mission:
    embeddings = named.take("word_embedding.weight")
    new, old = (
        Dense(named.take(f"text_rnn.weight_{end}_l0"), named.take(f"text_rnn.bias_{end}_l0"))
        for end in ("ih", "hh")
    )
    width = old.weight.shape[-1]
    shapes = [getattr(part, "shape", None) for one in (new, old) for part in (one.weight, one.bias)]
    if embeddings.ndim != 2 or shapes != [
        (3 * width, embeddings.shape[1]),
        (3 * width,),
        (3 * width, width),
        (3 * width,),
    ]:
        raise named.mismatch("text_rnn is not its GRU")
    numbers = vocabulary if isinstance(vocabulary, dict) else {}
    if not numbers or not all(type(one) is int and 0 <= one < len(embeddings) for one in numbers.values()):
        raise named.mismatch("it reads the mission, but has no vocab that fits its embedding")
    return _Mission(numbers, embeddings, GRU(new, old))


def _features(kernels: list[Dense], seen: Seen) -> Tensor:
    (x,) = seen.values()
    x = x.permute(0, 3, 1, 2)
    for kernel in kernels:
        x = traced_layers.activate(convolve(x, kernel, 1, 0), "relu")
        if kernel is kernels[0]:
            x = traced_layers.pool(x, "max", (2, 2), (2, 2), ((0, 0), (0, 0)), counts_margins=False)
    return x.reshape(1, -1)


FORMAT = TorchAc()
