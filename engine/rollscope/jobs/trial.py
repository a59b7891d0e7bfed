"""Plays a checkpoint's plausible readings against each other and a random policy, on seeds of their own.

The likely readings all play a few seeds, and so do the unlikely variations of the best. Those that are still
in doubt then play more, within a budget of steps, so that a trial always ends the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal, get_args

from rollscope.checkpoints.card import Recorded
from rollscope.envs.families.highway import ROAD_ID
from rollscope.jobs.race import WORTH_ASKING, Entrant, Player, Race
from rollscope.jobs.readings import Reading, Readings
from rollscope.stats.agreement import Sample, shows_skill

Standing = Literal["best", "tied", "alike", "behind"]
_ORDER: tuple[Standing, ...] = get_args(Standing)
Verdict = Literal["clear", "tied", "weak", "unskilled"]

# The episodes of each contender after each round, and the steps that the rounds after the first may take.
_ROUNDS = {"small": ((4, 20, 70, 220), 240_000), "other": ((2, 6, 12), 40_000)}
# A step on a road takes as long as a thousand of most other tasks.
_ROUNDS_ON_ROADS = (4, 12, 36), 2000
_MOST_VARIED = 2
# Readings that differ in less than this share of their actions are one policy.
_ALIKE = 0.03
# A reading that gets less of the way from random to solved may be the best of several wrong ones.
_WEAK, _WEAK_AMONG_MANY, _MANY, _WEAK_UNDER_DOUBT = 0.25, 0.5, 3, 0.75
# Where it is unknown what solves the task, the lead must be so many deviations of the random returns. On
# pictures, a network that is shown them wrongly still does well above chance.
_DEVIATIONS = {"small": 2.5, "other": 10.0}


@dataclass(frozen=True)
class Contender:
    answers: Mapping[str, str]
    returns: Sample
    standing: Standing
    """One that is "tied" cannot be ruled out beside the best, and one that is "alike" acts nearly as it."""
    rarity: int
    """How many of its answers are unlikely ones."""


@dataclass(frozen=True)
class Trial:
    env: str
    contenders: tuple[Contender, ...]
    """The best first."""
    random: Sample
    records: tuple[Recorded, ...]
    verdict: Verdict
    solved: float | None = None
    """The return of a well-trained policy, where that is known."""
    cut: int | None = None
    """The steps after which episodes were ended, if that is before the run's horizon."""


def run_trial(
    readings: Readings,
    likely: Sequence[Reading],
    player: Player,
    first_seed: int,
    solved: float | None,
    report: Callable[[str], None],
) -> Trial | None:
    """None if no reading got through its episodes."""
    model = likely[0].run
    rounds, budget = _ROUNDS_ON_ROADS if ROAD_ID.fullmatch(model.spec.env.id) else _ROUNDS[_kind(likely[0])]
    report(f"The files leave open how the policy is played. Trying its readings on {model.spec.env.id}.")
    race = Race(player, first_seed, rounds[0], solved)
    race.enter(likely, rarity=0)
    if not race.entrants:
        return None
    usual = max(race.entrants, key=Entrant.mean)
    if solved is None or usual.mean() < solved:
        _enter_variations(race, readings, usual)
    elif usual.reading:
        race.enter([one for one in readings.variations(usual.reading) if one.close - usual.reading.close], 1)

    @cache
    def acts_alike(leader: Entrant, other: Entrant) -> bool:
        assert leader.reading and other.reading
        is_comparable = leader.reading.run.spec.env == other.reading.run.spec.env
        return is_comparable and player.disagreement(leader.reading, other.reading) < _ALIKE

    for played, episodes in pairwise(rounds):
        leader, rivals = race.standings()
        if played > rounds[0]:
            # More episodes can show skill that is slight, or part readings that are not alike.
            verdict = _verdict(race, leader, not all(acts_alike(leader, one) for one in rivals), solved)
            is_hopeless = verdict == "unskilled" and leader.mean() <= race.random.mean()
            if verdict in ("clear", "weak") or is_hopeless:
                break
        # A rarer reading has to go on beating the best of the likelier ones.
        current = [one for one in race.distinct() if len(one.returns) == race.episodes]
        tiers = ([one for one in current if one.rarity == rarity] for rarity in range(leader.rarity + 1))
        still_in = [max(tier, key=Entrant.mean) for tier in tiers if tier]
        playing = list(dict.fromkeys([race.random, leader, *rivals, *still_in]))
        cost = sum(one.steps / len(one.returns) for one in playing)
        more = max(min(episodes - race.episodes, int(budget / cost)), rounds[0] * (played == rounds[0]))
        if more < rounds[0]:
            break
        race.episodes, budget = race.episodes + more, budget - int(more * cost)
        race.play(playing)
        if not race.entrants:
            return None

    # Where no reading plays well, a rarer one's lead shows nothing. Nor does it overrule the script.
    ahead = race.standings()[0]
    assert ahead.reading
    is_clear = _verdict(race, ahead, False, solved) == "clear"
    leader, rivals = race.standings(is_clear and not ahead.reading.contradicts_its_source)
    rivals = [one for one in rivals if one.rarity == leader.rarity or one.beats(leader)]
    standing: dict[Entrant, Standing] = {
        one: "alike" if acts_alike(leader, one) else "tied" for one in rivals
    }
    standing[leader] = "best"
    order = sorted(race.distinct(), key=lambda one: (_ORDER.index(standing.get(one, "behind")), -one.mean()))
    contenders = tuple(
        Contender(one.reading.answers, _sample(one), standing.get(one, "behind"), one.rarity)
        for one in order
        if one.reading
    )
    verdict = _verdict(race, leader, "tied" in standing.values(), solved)
    if verdict == "unskilled" and any(
        one.rarity > leader.rarity and one.beats(race.random) for one in rivals
    ):
        verdict = "tied"
    return Trial(model.spec.env.label, contenders, _sample(race.random), model.card.records, verdict, solved)


