"""Follows the scripts around a file, and picks the loops that show how it is played."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from rollscope.checkpoints.critics import is_no_policy
from rollscope.files.bundle import File, Played, Stated
from rollscope.files.records import Record
from rollscope.files.scripts import Script
from rollscope.formats.mlp.loops import likeness, syntax
from rollscope.formats.mlp.loops.episodes import Finished, Restarts
from rollscope.formats.mlp.loops.folding import Unsteady, fold
from rollscope.formats.mlp.loops.follower import Follower
from rollscope.formats.mlp.loops.games import NEEDED
from rollscope.formats.mlp.loops.holdings import Holdings
from rollscope.formats.mlp.loops.invocations import (
    CommandLine,
    Invocation,
    Option,
    only_race,
    other_environments,
)
from rollscope.formats.mlp.loops.sources import Sources
from rollscope.formats.mlp.loops.values import FAULTS, TYPED, Budget, Exhausted, Unknown
from rollscope.formats.mlp.scripts import guesses
from rollscope.formats.mlp.scripts.project import Project
from rollscope.formats.mlp.scripts.stating import names_the_weights
from rollscope.formats.mlp.scripts.values import NotUnderstood

_MOST_OFFERED, _MOST_REMEMBERED, _MOST_LAYERS = 3, 256, 64
_PLAYING = re.compile(r"(?i)test|eval|play|demo|enjoy|run|watch|infer|render|visual")
_NOT_PLAYING = re.compile(r"(?i)save|dump|^\s*#")
_OWNER_OF_A_PRIVATE_NAME = re.compile(r"\b_[^\W_]\w{0,80}?(?=__)")
_MAKING = re.compile(r"(?<!def )\b(make(_atari|_vec|_vec_env)?|suite\.load)\(")


@dataclass(frozen=True)
class _Attempt:
    """An episode in which the file's weights act."""

    played: Played | None
    """None if it could not be followed."""
    is_exact: bool
    """The script gives its layers the sizes that they have."""
    loaded: list[Any]
    """The paths from which it has loaded weights."""
    script: str
    learns: bool
    is_forced: bool
    departs: bool
    """It is seen to do what no program does."""
    is_blind: bool
    """Its observations were lost on their way to the layers."""
    misfits: bool
    """It could not be followed because the file has other layers, or is for other spaces."""


@dataclass(frozen=True)
class _Run:
    """What following a script gave."""

    attempts: list[_Attempt]
    options: list[Option]
    has_played: bool
    """It had an episode, whatever acted in it."""


class _Rank(NamedTuple):
    """The greater, the likelier an attempt shows how this file is played."""

    is_exact: bool
    is_named: bool
    is_loaded: bool
    only_plays: bool
    is_reached: bool


_remembered: dict[object, _Run] = {}


def with_loops(
    stated: Stated | None, holdings: Holdings, weights: PurePosixPath, files: Sequence[File]
) -> Stated | None:
    try:
        project = Project(files, weights)
        if not any(project.mentioning(".step(")) or not _may_hold(project.files, holdings):
            return stated
        sources = Sources(project, files)
        found = _with_loops(stated, sources, holdings, _stamp(holdings, weights, files))
        if found and not found.loops and only_race(project.files):
            # Grey frames are otherwise taken to be those of DeepMind's wrappers.
            is_bare = found.certainty == "named" and not found.answers
            answers = {**found.answers, "atari": "none"}
            return replace(found, answers=answers, certainty="fitting" if is_bare else found.certainty)
        return found
    except (NotUnderstood, OSError):
        return _unconfirmed(stated)


def _stamp(holdings: Holdings, weights: PurePosixPath, files: Sequence[File]) -> object:
    """All that following depends on. Files in one folder may share it."""
    settings = {key: None if key in holdings.varying else one for key, one in holdings.settings.items()}
    shapes = [(key, one.shape) for key, one in holdings.tensors.items()]
    stamps = [(one.name, one.location.stat().st_ctime_ns) for one in files]
    is_whole = holdings.network or not isinstance(holdings.content, dict)
    return hash(repr((weights if is_whole else weights.suffix, settings, shapes, stamps, holdings.outputs)))


