"""From a loop that was followed to a card and a policy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile, starmap
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.contacts import ZEROED, ask_contacts
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Fit, Inputs, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.scripted import with_env
from rollscope.checkpoints.statistics.moments import Statistics
from rollscope.checkpoints.weights import count, require_finite
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec, Step
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files.bundle import File, Played, Stated
from rollscope.formats.mlp.joints import RECTIFIERS
from rollscope.formats.mlp.layers import Layer
from rollscope.formats.mlp.loops.finding import with_loops
from rollscope.formats.mlp.loops.games import Game, game_of
from rollscope.formats.mlp.loops.holdings import Holdings, holdings_of
from rollscope.formats.mlp.loops.likeness import only_converts, only_retypes, origin, subtracted_rows
from rollscope.formats.mlp.names import is_snapshot
from rollscope.formats.mlp.traces import activation_between
from rollscope.policies.activations import NAMES, activation_name
from rollscope.policies.layers import Dense
from rollscope.policies.programs.operations import DRAWS, NORMALISED
from rollscope.policies.programs.program import Instruction, Program, ProgramPolicy

_HELP = (
    "The script whose loop turns observations into actions. With none, or with a setting such as head, the "
    "weights are read without it."
)
_OWN_KEYS = ("source", "loop", "checkpoint", "statistics", "clip", "activation", "contact_forces")
_LAYERS = ("linear", "network")
_LOW, _HIGH = (["bound", "actions", side] for side in ("low", "high"))
_LEAVE_OUT = "Leave it out (--set source=none --set reading=best)."


def followed(
    stated: Stated | None,
    saved: Sequence[File] | Holdings,
    path: PurePosixPath,
    files: Sequence[File],
    snapshots: Sequence[File] = (),
) -> Stated | None:
    """With the scripts' loops, unless its answers say all that those do. Ordinary layers play faster."""
    try:
        found = with_loops(stated, _holdings(saved).among(snapshots), path, files)
    except BadInput:
        return stated
    is_settled = found and found.certainty == "settled" and (found.answers or found.heads)
    is_needless = found and is_settled and found.loops and all(_is_plain(one, found) for one in found.loops)
    return stated if is_needless else found


def _holdings(saved: Sequence[File] | Holdings) -> Holdings:
    return saved if isinstance(saved, Holdings) else holdings_of(saved)


def _is_plain(loop: Played, stated: Stated) -> bool:
    """Whether it gives the layers each observation as it is, and takes their outputs as a head does."""
    program = Program.from_text(loop.program)
    keys = [one[1] for one in program.constants if one[0] == "weight"]
    is_other = stated.network and not any(key.startswith(f"{stated.network}.") for key in keys)
    if loop.pace or loop.views or len(program.rounds) > 1 or is_other:
        return False
    if (game := game_of(loop)).has_old_contacts:
        return False
    steps = [one for one in program.rounds[0] if not only_retypes(one[0], one[1:])]
    if steps[1][0] not in _LAYERS:
        return False
    if game.actions.kind != "discrete":
        return stated.heads == (_head(program, stated.factor),)
    steps = [one for one in steps if not only_converts(one[0], one[1:])]
    last = max(at for at, one in enumerate(steps) if one[0] in _LAYERS)
    *joining, choice, _ = steps[last:]
    return (choice[0] == "choose" or "argmax" in choice) and all(map(_only_joins, joining[1:]))


def _only_joins(instruction: Instruction) -> bool:
    """As the streams of a dueling network are joined, which leaves the best action as it is."""
    name, *operands = instruction
    is_sum = name in ("add", "subtract") and all(isinstance(one, dict) and "back" in one for one in operands)
    return is_sum or name == "reduce" or (name == "activation" and operands[1] in ("tanh", "sigmoid"))


def _head(program: Program, factor: float | None) -> str | None:
    """The one that leads from the last layer to continuous actions, if any does."""
    instructions, steps = program.rounds[0], list[str]()
    one = instructions[-1]
    while one[0] not in _LAYERS:
        name, *operands = one
        operands = operands[0] if name == "array" and isinstance(operands[0], list) else operands
        sources = [part for part in operands if isinstance(part, dict) and "back" in part]
        given = [part for part in operands if part not in sources]
        if not sources or (len(sources) > 1 and name != "normal") or (name == "array" and given):
            return None
        bound = origin(program, given[0])[:3] if given else None
        if name == "multiply" and given[0] != 1:
            steps += ["stretch" if (given[0] == factor if factor else bound == _HIGH) else name]
        elif (name, bound) in (("maximum", _LOW), ("minimum", _HIGH)):
            steps += [name]
        elif name not in ("act", "multiply") and not only_retypes(name, operands):
            steps += [given[0] if name == "activation" else "other"]
        one = instructions[sources[0]["at"]]
    clips = {"maximum", "minimum"}
    if not (rest := tuple(dropwhile(clips.__contains__, steps))):
        return {0: "unclipped", 2: "linear"}.get(len(set(steps)))
    return {("tanh",): "tanh_unscaled", ("stretch", "tanh"): "tanh"}.get(rest)


