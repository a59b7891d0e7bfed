"""Finds the weights that people's own scripts saved, and asks for what those cannot tell."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.critics import is_no_policy, lettered_critic
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.heads import Outputs
from rollscope.checkpoints.numbered import COUNTED
from rollscope.checkpoints.open_ends import Picture, ask_ends
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_scripts
from rollscope.checkpoints.sources import sources_of
from rollscope.checkpoints.weights import Weights, count, require_finite
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import Bundle, File, Stated
from rollscope.files.pickles import is_torch_file
from rollscope.files.scripts import SCRIPT_SUFFIXES
from rollscope.files.tensorflow_checkpoints import shards_beside
from rollscope.formats.mlp.assembling import OFF_POLICY_HEADS, Assembled, assemble
from rollscope.formats.mlp.configs import stated_by_config
from rollscope.formats.mlp.contents import Contents, UnknownLayer, contents_of, files_of
from rollscope.formats.mlp.conventions import NAMED_AS_DATA
from rollscope.formats.mlp.joints import RECTIFIERS, shown_between
from rollscope.formats.mlp.names import is_snapshot
from rollscope.formats.mlp.saved import LARGEST_UNNAMED, TEXT_SUFFIXES, parts_beside, read_saved, series_of
from rollscope.formats.mlp.scripts.keras import stated_by_keras_script
from rollscope.formats.mlp.scripts.stating import stated_by_script
from rollscope.formats.mlp.traces import Kind
from rollscope.formats.mlp.wiring import Candidate

_FORWARD_UNKNOWN = Doubt(
    "The file names a class whose forward pass is not in it, and that may do more than call its layers.",
    "Let torch load it with that class (--trust).",
    serious=True,
)
_MOST_UNRECOGNISED = 12
# People write fewer digits.
_LEARNED_NUMBERS = re.compile(rb"\d\.\d{3}[\de+-]{0,30}[\s,\[\]]{1,200}-?\d{1,9}\.\d{3}")
_ONLY_NUMBERS = re.compile(rb"[\d\s.,eE+-]+")
_NAMED_AS_SETTINGS = re.compile(r"(?i)config|setting|args|hyper|stat|norm")
_ON_POLICY = re.compile(r"(?i)(?<![a-z])(ppo|trpo|a[23]c|vpg)(?![a-z])")
_NORM_RULES = ("order", "number")


class OwnWeights(Format):
    name = "mlp"
    title = "weights from your own script"
    upload = "the state_dict, pickled agent or arrays that it saved"

    def find(self, bundle: Bundle) -> list[Found]:
        networks = [
            file
            for file in _leaders(bundle)
            if _holds_a_network(file, bundle) and not _is_part_of_a_zip(bundle, file)
        ] or _played_by_scripts(bundle)
        for file in () if networks else bundle:
            _refuse_unknown_layers(file, bundle)
        # A critic saved beside its actor is a network too.
        critics = _lettered_critics(networks, bundle)
        actors = [one for one in networks if one not in critics]
        actors = [one for one in actors if not is_no_policy(_known_as(one.name).name)]
        return [
            Found(_known_as(path), tuple(one for file in files for one in files_of(file, bundle)))
            for path, files in COUNTED.trainings(actors or networks).items()
        ]

    def beside(self, path: Path) -> Iterable[Path]:
        """The parts of a TensorFlow checkpoint, or the files of the other layers."""
        if series := series_of(path.name):
            return [one for one in path.parent.glob("*.npy") if series_of(one.name) == series]
        part = re.fullmatch(r"(.+)\.(index|meta|data-\d+-of-\d+)", path.name)
        if path.name == "saved_model.pb":
            return path.parent.glob("variables/variables.*")
        return path.parent.glob(f"{glob.escape(part[1])}.[id]*") if part else ()

    def stated(self, found: Found, bundle: Bundle, sources: Sequence[File]) -> Stated | None:
        from rollscope.formats.mlp.loops.reading import followed

        leaders = _leaders(bundle.only(found.files))
        file = next((one for one in reversed(leaders) if _holds_a_network(one, bundle)), None)
        contents, stated = file and contents_of(file, bundle), None
        file = file or leaders[-1]
        path = bundle.full_path(file)
        if contents:
            is_keras = contents.saved.framework in ("Keras", "TensorFlow")
            stated = (stated_by_keras_script if is_keras else stated_by_script)(contents, path, sources)
            stated = stated or stated_by_config(path, sources)
        snapshots = [one for one in leaders if one.name.suffix == file.name.suffix]
        return followed(stated, files_of(file, bundle), path, sources, snapshots)

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        from rollscope.formats.mlp.loops.reading import ask_loop, read_loop

        leaders = _leaders(bundle)
        saved = [file for file in leaders if len(bundle) == 1 or _holds_a_network(file, bundle)]
        file, snapshots = COUNTED.choose(saved or leaders, questions)
        scripted = bundle.sorting.stated
        if loop := ask_loop(scripted and replace(scripted, unfollowed=""), questions):
            card = Card(read_saved(file).framework, "Network", None, None, 0, snapshots=snapshots)
            return read_loop(loop, files_of(file, bundle), card, bundle.full_path(file), questions)
        contents = contents_of(file, bundle)
        if contents is None:
            raise BadInput(f"{file} holds no network of ordinary layers. {USE_OWN_CODE}")
        network = _ask_network(contents, questions)
        stated = questions.heed(scripted if scripted and scripted.network in (None, network.name) else None)
        if contents.numbered_norms != contents.norms:
            help = (
                "Whether a norm follows the layer that the script made before it, or the one of its number."
            )
            if questions.ask("norms_by", help, _NORM_RULES, likely=_NORM_RULES) == "number":
                contents = replace(contents, norms=contents.numbered_norms)
        beside = contents.beside(network)
        if beside.unexplained:
            help = (
                f"{file.name.name} also holds {', '.join(beside.unexplained[:4])}. If those are observation "
                "statistics, save them as obs_mean and obs_std. If they change the actions in another way, "
                "load the file with your own code (--policy FILE.py:NAME). Otherwise confirm that they "
                "play no part."
            )
            questions.confirm("unused_weights", help, "ignore")
        built = assemble(contents, network, beside, file, questions)
        weights = _weights(built.network, contents) | dict(filter(None, [beside.spread]))
        require_finite(weights, file)
        outputs = replace(_with_usual_heads(built, bundle.full_path(file)), written=stated)
        if stated and stated.factor and not outputs.scale:
            outputs = replace(outputs, scale=(np.array([stated.factor]), np.zeros(1)))
        doubts = (_FORWARD_UNKNOWN,) * contents.saved.is_of_a_class
        if stated and stated.certainty == "settled":
            shown = {shown_between(*joint, contents.norms) for joint in pairwise(built.network.paths[0])}
            doubts = _of_script(stated, file, shown, questions)
        # An open activation calls for a trial by itself.
        if not any(
            one.value is None and one.key.startswith(("activation", "after.")) for one in questions.settings
        ):
            ask_loop(scripted, questions)
        ends = ask_ends(built.takes, outputs, questions, list(weights.values()), stated.env if stated else "")
        card = Card(
            contents.saved.framework,
            _kind(built),
            None,
            None,
            count(weights),
            normalisation="none in the file",
            details=(("Layers", _layers(built, contents)),),
            snapshots=snapshots,
            doubts=doubts,
        )
        return Reading(
            with_scripts(ends.describe(card, bundle.full_path(file)), stated),
            lambda setup: ends.policy(built.shared, setup, built.last, built.deviation),
            replace(contents.inputs, is_latest=COUNTED.is_latest(file, saved)),
        )


def _of_script(stated: Stated, file: File, shown: set[Kind], questions: Questions) -> tuple[Doubt, ...]:
    """No trial confirms what a script settles, so a control does, unless the weights' signs bear it out."""
    taken = stated.answers["activation"]
    is_shown = ("rectifier" if taken.startswith(RECTIFIERS) else "symmetric") in shown
    # An early snapshot may do better with a wrong activation, which would leave its sweep without a best.
    is_taken = any(one.key == "activation" and one.origin == stated.file for one in questions.settings)
    if is_shown or is_snapshot(file.name.stem) or not is_taken:
        return ()
    return (
        Doubt(
            f"{stated.file} may have been changed since it saved the weights, or belong to others.",
            "Leave it out (--set source=none --set reading=best).",
            instead=f"activation={'tanh' if taken == 'relu' else 'relu'}",
        ),
    )