def _with_loops(stated: Stated | None, sources: Sources, holdings: Holdings, stamp: object) -> Stated | None:
    project, budget = sources.project, Budget()

    def depth(script: Script) -> int:
        return len(project.shared_folder(sources.original(script)).parts)

    def order(script: Script) -> tuple[int, bool, bool]:
        is_named = project.weights.name in (script.text or "")
        return -depth(script), not is_named, not _PLAYING.search(PurePosixPath(sources.path(script)).name)

    def run(entry: Script, invocation: Invocation) -> _Run:
        key = (stamp, sources.path(entry), invocation)
        if not (found := _remembered.get(key)):
            found = _followed(sources, entry, holdings, invocation, budget)
            project.budget = guesses.Budget()
            budget.tidy()
            if len(_remembered) > _MOST_REMEMBERED:
                _remembered.clear()
            _remembered.update({} if budget.is_spent else {key: found})
        return found

    def ranks(entry: Script, follow: Callable[..., list[_Attempt]]) -> list[tuple[_Rank, _Attempt]]:
        """With the environment that the script makes or, if the weights do not fit that, with another."""
        tried = []
        for invocation in chain([Invocation()], other_environments(sources, entry, holdings)):
            tried.append(follow(partial(run, entry), invocation))
            if budget.is_spent or _fit(tried[-1]):
                break
        attempts = max(tried, key=lambda one: (_fit(one), _may_fit(one), bool(one)))
        return [(_rank(one, sources, entry), one) for one in attempts]

    stepping = [one for one in sources.scripts if ".step(" in (one.text or "")]
    entries = sorted((one for one in sources.scripts if _may_play(sources, one, stepping)), key=order)
    for level, group in groupby(entries, depth):
        # Weights that have scripts of their own beside them are not those of a neighbour's.
        nearer = {one for one in stepping if depth(one) > level}
        near = [one for one in group if not nearer or not nearer.isdisjoint(sources.related(one))]
        may_normalise = any(syntax.may_normalise(sources.related(one)) for one in near)
        holding = [one for one in near if _may_hold(sources.related(one), holdings)]
        ranked = list[tuple[_Rank, _Attempt]]()
        for entry in holding:
            # Beside a script that loads this very file and plays it, one that is silent on both is no rival.
            is_outranked = all(order(entry)[1:]) and any(one.played and all(rank) for rank, one in ranked)
            if not budget.is_spent and (may_normalise or not is_outranked):
                ranked += ranks(entry, partial(_with_named, project.weights))
        is_whole = not budget.is_spent
        if is_whole and not _fit(one for _, one in ranked):
            follow = partial(_with_options, project.weights)
            others = [one for entry in holding if not budget.is_spent for one in ranks(entry, follow)]
            if not budget.is_spent and _fit(one for _, one in others):
                ranked = others
        if ranked or budget.is_spent:
            return _with_best(stated, ranked, is_whole, may_normalise)
    return _unconfirmed(stated) if entries else stated


def _fit(attempts: Iterable[_Attempt]) -> bool:
    return any(one.played and one.is_exact for one in attempts)


def _may_fit(attempts: Iterable[_Attempt]) -> bool:
    return any(one.is_exact and not one.misfits for one in attempts)


def _with_options(
    weights: PurePosixPath, run: Callable[[Invocation], _Run], usual: Invocation
) -> list[_Attempt]:
    """Under all likely values of the first option that makes a loop fit. Any of them may be the file's."""
    first = run(usual)
    # A default's loop that could not be followed, or was not even found, may be the file's.
    is_ruled_out = first.has_played and not _may_fit(first.attempts)
    for option in first.options:
        if option.is_typed or is_ruled_out or option.named_by(weights):
            runs = [run(replace(usual, option=option.name, value=one)) for one in option.likely(weights)]
            attempts = [one for other in runs for one in other.attempts]
            if _fit(attempts) and all(one.has_played for one in runs):
                # Only one option is changed at a time.
                if any(one.name != option.name for one in _named_choices(weights, first)):
                    break
                if option.is_open and not option.named_by(weights):
                    attempts += run(replace(usual, option=option.name, value=None)).attempts
                return attempts + ([] if option.is_typed else first.attempts)
    return first.attempts


def _named_choices(weights: PurePosixPath, first: _Run) -> list[Option]:
    """The options for which the path names another value than the default."""
    return [
        one
        for one in first.options
        if not one.is_typed and not isinstance(one.values[0], bool) and one.named_by(weights)
    ]


def _with_named(
    weights: PurePosixPath, run: Callable[[Invocation], _Run], usual: Invocation
) -> list[_Attempt]:
    """Under the defaults and, as their rivals, under the values that the path names."""
    first = run(usual)
    options = _named_choices(weights, first) if _fit(first.attempts) else []
    others = [replace(usual, option=one.name, value=own) for one in options for own in one.named_by(weights)]
    return first.attempts + [one for other in others for one in run(other).attempts]


