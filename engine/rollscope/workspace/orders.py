"""What a user asks to have played. `Workspace.submit` turns orders into runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from rollscope.checkpoints.checkpoint import BASELINE_PREFIX, Checkpoint, baseline
from rollscope.checkpoints.naming import fitted, short_name
from rollscope.envs.catalogue import task_arguments
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.files.archives import storable
from rollscope.jobs.jobs import Jobs
from rollscope.jobs.own_code import require_environment
from rollscope.jobs.planning import Request
from rollscope.store.database import new_id
from rollscope.store.runs import Gate, Run
from rollscope.workspace.library import Library

_LONGEST_NAME = 200
Settle = Callable[[Checkpoint, Request], Mapping[str, str]]
"""Gives the answers that a checkpoint still lacks."""


@dataclass(frozen=True)
class Order:
    """One run."""

    subject: Checkpoint | Run | str
    """A checkpoint, the very policy of a run, or the id of a library entry or of a baseline."""
    request: Request
    name: str = ""
    entry: str | None = None
    """The checkpoint's entry in the library. Without one it joins the library."""
    step: int | None = None
    method: str = ""
    training_seed: int | None = None
    crossed: bool = False
    """It is one of several environments that the policy is tried on."""
    exact: bool = False
    """The request is whole, so no argument that was chosen on the entry's card is added to it."""
    confirms: Run | None = None
    """A run whose settings and doubts it takes as they are, from the request's seed on."""


def crossing(ids: Sequence[str], request: Request, envs: Sequence[str] = ()) -> list[Order]:
    """Each entry or baseline on each environment, or else on its own."""
    requests = [replace(request, env=env) for env in envs] or [request]
    return [Order(id, one, crossed=len(requests) > 1) for id in ids for one in requests]


def alike(model: Run, subject: Run | str, usual_env: EnvSpec | None) -> Order:
    """Under a run's environment, seeds and rules. Of its usual environment it keeps only its spaces."""
    require_environment(model)
    spec, arguments = model.spec, task_arguments(model.spec.env)
    if usual_env and usual_env.id == spec.env.id:
        of_task = task_arguments(usual_env)
        arguments = {key: value for key, value in usual_env.args.items() if key not in of_task} | arguments
    request = Request(
        spec.env.id, arguments, spec.episodes, spec.seed, spec.horizon, model.success, spec.stochastic
    )
    request = replace(request, perturb=spec.perturbed, is_whole_task=True)
    if spec.chosen is not None:
        request = replace(request, episodes=None, seed=0, seeds=spec.chosen)
    return Order(subject, replace(request, gate=model.gate_in_effect), exact=True)


def unperturbed(model: Run, subject: Run | str, usual_env: EnvSpec | None) -> Order:
    """Like a run, but in the world as it is and on seeds in a row. A shifted argument takes its default."""
    order = alike(model, subject, usual_env)
    arguments = {key: value for key, value in order.request.env_args.items() if key not in model.spec.shifted}
    return replace(order, request=replace(order.request, env_args=arguments, perturb={}, seeds=None))


def on_seeds(order: Order, seeds: Sequence[int], rule: str) -> Order:
    """As a regression test, which is passed if it succeeds on all of them."""
    request = replace(
        order.request, episodes=None, seed=0, seeds=seeds, success=rule, gate=Gate(min_success=1)
    )
    return replace(order, request=request)


def following_lead(run: Run) -> Order:
    """A withheld run again, on the environment on which its policy matched the training record."""
    if run.audit.lead is None:
        raise BadInput(f"No other environment is known to suit {run.name}. Choose one on its card.")
    env = run.audit.lead.env
    return Order(run, replace(alike(run, run, None).request, env=env.id, env_args=env.args, horizon=None))


def on_remembered(request: Request, env: EnvSpec | None) -> Request:
    """On the environment that was chosen on a card, unless the request names another."""
    if env and request.env in (None, env.id):
        return replace(request, env=env.id, env_args={**env.args, **request.env_args})
    return request


def baseline_requests(orders: Sequence[Order], runs: Sequence[Run]) -> list[Request]:
    """One for each task that the runs play, with their episodes and horizon."""
    requests: dict[str, Request] = {}
    for order, spec in zip(orders, (run.spec for run in runs), strict=True):
        env = spec.env
        episodes = None if spec.chosen or order.request.until else spec.episodes
        request = replace(
            order.request, env=env.id, env_args=env.args, episodes=episodes, horizon=spec.horizon
        )
        requests.setdefault(
            repr((env.id, task_arguments(env), spec.horizon)), replace(request, gate=None, until=None)
        )
    return list(requests.values())


def tidy_name(name: str) -> str:
    """As the user typed it, on one line."""
    if len(name := " ".join(storable(name).split())) > _LONGEST_NAME:
        raise BadInput(f"A name can have {_LONGEST_NAME} characters. Shorten it.")
    return name


def name_of(order: Order, library: Library) -> str:
    subject = order.subject
    if isinstance(subject, Checkpoint):
        return order.name or (short_name(subject.hint) if subject.bundle else subject.path)
    if isinstance(subject, Run):
        return order.name or subject.name
    return order.name or (subject if subject.startswith(BASELINE_PREFIX) else library.get(subject).name)


def subject_of(order: Order, jobs: Jobs, library: Library) -> tuple[Checkpoint, Request, str | None]:
    """Its checkpoint, its whole request, and its entry in the library."""
    subject, request, entry = order.subject, order.request, order.entry
    if isinstance(subject, Run):
        checkpoint, entry = jobs.store.blobs.checkpoint(subject.source), subject.checkpoint
    elif isinstance(subject, Checkpoint):
        checkpoint = subject
    elif subject.startswith(BASELINE_PREFIX):
        checkpoint = baseline(subject)
    else:
        checkpoint, entry = library.checkpoint(subject), subject
        request = request if order.exact else on_remembered(request, library.get(subject).env)
    return checkpoint, request, entry


def planned(order: Order, jobs: Jobs, library: Library, settle: Settle) -> tuple[Run, Checkpoint]:
    """The run as it would be stored, and what it would play."""
    checkpoint, request, entry = subject_of(order, jobs, library)
    if not order.confirms and (answers := settle(checkpoint, replace(request, perturb={}))):
        checkpoint = checkpoint.answering(answers)
    if best := order.confirms:
        until = best.schedule.until
        spec = replace(best.spec, seed=request.seed, episodes=until.budget if until else best.spec.episodes)
        run = Run(new_id(), "", "", best.source, checkpoint.card, spec, best.success, best.warnings)
        run = replace(run, gate=best.gate, audit=best.audit, confirms=best.id)
    else:
        run = jobs.plan(checkpoint, request)
    hint = run.card.env
    if order.crossed and not (hint and (not hint.guessed or hint.id == run.spec.env.id)):
        # Of several environments, at most one is expected to match the training record.
        run = replace(
            run, audit=replace(run.audit, departure="It was tried on several environments", varied=())
        )
    name = name_of(order, library)
    name = name if order.name or entry else fitted(name, run.card)
    run = replace(run, name=name, checkpoint=entry, step=order.step)
    return replace(run, method=order.method, training_seed=order.training_seed), checkpoint
