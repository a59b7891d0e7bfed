"""Makes one of a file's networks into stages, by the answers to what its weights leave open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from rollscope.checkpoints.heads import BETAS, Outputs
from rollscope.checkpoints.open_ends import Picture
from rollscope.checkpoints.questions import Questions
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.formats.mlp.contents import Beside, Contents
from rollscope.formats.mlp.joints import RECTIFIERS, ask_joints, operations_after
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.traces import is_untrained
from rollscope.formats.mlp.vision import ask_geometry
from rollscope.formats.mlp.wiring import Candidate, Path
from rollscope.policies.activations import Activation, PReLU
from rollscope.policies.backend import Backend, Tensor
from rollscope.policies.decoding import Logarithm
from rollscope.policies.layers import Divide, Parallel
from rollscope.policies.stages import Forward, NetworkState, Stage, Stages

OFF_POLICY_HEADS = ("tanh", "tanh_unscaled", "tanh_gaussian")
"""Those of DDPG, TD3 and SAC, whose networks have a rectifier and no fixed deviation."""
_TO_LOG_STD: dict[str, Stages] = {
    "log": (),
    "plain": (Logarithm(),),
    "softplus": (Activation("softplus"), Logarithm()),
    "variance": (Logarithm(), Divide(2)),
    "log_variance": (Divide(2),),
}


@dataclass(frozen=True)
class Assembled:
    network: Candidate
    """Without the layers that are skipped."""
    takes: int | Picture
    outputs: Outputs
    shared: Stages
    last: Stages
    deviation: Stages | None


def assemble(
    contents: Contents, network: Candidate, beside: Beside, name: object, questions: Questions
) -> Assembled:
    network = _without_unused(network, questions)
    every = [*network.paths, *filter(None, [network.spread])]
    joints = ask_joints(every, contents.norms, contents.slopes, contents.saved.entries, questions)
    first = network.paths[0]

    def stages(layers: Sequence[Layer]) -> list[Stage]:
        before = contents.norms.before
        return [
            stage
            for layer in layers
            for stage in (
                *(before[layer].stages if layer in before else ()),
                *layer.stages,
                *joints.get(layer, ()),
            )
        ]

    takes: int | Picture = first[0].inputs
    convolutions = [layer for layer in first if layer.kind == "convolution"]
    start: list[Stage] = []
    if convolutions:
        geometry = ask_geometry(convolutions, first[len(convolutions)].inputs, name, questions)
        takes, start = (
            geometry.picture(convolutions),
            geometry.stages(convolutions, [joints[one] for one in convolutions]),
        )
    fork = len(
        list(
            takewhile(lambda layers: len(set(layers)) == 1, zip(*(path[:-1] for path in every), strict=False))
        )
    )
    if fork < len(convolutions):
        raise BadInput(f"{name} has outputs behind different convolutions. {USE_OWN_CODE}")
    ends = [stages(path[fork:]) for path in network.paths]
    last: list[Stage] = ends[0] if len(ends) == 1 else [Parallel(ends)]
    outputs = _outputs(network, beside, contents.saved.entries, questions)
    if not outputs.meant_as and not beside.spread and any(map(_is_rectifier, stages(first))):
        outputs = replace(outputs, meant_as=OFF_POLICY_HEADS)
    if network.joined == "dueling":
        last.append(_Dueling(network.paths[1][-1].outputs))
    deviation = stages(network.spread[fork:]) if network.spread else None
    return Assembled(
        network, takes, outputs, [*start, *stages(first[len(convolutions) : fork])], last, deviation
    )


def _is_rectifier(stage: Stage) -> bool:
    return isinstance(stage, PReLU) or (isinstance(stage, Activation) and stage.name.startswith(RECTIFIERS))


def _without_unused(network: Candidate, questions: Questions) -> Candidate:
    """A script may make a layer and never call it. Only one that keeps the width could go unnoticed."""
    hidden = [layer for path in network.paths for layer in path[1:-1] if layer.kind == "linear"]
    square = [layer.name for layer in dict.fromkeys(hidden) if layer.inputs == layer.outputs]
    if not square:
        return network
    untrained = [layer.name for layer in network.layers if is_untrained(layer)]
    others = (
        [layer for layer in network.layers if layer.name not in untrained and layer.dense.weight.size >= 256]
        if all(one.kind == "linear" for one in network.layers)
        else []
    )
    is_shown = others and untrained and set(untrained) <= set(square)
    help = "The layers that the script made but never called, with commas between them."
    answer = questions.ask(
        "skip",
        help,
        ["none", *square],
        default=None if is_shown else "none",
        free=True,
        likely=[",".join(untrained), "none"] if is_shown else ["none"],
        unlikely=square,
    )
    skipped = {name.strip() for name in (answer or "none").split(",")} - {"none"}
    if not skipped <= set(square):
        raise BadInput(f"skip cannot be {answer!r}. Choose none, or among: {', '.join(square)}.")

    def kept(path: Path) -> Path:
        return tuple(layer for layer in path if layer.name not in skipped)

    return replace(
        network, paths=tuple(map(kept, network.paths)), spread=network.spread and kept(network.spread)
    )


def _outputs(
    network: Candidate, beside: Beside, entries: Mapping[str, object], questions: Questions
) -> Outputs:
    last, widths = network.paths[0][-1], tuple(path[-1].outputs for path in network.paths)
    if network.joined == "branches":
        return Outputs(sum(widths), branches=widths)
    if network.joined == "beta":
        return Outputs(sum(widths), meant_as=BETAS)
    if network.joined == "dueling":
        return Outputs(widths[0], atoms=widths[1])
    outputs = Outputs(last.outputs, scale=beside.scale)
    if network.spread:
        to_log = _ask_spread(network.spread[-1].name, questions)
        outputs = replace(outputs, log_std="layers", to_log_std=to_log)
    elif beside.spread:
        outputs = replace(
            outputs, log_std=beside.spread[1], to_log_std=_ask_spread(beside.spread[0], questions)
        )
    # The script may squash the outputs itself, so a Sequential without a tanh says nothing.
    following = [one.name for one in operations_after(last, entries)]
    if "Tanh" in following or beside.scale:
        return replace(
            outputs, meant_as=("tanh", "tanh_gaussian") if beside.scale else ("tanh", "tanh_unscaled")
        )
    return replace(outputs, meant_as=("sigmoid",)) if "Sigmoid" in following else outputs


def _ask_spread(name: str, questions: Questions) -> Stages:
    word = name.rpartition(".")[2].lower() + name.lower()
    if "log" in word:
        return _TO_LOG_STD["log_variance" if "var" in word else "log"]
    help = (
        f"What {name} gives, for sampling: the standard deviation's logarithm, the deviation as it is "
        "(plain) or before a softplus, or the variance or its logarithm."
    )
    return _TO_LOG_STD[questions.ask("spread", help, list(_TO_LOG_STD), needed_for="sampled") or "log"]


@dataclass(frozen=True)
class _Dueling:
    """From each action's atoms, then the value's, to the value plus the advantage less its mean."""

    atoms: int

    def build(self, on: Backend) -> Forward:
        def forward(x: Tensor, _: NetworkState) -> Tensor:
            rows = x.reshape(len(x), -1, self.atoms)
            advantage, value = rows[:, :-1], rows[:, -1:]
            return (value + advantage - advantage.mean(1)[:, None]).reshape(len(x), -1)

        return forward