def _with_usual_heads(built: Assembled, path: PurePosixPath) -> Outputs:
    outputs = built.outputs
    # keras-rl gives a dueling network one last layer, and its examples put that word into the file's name.
    is_dueling = "duel" in path.name.lower() and built.network.joined == "alone"
    # The widely copied DDPG of Udacity's course saves under this name, and leaves its actions in [-1, 1].
    unscaled = ["tanh_unscaled"] * path.name.startswith("checkpoint_actor")
    # Nearly all networks without a deviation end in a tanh.
    squashed = ["tanh"] * (outputs.log_std is None and len(built.network.paths[0]) > 1)
    # A policy gradient may keep its deviation outside the network, and often leaves its means unsquashed.
    if outputs.meant_as == OFF_POLICY_HEADS and _ON_POLICY.search("/".join(path.parts[-2:])):
        return replace(outputs, meant_as=(*outputs.meant_as, "linear"), close=(*squashed, "linear"))
    return replace(
        outputs, meant_as=(*outputs.meant_as, *["dueling"] * is_dueling), close=(*unscaled, *squashed)
    )


def _ask_network(contents: Contents, questions: Questions) -> Candidate:
    """An open question gives the likeliest."""
    by_name = {one.name: one for one in reversed(contents.candidates)}
    first = contents.candidates[0]
    if len(by_name) == 1:
        return first
    names = list(dict.fromkeys(one.name for one in contents.candidates))
    # A copy with the same weights is no other network.
    likely = [name for name in names if by_name[name].doubt == first.doubt]
    likely = [name for name in likely if name == first.name or not _is_same(by_name[name], first)]
    answer = questions.ask(
        "network",
        "The file holds several networks or outputs that could act.",
        names,
        default=first.name if len(likely) == 1 else None,
        origin="the layers' names",
        likely=likely,
        # That one copy of a network plays a little better does not make it the one that acted.
        close=likely,
        unlikely=[name for name in names if name not in likely and by_name[name].doubt < 3],
    )
    return by_name[answer or first.name]