def ask_loop(stated: Stated | None, questions: Questions) -> Played | None:
    """An open question gives the likeliest."""
    if (
        not stated
        or not (stated.loops or stated.departing or stated.unfollowed)
        or not questions.allows(stated)
    ):
        return None
    if not stated.loops:
        _ask_to_leave_out(stated, questions)
        return None
    scripts = [one.script for one in stated.loops]
    # A reading is written with these two signs between its parts.
    labels = [f"{one}#{at}" if scripts.count(one) > 1 else one for at, one in enumerate(scripts, 1)]
    loops = {label.replace("+", " ").strip(): one for label, one in zip(labels, stated.loops, strict=True)}
    first, names = stated.loops[0], list(loops)
    has_activation = bool(list(_hidden(Program.from_text(first.program))))
    if questions.answered_beside(*(key for key in _OWN_KEYS if has_activation or key != "activation")):
        answer = questions.ask("loop", _HELP, [*names, "none"], default="none")
    elif first.is_settled:
        answer = questions.ask("loop", _HELP, [*names, "none"], default=names[0], origin="the files")
    else:
        answer = questions.ask("loop", _HELP, [*names, "none"], likely=names, unlikely=["none"])
    return None if answer == "none" else loops[answer or names[0]]


def _ask_to_leave_out(stated: Stated, questions: Questions) -> None:
    own_code = "To play it as the script does, load it with your own code (--policy FILE.py:NAME)."
    if stated.departing:
        help = (
            f"The actions in {stated.departing} depend on more than Rollscope can follow, such as the time "
            f"or the rewards. {own_code} Otherwise confirm that it is played without that loop."
        )
        questions.confirm("loop", help, "none")
        return
    help = (
        f"The loop in {stated.unfollowed} could not be followed, so the file is played without it. {own_code}"
    )
    if questions.answered_beside(*(key for key in _OWN_KEYS if key != "activation")):
        questions.ask("loop", help, ["none"], default="none")
    else:
        questions.ask("loop", help, ["none"], likely=["none"])


def read_loop(
    loop: Played, saved: Sequence[File] | Holdings, card: Card, path: PurePosixPath, questions: Questions
) -> Reading:
    holdings = _holdings(saved)
    program, game = Program.from_text(loop.program), _game(loop)
    keys = [one[1] for one in program.constants if one[0] == "weight"]
    if missing := [key for key in keys if key not in holdings.arrays]:
        raise BadInput(
            f"{holdings.name} lacks {missing[0]}, which {loop.script} uses. {_LEAVE_OUT} {USE_OWN_CODE}"
        )
    weights = {key: holdings.tensor(key) for key in keys}
    require_finite(weights, holdings.name)
    rival = _ask_activation(program, holdings, loop, questions)
    contacts = (
        ask_contacts(game.observations.width, weights.values(), questions) if game.has_old_contacts else ()
    )
    pace = {**loop.pace, **({} if game.skips is None else {"skips": game.skips})}
    sizes = game.observations.sizes if game.observations.kind == "box" else ()
    observations = Layout.box(program.frames, *sizes) if program.frames > 1 else game.observations
    names = {one[0] for one in program.instructions()}
    sampling = (
        "as the script draws them"
        if names & DRAWS.keys()
        else "the same as deterministic ones: no draw of the script's was followed"
    )
    edited = f"{loop.script} may have been changed since it saved the weights, or belong to others."
    card = replace(
        card,
        algorithm="Convolutional network" if "convolve" in names else card.algorithm,
        observations=observations,
        actions=game.actions,
        parameters=card.parameters or count(weights),
        env=guess_env([path], game.observations, game.actions),
        env_args={key: value for key, value in game.args.items() if key == "obs_type"},
        normalisation="as in the script",
        warnings=(*card.warnings, *[ZEROED] * bool(contacts)),
        preprocessing=(*starmap(Step, loop.views), *contacts, *[Step("script_pace", pace)] * bool(pace)),
        details=(
            ("Read from", f"the loop in {loop.script}"),
            ("Preprocessing", _pace(loop)),
            ("Sampled actions", sampling),
        ),
        # No GPU speeds up a program, and a picture's takes too long to gain from a batch.
        workload="python" if len(sizes) > 1 else "small",
        doubts=(Doubt(edited, _LEAVE_OUT, instead=rival and f"activation={rival}"),),
    )
    args = {key: value for key, value in loop.env_args.items() if key != "obs_type"}
    card = with_env(card, Stated(loop.script, "settled", {}, env=loop.env, env_args=args))
    own = {"act": partial(_counted_back, game.actions.sizes[0])} if game.counts_back else {}
    inputs, model = Inputs(), saved[0] if isinstance(saved, Sequence) else None
    if NORMALISED in names:
        inputs = Inputs(model, lambda _: "apply", required=f"{loop.script} normalises observations.")
    elif model and (means := subtracted_rows(program)):
        inputs = Inputs(model, partial(_fit, means), is_latest=not card.snapshots)
    return Reading(card, lambda setup: ProgramPolicy(program, holdings.operations() | own, setup), inputs)


