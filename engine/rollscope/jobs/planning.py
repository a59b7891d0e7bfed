"""Turns what a user asks for into a run that can start, or into the reason why it cannot."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.envs import catalogue
from rollscope.envs.perturbations.asking import ARGUMENT, levels_line, parted
from rollscope.envs.perturbations.kinds import in_effect
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.envs.success import SuccessRule
from rollscope.envs.task import Task
from rollscope.envs.truth import truth_of
from rollscope.errors import BadInput, Notice
from rollscope.jobs.choosing import choose_env, offer
from rollscope.rollout.spec import FALLBACK_HORIZON, MOST_CHOSEN, MOST_EPISODES, MOST_SEED, RunSpec
from rollscope.stats.sequential import FEWEST
from rollscope.store.audit import PERTURBED, Audit
from rollscope.store.blobs import Source
from rollscope.store.database import new_id
from rollscope.store.runs import Gate, Run
from rollscope.workers.cost import gpu_pays
from rollscope.workers.devices import shard_width
from rollscope.workers.pool import default_workers

_MOST_WORKERS = 256
_MOST_STEPS = 10_000_000
_PLANNER_EPISODES = 10
BUDGET_OVER_USUAL = 10
ON_CHOSEN_SEEDS = "Its seeds were chosen"


@dataclass(frozen=True)
class Request:
    """None takes the checkpoint's or the environment's default."""

    env: str | None = None
    env_args: Mapping[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    horizon: int | None = None
    success: str | None = None
    stochastic: bool = False
    device: str = "auto"
    gate: Gate | None = None
    ignore_record: bool = False
    """Give the result even if the training record contradicts it."""
    seeds: Sequence[int] | None = None
    """Play exactly these, in place of `episodes` from `seed` on."""
    until: str | None = None
    """With "decided" it stops once a gate, a pair or a sweep's best is decided, or else at `episodes`."""
    perturb: Mapping[str, Any] = field(default_factory=dict)
    """Levels by name, where `arg:KEY` is that argument of the environment."""
    is_whole_task: bool = False
    """Several policies meet on it, so the scripts of each add no argument."""


def perturbed_by(levels: Mapping[str, Any]) -> str:
    """As a departure from training."""
    return f"It was played with {levels_line(levels)}"


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool | str) or not low <= value <= high or value != int(value):
        raise BadInput(f"{name} cannot be {value!r}. Give a whole number from {low:,} to {high:,}.")
    return int(value)


def _switch(name: str, value: Any) -> bool:
    if (truth := truth_of(value)) is None:
        raise BadInput(f"{name} cannot be {value!r:.40}. Give true or false.")
    return truth


def worker_count(asked: int | None) -> int:
    return default_workers() if asked is None else whole_number("Workers", asked, 1, _MOST_WORKERS)


def usual_episodes(card: Card, task: Task, most: int) -> int:
    return max(min(_PLANNER_EPISODES if card.workload == "planner" else task.episodes, most), 1)


def usual_episodes_of(run: Run) -> int:
    return usual_episodes(run.card, catalogue.match(run.spec.env.id).task, MOST_EPISODES)