def _enter_variations(race: Race, readings: Readings, usual: Entrant) -> None:
    """Those of the best likely readings, and then those of a variation that promises more."""

    def vary(entrants: Sequence[Entrant], rarity: int) -> None:
        varied = [new for one in entrants if one.reading for new in readings.variations(one.reading)]
        race.enter(varied, rarity)

    ranked = sorted(race.distinct(), key=Entrant.mean, reverse=True)[:_MOST_VARIED]
    is_skilled = _shows_skill(race, usual)
    vary([one for one in ranked if not is_skilled or race.lacks(one, usual) < WORTH_ASKING], 1)
    top = max(race.entrants, key=Entrant.mean)
    if not _shows_skill(race, top):
        vary([one for one in race.entrants if one.rarity and one.is_close_to(usual)], 2)
    elif race.lacks(usual, top) > WORTH_ASKING:
        vary([top], 2)
    # Under another activation, other heads are the likely ones.
    top = max(race.entrants, key=Entrant.mean)
    if top.reading and top.rarity and race.lacks(usual, top) > WORTH_ASKING:
        race.enter(list(readings.siblings(top.reading)), top.rarity)


def _kind(reading: Reading) -> str:
    return "small" if reading.run.card.workload == "small" else "other"


def _shows_skill(race: Race, entrant: Entrant) -> bool:
    return shows_skill(_sample(entrant), _sample(race.random))


def _sample(entrant: Entrant) -> Sample:
    return Sample.of(entrant.returns) or Sample(0.0)


def _verdict(race: Race, leader: Entrant, is_tied: bool, solved: float | None) -> Verdict:
    if not leader.beats(race.random):
        return "unskilled"
    floor = race.random.mean()
    assert leader.reading
    spread = _DEVIATIONS[_kind(leader.reading)] * (_sample(race.random).deviation or 0)
    likely = [one.reading for one in race.distinct() if one.reading and not one.rarity]
    # A barely trained network can do nothing with its own activation, and something with another.
    activations = {one.answers.get("activation") for one in (*likely, leader.reading)}
    share = _WEAK_AMONG_MANY if len(likely) >= _MANY or len(activations) > 1 else _WEAK
    share = _WEAK_UNDER_DOUBT if any(one.serious for one in leader.reading.run.card.doubts) else share
    if leader.mean() - floor < (spread if solved is None else share * (solved - floor)):
        return "weak"
    return "tied" if is_tied else "clear"