def _game(loop: Played) -> Game:
    try:
        return game_of(loop)
    except ValueError:
        # Building it names the package that is missing.
        catalogue.make(EnvSpec(loop.env)).close()
        raise


def _fit(means: Sequence[Any], statistics: Statistics) -> Fit:
    """A script may have read those very statistics from JSON."""
    is_inside = all(mean.ravel().tolist() in means for mean, _ in statistics.moments.values())
    return "inside" if is_inside else "ask"


def _counted_back(count: int, action: Any) -> np.ndarray:
    return np.ravel(action + count * (action < 0))


def _pace(loop: Played) -> str:
    opening, moves = loop.pace.get("opening", ()), loop.pace.get("moves", [None])
    parts = ["the script's own"]
    parts += [f"{len(moves)} steps for each action"] * (len(moves) > 1)
    is_random = any(isinstance(one, dict) and "idle" in one for one in opening)
    parts += [f"{'some' if is_random else len(opening)} opening steps"] * bool(opening)
    return ", ".join(parts)


def _hidden(program: Program) -> Iterator[tuple[Instruction, Instruction, Instruction]]:
    """Each activation between the layers that it joins, if all are of one kind."""
    if any(one[0] == "convolve" for one in program.instructions()):
        return
    found = []
    for part in program.rounds:

        def source(one: Instruction, part: list[Instruction] = part) -> Instruction:
            return part[one[1]["at"]] if isinstance(one[1], dict) and one[1].get("back") == 0 else ["", None]

        linear = (one for one in part if one[0] == "linear")
        found += [(source(source(one)), source(one), one) for one in linear if source(one)[0] == "activation"]
    if len({activation[2] for _, activation, _ in found}) == 1:
        yield from found


def _ask_activation(program: Program, holdings: Holdings, loop: Played, questions: Questions) -> str:
    """Puts the answer into the program. Gives the rival that a run should also play, if it should."""
    joints = list(_hidden(program))
    if not joints:
        return ""

    def layer(instruction: Instruction) -> Layer | None:
        given = [program.constants[one["constant"]] for one in instruction[2:] if one and "constant" in one]
        arrays = [holdings.tensor(one[1]) for one in given if one[0] == "weight"]
        if instruction[0] != "linear" or not arrays or arrays[0].ndim != 2:
            return None
        dense = Dense(*arrays)
        return Layer(
            "", "linear", dense.inputs, dense.outputs, [dense], dict(zip("wb", arrays, strict=False))
        )

    pairs = {(str(first[2:]), str(second[2:])): (layer(first), layer(second)) for first, _, second in joints}
    shown = {activation_between(first, second) for first, second in pairs.values() if first and second}
    said = joints[0][1][2]
    own, other = ("rectifier", "symmetric")[:: 1 if said.startswith(RECTIFIERS) else -1]
    rival = "tanh" if said.startswith(RECTIFIERS) else "relu"
    help = "The activation between the layers. The script may have been changed since it saved them."
    if other in shown:
        answer = questions.ask(
            "activation", help, NAMES, free=True, likely=[said], unlikely=[rival], close=[rival]
        )
    else:
        unlikely = [] if loop.is_settled else [rival]
        answer = questions.ask(
            "activation", help, NAMES, free=True, default=said, origin=loop.script, unlikely=unlikely
        )
    for _, activation, _ in joints:
        activation[2] = activation_name(answer or said)
    is_checked = own in shown or is_snapshot(holdings.name.stem) or not loop.is_settled
    return "" if is_checked or questions.answered("activation") else rival
