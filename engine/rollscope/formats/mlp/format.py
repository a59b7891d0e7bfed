"""Finds files that hold a chain of linear layers, and asks for what their weights cannot tell."""

from __future__ import annotations

from dataclasses import replace

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.heads import Outputs
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.open_ends import ask_ends
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.state_dicts import read_entries, split_statistics
from rollscope.checkpoints.weights import count, require_finite
from rollscope.errors import BadInput
from rollscope.files.bundle import Bundle, File
from rollscope.files.safetensor_files import is_safetensors
from rollscope.formats.mlp.chains import CRITIC, find_chains
from rollscope.formats.mlp.joints import ask_activations
from rollscope.policies.activations import Activation
from rollscope.policies.protocol import Policy, Setup
from rollscope.policies.stages import Stage


class PlainMLP(Format):
    name = "mlp"
    title = "plain MLP weights"
    upload = "the state_dict, as .pt or .safetensors"

    def find(self, bundle: Bundle) -> list[Found]:
        networks = [file for file in bundle if _holds_chains(file) and not _is_part_of_a_zip(bundle, file)]
        # A critic saved beside its actor is a chain of layers too.
        actors = [file for file in networks if not CRITIC.search(file.name.name)]
        return [Found(path, tuple(files)) for path, files in COUNTED.trainings(actors or networks).items()]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        saved = list(bundle) if len(bundle) == 1 else [file for file in bundle if _holds_chains(file)]
        file, snapshots = COUNTED.choose(saved, questions)
        entries, inputs = split_statistics(file, read_entries(file))
        chains = find_chains(entries, ordered=not is_safetensors(file))
        if not chains:
            raise BadInput(f"{file} is not a chain of linear layers. Export the policy to ONNX.")
        name: str | None = next(iter(chains))
        if len(chains) > 1:
            name = questions.ask("network", "The file holds several networks that could act.", list(chains))
        chain = next(iter(chains.values())) if name is None else chains[name]
        require_finite(chain.weights, file)
        between = ask_activations(chain.names, questions)
        ends = ask_ends(chain.inputs, Outputs(chain.outputs, log_std=chain.log_std), questions)

        def build(setup: Setup) -> Policy:
            layers: list[Stage] = [chain.layers[0]]
            for joint, layer in zip(between, chain.layers[1:], strict=True):
                layers += [Activation(joint), layer]
            return ends.policy(layers, setup)

        steps = [f"{name} ({layer.outputs})" for name, layer in zip(chain.names, chain.layers, strict=True)]
        card = Card(
            "PyTorch",
            "MLP" if len(chain.layers) > 1 else "Linear policy",
            None,
            None,
            count(chain.weights),
            normalisation="none in the file",
            details=(("Layers", " → ".join([f"{chain.inputs} inputs", *steps])),),
            snapshots=snapshots,
        )
        card = ends.describe(card, bundle.full_path(file))
        return Reading(card, build, replace(inputs, is_latest=COUNTED.is_latest(file, saved)))


def _is_part_of_a_zip(bundle: Bundle, file: File) -> bool:
    """A Stable-Baselines3 model that its own format gave up on must not pass for bare weights."""
    return file.name.name == "policy.pth" and bundle.get(file.name.with_name("data")) is not None


def _holds_chains(file: File) -> bool:
    try:
        return bool(
            find_chains(split_statistics(file, read_entries(file))[0], ordered=not is_safetensors(file))
        )
    except BadInput:
        return False