def plan(
    checkpoint: Checkpoint,
    request: Request,
    spaces_of: Callable[[EnvSpec], tuple[Layout, Layout]],
    has_unit_actions: Callable[[EnvSpec], bool],
    device_for: Callable[[str, bool], str],
    most_episodes: Callable[[int], int],
) -> Run:
    """The run as it would be stored, but for its name, batch and files.

    `spaces_of` builds the environment, in a worker, and returns its observations and actions.
    """
    checkpoint.require_ready()
    card = checkpoint.card
    levels, shifted = parted(request.perturb)
    check_arguments({**request.env_args, **shifted})
    choice = choose_env(
        card, checkpoint.hint, request.env, {**request.env_args, **shifted}, request.is_whole_task
    )
    if unused := [key for key in shifted if key not in choice.spec.args]:
        raise BadInput(f"{ARGUMENT}{unused[0]} cannot apply: Rollscope sets that argument itself.")
    task, warnings = choice.task, [*card.warnings, *choice.notices]

    usual = choice.horizon or FALLBACK_HORIZON
    horizon = whole_number(
        "The horizon", usual if request.horizon is None else request.horizon, 1, _MOST_STEPS
    )
    episodes = usual_episodes(card, task, most_episodes(horizon))
    if request.episodes is not None:
        episodes = whole_number("The number of episodes", request.episodes, 1, MOST_EPISODES)
    if check_until(request.until):
        if request.seeds is not None:
            raise BadInput(
                "A set of seeds is no sample, so it cannot be played until decided. Leave one out."
            )
        usual_budget = min(BUDGET_OVER_USUAL * episodes, most_episodes(horizon))
        episodes = check_budget(usual_budget if request.episodes is None else episodes)
    if horizon != usual and choice.horizon not in (None, task.horizon):
        message = f"Training cut episodes at {usual:,} steps, and this run does so at {horizon:,}."
        warnings.append(Notice("training-horizon", message))
    seed = whole_number("The seed", request.seed, 0, MOST_SEED - episodes)
    if (chosen := _chosen_seeds(request)) is not None:
        seed, episodes = chosen[0], len(chosen)
    stochastic = _switch("stochastic", request.stochastic)
    success = task.success if request.success is None else _checked_rule(request.success, task)
    SuccessRule.parse(success or "final").require_reachable(horizon)
    check_gate(request.gate, success, episodes)
    device = device_for(request.device, gpu_pays(card, checkpoint.format, task, stochastic))
    check_arguments(choice.spec.args)
    observations, actions = spaces_of(replace(choice.spec, perturbations=levels))
    check_spaces(card, choice.spec, observations, actions)
    card.require_answers(stochastic, actions, lambda: has_unit_actions(choice.spec))

    width = 1 if task.single else shard_width(card.workload, device)
    needs_flag = SuccessRule.parse(success or "final").needs_flag
    spec = RunSpec(choice.spec, episodes, seed, horizon, stochastic, device, width, needs_flag, chosen)
    env = replace(choice.spec, perturbations=in_effect(levels))
    spec = replace(spec, env=env, shifted=tuple(shifted))
    # The likeliest first: one that is known not to hold, then the network's, then the environment's.
    doubts = sorted(filter(None, (*card.doubts, choice.doubt)), key=lambda doubt: not doubt.serious)
    accepted = _switch("ignore_record", request.ignore_record)
    # Only another environment could refute an object's result, and a Python environment has no other.
    source = Source(checkpoint.format, checkpoint.path)
    accepted |= source.is_live and bool(choice.spec.fingerprint)
    audit = Audit()
    if chosen:
        audit = Audit(departure=ON_CHOSEN_SEEDS)
    elif card.records or any(doubt.instead for doubt in doubts):
        varied = () if card.departure else choice.varied
        audit = Audit(tuple(doubts), card.departure or choice.departure, usual, accepted, varied=varied)
        if env.perturbations and (varied or not audit.departure):
            # The perturbation explains a gap to the record only if the policy has none without it.
            departure = audit.departure or perturbed_by(env.perturbations)
            audit = replace(audit, departure=departure, varied=(*varied, PERTURBED))
    return Run(new_id(), "", "", source, card, spec, success, tuple(warnings), gate=request.gate, audit=audit)


def _chosen_seeds(request: Request) -> tuple[int, ...] | None:
    if request.seeds is None:
        return None
    if request.episodes is not None or request.seed:
        raise BadInput(
            "A set of seeds says which episodes are played. Leave out the episodes and the first seed."
        )
    whole_number("The number of seeds", len(request.seeds), 1, MOST_CHOSEN)
    if request.gate and request.gate.lower_bound:
        raise BadInput(
            "Chosen seeds are no sample, so they have no interval. Let the gate judge the estimate."
        )
    return tuple(sorted({whole_number("A seed", seed, 0, MOST_SEED - 1) for seed in request.seeds}))