def _is_same(one: Candidate, other: Candidate) -> bool:
    first, second = (
        [array for layer in network.layers for array in layer.weights.values()] for network in (one, other)
    )
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _weights(network: Candidate, contents: Contents) -> Weights:
    norms = [
        side[layer]
        for side in (contents.norms.before, contents.norms.after)
        for layer in network.layers
        if layer in side
    ]
    slopes = [contents.slopes[layer] for layer in network.layers if layer in contents.slopes]
    return {one.key: one.values for one in slopes} | {
        f"{layer.name}.{part}".lstrip("."): array
        for layer in (*network.layers, *norms)
        for part, array in layer.weights.items()
    }


def _kind(built: Assembled) -> str:
    kinds = [layer.kind for layer in built.network.layers]
    if "convolution" in kinds or "recurrent" in kinds:
        return "Convolutional network" if "convolution" in kinds else "Recurrent network"
    return "MLP" if len(built.network.paths[0]) > 1 else "Linear policy"


def _layers(built: Assembled, contents: Contents) -> str:
    takes, (first, *others) = built.takes, built.network.paths
    steps = [
        f"{takes.channels} × {takes.height} × {takes.width} pixels"
        if isinstance(takes, Picture)
        else f"{takes} inputs"
    ]
    for layer in first:
        steps += [norm.name] if (norm := contents.norms.before.get(layer)) else []
        steps += [f"{layer.name} ({layer.outputs})"]
        steps += [norm.name] if (norm := contents.norms.after.get(layer)) else []
    beside = [path[-1].name for path in (*others, *filter(None, [built.network.spread]))]
    return " → ".join(steps) + (f", beside {', '.join(beside)}" if beside else "")