def _with_best(
    stated: Stated | None, ranked: Sequence[tuple[_Rank, _Attempt]], is_whole: bool, may_normalise: bool
) -> Stated | None:
    if any(one.played and rank.is_exact and rank.is_named for rank, one in ranked):
        ranked = [(rank, one) for rank, one in ranked if not one.misfits or _loads_a_second(one)]
    top = max((rank for rank, _ in ranked), default=None)
    likeliest = [one for rank, one in ranked if rank == top and rank.is_named]
    if likeliest and all(one.departs for one in likeliest):
        return replace(stated or Stated(likeliest[0].script, "named", {}), departing=likeliest[0].script)
    if loops := _best(ranked, is_whole, may_normalise):
        own = [one.played for rank, one in ranked if one.played and rank.is_exact and rank.is_named]
        loops = tuple(replace(one, env_args=_agreed(one, own)) for one in loops)
        stated = replace(stated or Stated(loops[0].script, "named", {}), loops=loops)
        return stated if all(one.played for rank, one in ranked if rank == top) else _unconfirmed(stated)
    if not likeliest:
        return _unconfirmed(stated)
    stated = _unconfirmed(stated) or Stated(likeliest[0].script, "named", {})
    is_changed = stated.changes_observations or all(one.is_blind for one in likeliest)
    return replace(stated, unfollowed=likeliest[0].script, changes_observations=is_changed)


def _loads_a_second(attempt: _Attempt) -> bool:
    """The layers that do not fit may then be that file's, as under a residual policy."""
    names = {PurePosixPath(one).name for one in attempt.loaded if isinstance(one, str)}
    return sum(not is_no_policy(name) for name in names) > 1


def _agreed(loop: Played, others: Sequence[Played]) -> dict[str, Any]:
    """Its environment's arguments, without any that only some give, as a harder demonstration does."""
    given = [one.env_args for one in others if one.env == loop.env]
    return {
        key: value
        for key, value in loop.env_args.items()
        if key in NEEDED or all(one.get(key) == value for one in given)
    }


def _unconfirmed(stated: Stated | None) -> Stated | None:
    """What was not followed may do anything, so the answers are only the likely reading of a trial."""
    return replace(stated, certainty="written") if stated and stated.certainty == "settled" else stated


def _may_hold(scripts: Iterable[Script], holdings: Holdings) -> bool:
    """Whether they have the name of one of its layers, or build such names. It spares following the rest."""
    # A pickled object brings its classes along, whatever a script imports.
    if isinstance(holdings.content, Record):
        return True
    written = (_OWNER_OF_A_PRIVATE_NAME.sub("", key) for key in holdings.tensors)
    layers = (re.search(r"([^\W\d]\w*?)(\d*)(\.\d+)*\.weight$", key) for key in written)
    words = {rf"\b{one[1]}({one[2]}\b|[{{%'\"])" for one in layers if one}
    sign = re.compile("keras|tensorflow|jit" if holdings.is_keras else "|".join(sorted(words)[:_MOST_LAYERS]))
    return any(sign.search(one.text or "") for one in scripts)


def _may_play(sources: Sources, script: Script, stepping: Sequence[Script]) -> bool:
    if not script.tree or not any(one in stepping for one in sources.related(script)):
        return False
    if not any(_MAKING.search(one.text or "") for one in sources.related(script)):
        return False
    names = sources.stepping(script)
    outer = (one for one in script.tree.body if not isinstance(one, ast.ClassDef))
    return any(syntax.steps(one) or not names.isdisjoint(syntax.called_in(one)) for one in outer)


