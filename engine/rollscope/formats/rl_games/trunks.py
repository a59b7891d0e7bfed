"""The layers between the observation and the head, as the builders of rl_games arrange them."""

from __future__ import annotations

from collections.abc import Sequence

from rollscope.checkpoints.actors import ask_activations
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.run_folders import Config
from rollscope.checkpoints.weights import WeightReader
from rollscope.policies.activations import Activation
from rollscope.policies.layers import Dense, Parallel
from rollscope.policies.stages import Stage, Stages

_NETWORK = "a2c_network."


class Trunk:
    def __init__(self, named: WeightReader, is_sac: bool) -> None:
        self._named, self._is_sac = named, is_sac
        name = "trunk." if is_sac else f"{_NETWORK}actor_mlp."
        self._is_d2rl = named.has(f"{name}linears.")
        self._dense: list[Dense] = []
        self._norms: list[Stages] = []
        if self._is_d2rl:
            for number in named.numbers(f"{name}linears."):
                self._dense.append(named.dense(f"{name}linears.{number}"))
                self._norms.append(self._optional(f"{name}norm_layers.{number}"))
        else:
            # Each is a linear layer, an activation and perhaps a norm. SAC's last layer is its head.
            numbers = [one for one in named.numbers(name) if named.dimensions(f"{name}{one}.weight") == 2]
            for number, after in zip(numbers[: -1 if is_sac else None], [*numbers[1:], None], strict=False):
                self._dense.append(named.dense(f"{name}{number}"))
                self._norms.append([] if after == number + 2 else self._optional(f"{name}{number + 2}"))
        # Since 1.2 a wrapper that resets the state lies around torch's module.
        names = [f"{_NETWORK}{own}rnn{inner}" for own in ("a_", "") for inner in (".rnn", "")]
        self._memory = next(filter(None, map(named.recurrent, names)), [])

    def fits(self, config: Config) -> bool:
        network = config.part("network")
        return (
            list(network.get("mlp", "units", default=())) == [layer.outputs for layer in self._dense]
            and (network.get("name") == "soft_actor_critic") == self._is_sac
            and (network.get("rnn", "name") in ("lstm", "gru")) == bool(self._memory)
        )

    def layers(self, config: Config, questions: Questions) -> tuple[int, Stages]:
        """The observation's width, and the layers."""
        stated = [activation_of(config.get("network", "mlp", "activation"))] if config else []
        likely = ("relu", "elu", "tanh") if self._is_sac else ("elu", "relu", "tanh")
        mlp = self._mlp(ask_activations(questions, len(self._dense), likely, stated, config.origin))
        if not self._memory:
            return self._dense[0].inputs if self._dense else self._features(), mlp
        norms = [*self._optional(f"{_NETWORK}a_layer_norm"), *self._optional(f"{_NETWORK}layer_norm")]
        arrangements = self._arrangements(mlp, [*self._memory, *norms])
        if not arrangements:
            raise self._named.mismatch("its recurrent layer fits neither before nor after its other layers")
        place: str | None = next(iter(arrangements))
        if len(arrangements) > 1:
            is_before = config.get("network", "rnn", "before_mlp")
            place = questions.ask(
                "memory",
                "Whether the recurrent layer comes before or after the others.",
                list(arrangements),
                default=("before" if is_before else "after") if config else None,
                origin=config.origin,
                likely=() if config else list(arrangements),
            )
        return arrangements[place or "after"]

    def _mlp(self, activations: Sequence[Activation]) -> list[Stage]:
        stages: list[Stage] = []
        for dense, activation, norm in zip(self._dense, activations, self._norms, strict=True):
            if self._is_d2rl and stages:
                stages = [_with_input(stages), dense, *norm, activation]
            else:
                stages += [dense, activation, *norm]
        return stages

    def _arrangements(self, mlp: Stages, memory: Stages) -> dict[str, tuple[int, Stages]]:
        """Those that the layers' sizes allow. A width in excess is the observation, joined on again."""
        takes, gives = self._memory[0].from_input.inputs, self._memory[-1].from_hidden.inputs
        features, found = self._features(), {}
        if not self._dense:
            joined = [_with_input(memory)] if features == gives + takes else memory
            return {"after": (takes, joined)} if features in (gives, gives + takes) else {}
        first, last = self._dense[0].inputs, self._dense[-1].outputs
        if takes in (last, last + first) and features in (gives, gives + first):
            stages = [*(mlp if takes == last else [_with_input(mlp)]), *memory]
            found["after"] = first, stages if features == gives else [_with_input(stages)]
        if first in (gives, gives + takes) and features == last:
            found["before"] = takes, [*(memory if first == gives else [_with_input(memory)]), *mlp]
        return dict(found)

    def _features(self) -> int:
        """How many numbers the head takes."""
        heads = (f"{_NETWORK}{name}" for name in ("logits", "logits.0"))
        name = next((name for name in heads if self._named.has(f"{name}.weight")), f"{_NETWORK}mu")
        return self._named.dense(name).inputs

    def _optional(self, name: str) -> Stages:
        return [self._named.layer(name)] if self._named.has(f"{name}.") else []


def activation_of(stated: object) -> str:
    return "identity" if stated in (None, "None") else str(stated)


def _with_input(stages: Stages) -> Parallel:
    return Parallel([stages, []])