def paths_on_disk(checkpoint: Checkpoint) -> tuple[str, ...]:
    """What to type for one of the checkpoints that were found under a folder of this machine."""
    own = Path(checkpoint.hint)
    paths = [Path(checkpoint.bundle.full_path(file)) for file in checkpoint.bundle]
    # A series of numbered files goes by a name that no file has.
    paths = [own] * own.exists() + [path for path in paths if not path.is_relative_to(own)]
    # A member of an archive is given by its archive.
    real = (next((above for above in path.parents if above.is_file()), path) for path in paths)
    return tuple(dict.fromkeys(map(str, real)))


def check_arguments(args: Mapping[str, Any]) -> None:
    """A run is played from its stored description, so an argument must survive being stored."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError

    for key, value in args.items():
        try:
            json.dumps(value, allow_nan=False, default=plain)
        except (TypeError, ValueError):
            raise BadInput(
                f"The argument {key}={value!r:.80} cannot be stored with a run. Give finite numbers, text, "
                "lists or dictionaries, or register a function that builds the environment with it."
            ) from None


def _checked_rule(text: str, task: Task) -> str:
    rule = SuccessRule.parse(text)
    if rule.needs_flag and task.success == "none":
        threshold = "X" if task.reward_threshold is None else f"{task.reward_threshold:g}"
        raise BadInput(
            f"{task.id} reports no success flag, so the rule {rule} has nothing to read. "
            f"Use a return threshold (--success return:{threshold}), or none."
        )
    return str(rule)


def gate_of(min_return: Any, min_success: Any, judged: Any) -> Gate | None:
    """From the keywords of the Python API and the endpoints."""
    if judged not in ("estimate", "lower"):
        raise BadInput(f"gate_on cannot be {judged!r:.40}. Give estimate or lower.")
    minimums = min_return, min_success
    if not all(isinstance(one, Real | None) and not isinstance(one, bool) for one in minimums):
        raise BadInput("A minimum return or success rate must be a number.")
    least_return, least_rate = (None if one is None else float(one) for one in minimums)
    return None if minimums == (None, None) else Gate(least_return, least_rate, None, judged == "lower")


def check_gate(gate: Gate | None, success: str | None, episodes: int) -> None:
    if gate is None:
        return
    if gate.min_return is not None and not math.isfinite(gate.min_return):
        raise BadInput("The minimum return must be a finite number.")
    if gate.min_success is not None and not 0 <= gate.min_success <= 1:
        raise BadInput(f"The minimum success rate is a fraction from 0 to 1, not {gate.min_success:g}.")
    if gate.min_success is not None and success == "none":
        raise BadInput(
            "A minimum success rate needs a success rule, and this run has none. "
            "Give one (--success return:X), or use a minimum return."
        )
    if gate.last is not None:
        whole_number("The number of last episodes to judge", gate.last, 1, episodes)


def check_until(until: Any) -> bool:
    if until not in (None, "decided"):
        raise BadInput(f"until cannot be {until!r:.40}. Give decided, or leave it out.")
    return until is not None


def check_budget(episodes: Any) -> int:
    return whole_number("The most episodes to play until decided", episodes, FEWEST, MOST_EPISODES)


def check_until_gate(gate: Gate | None) -> None:
    if gate is None:
        raise BadInput("There is no gate to decide. Set a minimum return or success rate first.")
    if gate.last:
        raise BadInput(
            "Playing until decided judges all episodes from the first, so it cannot judge only the last "
            f"{gate.last:,}. Leave one of the two out."
        )


def check_spaces(card: Card, env: EnvSpec, observations: Layout, actions: Layout) -> None:
    name = env.label
    if card.observations is not None and not card.observations.fits(observations):
        raise BadInput(
            f"The policy takes observations of {card.observations}, but {name} gives {observations}. "
            + offer(card)
        )
    if card.actions is not None and not card.actions.fits(actions):
        other_head = any(one.key == "head" for one in card.settings)
        hint = " If its outputs mean something else, set head (--set head=…)." if other_head else ""
        raise BadInput(
            f"The policy gives actions of {card.actions}, but {name} takes {actions}.{hint} {offer(card)}"
        )