def _followed(
    sources: Sources, entry: Script, holdings: Holdings, invocation: Invocation, budget: Budget
) -> _Run:
    command = CommandLine(invocation, sources, entry)
    follower = Follower(sources, entry, holdings, command, budget)
    with suppress(*FAULTS, Finished, Restarts, Exhausted):
        follower.follow()
    folder = sources.project.shared_folder(sources.original(entry))
    script = str(PurePosixPath(sources.path(entry)).relative_to(folder))
    # A test often plays whole games, and leaves it to its exploration to launch the next ball.
    trains_by_lives = any("EpisodicLife" in (one.text or "") for one in sources.related(entry))
    attempts = []
    for episode in follower.episodes.finished:
        episode.each_life |= trains_by_lives
        played, is_exact = None, True
        try:
            folded = fold(episode) if episode.is_whole else None
            # One file cannot have been loaded as two different things.
            if folded and _are_of_one_load(folded.weights):
                game, is_exact = episode.game, follower.binder.inexact.isdisjoint(folded.weights)
                is_exact &= not command.keeps_another_s_branches and follower.binder.has_counted(
                    folded.weights
                )
                views = game.grid.views if game.grid else ()
                played = Played(
                    script, folded.program.to_text(), folded.pace, game.id, game.args, views=views
                )
        except Unsteady:
            episode.departs = True
        except FAULTS:
            pass
        if played or episode.has_weights:
            traits = episode.learns, episode.is_forced, episode.departs, episode.is_blind, episode.misfits
            attempts.append(_Attempt(played, is_exact, episode.loaded, script, *traits))
    return _Run(attempts, command.options, bool(follower.episodes.finished))


def _are_of_one_load(weights: Sequence[Any]) -> bool:
    return len({one.operands[0] for one in weights}) == len(weights)


def _rank(attempt: _Attempt, sources: Sources, entry: Script) -> _Rank:
    # TensorFlow adds this ending itself.
    project, name = sources.project, sources.project.weights.name.removesuffix(".index")
    related = sources.related(entry)
    loaded = [re.split(r"[/\\]", one)[-1] if isinstance(one, str) else one for one in attempt.loaded]
    acting = [one for one in loaded if one == name or not isinstance(one, str) or not is_no_policy(one)]
    is_loaded = acting[-1:] == [name]
    mention = re.compile(rf"(?<![\w.-]){re.escape(name)}")
    if naming := {one for one in sources.scripts if mention.search(one.text or "")}:
        lines = (line for one in related for line in (one.text or "").splitlines() if mention.search(line))
        # The script would play this file under another of its settings, which may change more than the path.
        takes_another = loaded and name not in loaded and all(isinstance(one, str) for one in loaded)
        is_passed_over = takes_another and not all(map(_NOT_PLAYING.search, lines))
        is_named = not naming.isdisjoint(related) and not is_passed_over
    else:
        is_typed = any(isinstance(one, Unknown) and TYPED in one.marks for one in loaded[-1:])
        is_named = is_typed or names_the_weights(project, sources.related(entry))
    return _Rank(
        attempt.is_exact, is_loaded or is_named, is_loaded, not attempt.learns, not attempt.is_forced
    )


def _best(
    ranked: Sequence[tuple[_Rank, _Attempt]], is_whole: bool, may_normalise: bool
) -> tuple[Played, ...]:
    """A loop is settled if it is tied to the file, and no other that is as likely differs or is unknown."""
    top = max((rank for rank, one in ranked if one.played), default=None)
    if top is None:
        return ()
    rivals = [one.played for rank, one in ranked if rank >= top]
    # Code that the script does not reach may have been left behind by its training.
    if not top.is_reached:
        rivals += [
            one.played for rank, one in ranked if one.played and rank.is_reached and rank[:2] >= top[:2]
        ]
    # A test does not show the policy if it forgets training's tanh, or the observation of the reset.
    training = [one.played for rank, one in ranked if one.played and one.learns and rank[:2] >= top[:2]]
    for does in (likeness.squashes, likeness.sees_the_start):
        if training and all(map(does, training)) and all(one and not does(one) for one in rivals):
            rivals = [*training]
    # A test may forget training's scaling, or belong to another training.
    if not any(one and likeness.scales(one) for one in rivals):
        rivals = [*filter(likeness.scales, training), *rivals]
    distinct: dict[object, Played] = {}
    for played in filter(None, rivals):
        distinct.setdefault(likeness.essence(played), played)
    # A test that forgets training's normaliser measures nothing, so training must be seen to do as it does.
    trained = {likeness.essence(one.played) for _, one in ranked if one.played and one.learns}
    loops = [
        one
        for essence, one in distinct.items()
        if not may_normalise
        or essence in trained
        or likeness.shifts(one, top.is_loaded)
        or likeness.takes_statistics(one)
    ]
    is_settled = (
        top.is_exact and top.is_named and (is_whole or top.is_loaded) and all(rivals) and len(distinct) == 1
    )
    return tuple(
        replace(one, is_settled=is_settled and not likeness.takes_statistics(one))
        for one in loops[:_MOST_OFFERED]
    )