def _is_part_of_a_zip(bundle: Bundle, file: File) -> bool:
    """A Stable-Baselines3 model that its own format gave up on must not pass for bare weights."""
    return file.name.name == "policy.pth" and bundle.get(file.name.with_name("data")) is not None


def _lettered_critics(networks: Sequence[File], bundle: Bundle) -> set[File]:
    """A `c` beside an `a` may as well be a third variant, which has the same outputs."""

    def outputs(file: File) -> int | None:
        contents = contents_of(file, bundle) if _holds_a_network(file, bundle) else None
        return contents.candidates[0].paths[0][-1].outputs if contents else None

    named: dict[PurePosixPath | None, File] = {file.name: file for file in networks}
    pairs = ((file, named.get(lettered_critic(file.name))) for file in networks)
    return {critic for actor, critic in pairs if critic and outputs(critic) == 1 != outputs(actor)}


def _known_as(path: PurePosixPath) -> PurePosixPath:
    """A SavedModel goes by its folder."""
    return path.parent.parent if path.match("*/variables/variables.index") else path


def _played_by_scripts(bundle: Bundle) -> list[File]:
    """The files that only a script's loop shows to be policies."""
    files = [file for file in _leaders(bundle) if _may_be_played(file, bundle)]
    sources = sources_of(bundle) if 0 < len(files) <= _MOST_UNRECOGNISED else []
    if not any(one.name.suffix.lower() in SCRIPT_SUFFIXES for one in sources):
        return []
    from rollscope.formats.mlp.loops.reading import followed

    found = (
        (file, followed(None, files_of(file, bundle), bundle.full_path(file), sources)) for file in files
    )
    return [
        file
        for file, stated in found
        if stated and stated.loops and (_has_layers(file, bundle) or stated.loops[0].is_settled)
    ]


def _may_be_played(file: File, bundle: Bundle) -> bool:
    if file.size >= LARGEST_UNNAMED or NAMED_AS_DATA.search(file.name.name):
        return _has_layers(file, bundle)
    if file.name.suffix.lower() in (".npy", ".npz", ".pkl", ".pickle", ".p") or _has_layers(file, bundle):
        return True
    if file.name.suffix == ".index":
        return bool(shards_beside(file, bundle))
    if file.name.suffix in TEXT_SUFFIXES:
        return bool(_ONLY_NUMBERS.fullmatch(head := file.head(4096)) and _LEARNED_NUMBERS.search(head))
    if file.name.suffix == ".json":
        return not _NAMED_AS_SETTINGS.search(file.name.name) and bool(_LEARNED_NUMBERS.search(file.read()))
    return is_torch_file(file) and not is_no_policy(file.name.name) and not _is_part_of_a_zip(bundle, file)


def _has_layers(file: File, bundle: Bundle) -> bool:
    """Of kinds that the weights alone do not explain."""
    try:
        contents_of(file, bundle)
    except BadInput as error:
        return isinstance(error, UnknownLayer)
    return False


def _leaders(bundle: Bundle) -> list[File]:
    parts = {part for file in bundle for part in parts_beside(file, bundle)}
    return [file for file in bundle if file not in parts]


def _refuse_unknown_layers(file: File, bundle: Bundle) -> None:
    try:
        contents_of(file, bundle)
    except UnknownLayer:
        raise
    except BadInput:
        return


def _holds_a_network(file: File, bundle: Bundle) -> bool:
    try:
        return contents_of(file, bundle) is not None
    except BadInput:
        return False
