"""Results as the JSON of the command line. Fields may be added, but never renamed or removed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from rollscope.analysis.comparison import Comparison
from rollscope.analysis.experiment import method_of
from rollscope.analysis.explanation import Explanation
from rollscope.analysis.fact_json import Document, episode_facts, findings, means_document, pair_facts
from rollscope.analysis.gates import checks
from rollscope.analysis.result import Result
from rollscope.analysis.stopping import Stopped, stopped_pair, stopped_run
from rollscope.analysis.sweep import Sweep
from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import Checkpoint
from rollscope.checkpoints.permission import flags_for
from rollscope.envs.arguments import argument_text
from rollscope.envs.perturbations.asking import level_text
from rollscope.errors import Notice
from rollscope.jobs.choosing import suitable_tasks
from rollscope.jobs.open_arguments import overruled
from rollscope.jobs.own_code import is_from_script
from rollscope.stats.differences import Difference
from rollscope.stats.intervals import Interval
from rollscope.stats.verdicts import Look
from rollscope.store.blobs import Source
from rollscope.store.runs import Gate, Run

FORMAT_VERSION = 1
_OF_TRIALS = ("likely", "unlikely", "close")
_INSIDE_ARCHIVE = re.compile(r"(?:(?<=\.zip)|(?<=\.tar)|(?<=\.tgz)|(?<=\.tar\.gz))/.*", re.I)


def _ends(interval: Interval | None) -> list[float] | None:
    return None if interval is None else list(interval)


def _stopped(stopped: Stopped | None) -> Document | None:
    return None if stopped is None else {"decided": stopped.decided, "episodes": stopped.episodes}


def _look(look: Look | None) -> str | None:
    if look is None:
        return None
    return "planned" if look.is_planned else "budget" if look.budget else "anytime"


def _records(card: Card) -> list[Document]:
    return [
        {
            "mean_return": one.returns.mean,
            "std_return": one.returns.deviation,
            "episodes": one.returns.episodes,
            "origin": one.origin,
        }
        for one in card.records
    ]


def _uploaded_paths(source: Source) -> list[str]:
    """The checkpoint and its companions elsewhere, each named no deeper than the archive that holds it."""
    names = [
        source.path,
        *(name for name in source.files if not PurePosixPath(name).is_relative_to(source.path)),
    ]
    return list(dict.fromkeys(_INSIDE_ARCHIVE.sub("", name) for name in names))


def _gate_words(gate: Gate | None) -> list[str]:
    if gate is None:
        return []
    values = {"--min-return": gate.min_return, "--min-success": gate.min_success, "--gate-last": gate.last}
    words = [word for flag, value in values.items() if value is not None for word in (flag, f"{value:.15g}")]
    return words + ["--gate-on", "lower"] * gate.lower_bound


def command(run: Run) -> str:
    """The command that plays this run again. There is none if it used objects of a script."""
    spec, source = run.spec, run.source
    if is_from_script(run):
        return ""
    if spec.hunts:
        plugins = (word for plugin in run.plugins for word in ("--plugin", plugin))
        hunt = ["--hunt", str(spec.episodes), *flags_for(source.format), *plugins]
        return shlex.join(["rollscope", "explain", spec.hunts, *hunt])
    words = ["rollscope", "eval", *(source.given or _uploaded_paths(source)), "--env", spec.env.id]
    for key, value in (overruled(run.card, spec.env) | dict(spec.env.args)).items():
        words += ["--env-arg", f"{key}={argument_text(value)}"] * (key not in spec.shifted)
    for name, level in spec.perturbed.items():
        words += ["--perturb", f"{name}={level_text(level)}"]
    for key, value in source.answers.items() if source.files else ():
        words += ["--set", f"{key}={value}"]
    until = run.schedule.until
    if until and until.question == "gate" and run.gate_in_effect and not until.kept:
        words += ["--until", "decided", "--episodes", str(until.budget), "--seed", str(spec.seed)]
    elif spec.chosen is None:
        words += ["--episodes", str(spec.episodes), "--seed", str(spec.seed)]
    else:
        words += ["--seeds", ",".join(map(str, spec.chosen))]
    words += ["--horizon", str(spec.horizon)]
    words += ["--success", run.success] if run.success else []
    words += ["--stochastic"] * spec.stochastic + ["--device", spec.device]
    words += ["--ignore-record"] * run.audit.accepted
    words += _gate_words(run.gate_in_effect)
    words += flags_for(source.format)
    for plugin in run.plugins:
        words += ["--plugin", plugin]
    return shlex.join(words)


def episode_rows(result: Result) -> list[Document]:
    outcomes = result.outcomes
    judged = (
        {}
        if result.successes is None
        else dict(zip(result.seeds.tolist(), result.successes.tolist(), strict=True))
    )
    columns = (outcomes.seeds, outcomes.returns, outcomes.lengths, outcomes.terminated, outcomes.truncated)
    return [
        {
            "seed": seed,
            "status": "error" if error else "ok",
            "return": None if error else total,
            "length": length,
            "success": judged.get(seed),
            "terminated": terminated,
            "truncated": truncated,
            **({"error": error} if error else {}),
            "facts": facts,
        }
        for seed, total, length, terminated, truncated, error, facts in zip(
            *(column.tolist() for column in columns), outcomes.errors, episode_facts(result), strict=True
        )
    ]


def overview_document(result: Result) -> Document:
    """A run without its episodes."""
    run, spec, summary = result.run, result.run.spec, result.summary
    return {
        "format_version": FORMAT_VERSION,
        "run": run.id,
        "batch": run.batch,
        "name": run.name,
        "method": method_of(result),
        "training_seed": run.training_seed,
        "notes": run.notes,
        "step": run.step,
        "created": datetime.fromtimestamp(run.created, UTC).isoformat(timespec="seconds"),
        "status": run.status,
        "error": run.error,
        "checkpoint": {
            "format": run.source.format,
            "hash": run.source.hash,
            "settings": {setting.key: setting.value for setting in run.card.settings},
            "unused_files": list(run.card.unused),
        },
        "env": spec.env.id,
        "env_args": dict(spec.env.args),
        "perturbations": spec.perturbed,
        "seed": spec.seed,
        "episodes_requested": run.schedule.until.budget if run.schedule.until else spec.episodes,
        "stopped": _stopped(stopped_run(result)),
        "dropped": result.dropped,
        "look": _look(result.look),
        "chosen_seeds": None if spec.chosen is None else list(spec.chosen),
        "hunts": spec.hunts or None,
        "horizon": spec.horizon,
        "stochastic": spec.stochastic,
        "device": spec.device,
        "shard_width": spec.width,
        "success_rule": str(result.rule),
        "warnings": [asdict(notice) for notice in result.warnings],
        "summary": {
            **vars(summary),
            "return_ci": _ends(summary.return_ci),
            "success_ci": _ends(summary.success_ci),
        },
        "training_record": _records(run.card),
        "withheld": result.withheld is not None,
        "gates": [asdict(check) for check in checks(result)],
        "timing": {"load_s": run.load_s, "rollout_s": run.rollout_s},
        "versions": dict(run.versions),
        "command": command(run),
    }


def run_document(result: Result, videos: Sequence[Path] = ()) -> Document:
    return {
        **overview_document(result),
        "facts": means_document(result),
        "videos": list(map(str, videos)),
        "episodes": episode_rows(result),
    }


def explanation_document(
    explained: Explanation, hunt: Result | None, notices: Sequence[Notice] = ()
) -> Document:
    warnings = dict.fromkeys([*explained.result.warnings, *(hunt.warnings if hunt else ()), *notices])
    return {
        "format_version": FORMAT_VERSION,
        **findings(explained, hunt),
        "warnings": list(map(asdict, warnings)),
    }


def sweep_document(sweep: Sweep, batch: str, videos: Sequence[Path] = ()) -> Document:
    return {
        "format_version": FORMAT_VERSION,
        "sweep": batch,
        "verdict": sweep.verdict,
        "runs": [run_document(point) for point in sweep.points],
        "best": sweep.best and sweep.best.run.id,
        "confirmation": sweep.confirmation and run_document(sweep.confirmation),
        "videos": list(map(str, videos)),
    }


def _difference(name: str, difference: Difference | None) -> Document:
    return {
        f"{name}_difference": difference and difference.estimate,
        f"{name}_difference_ci": difference and _ends(difference.interval),
        f"{name}_p_value": difference and difference.p_value,
        f"{name}_test": difference and difference.method,
    }


def comparison_document(comparison: Comparison, until_decided: bool = False) -> Document:
    return {
        "format_version": FORMAT_VERSION,
        "verdict": comparison.verdict,
        "runs": [overview_document(result) for result in comparison.results],
        "pairs": [
            {
                "a": pair.a.run.id,
                "b": pair.b.run.id,
                "paired": pair.paired,
                "episodes": list(pair.episodes),
                "confidence": pair.returns and pair.returns.confidence,
                **_difference("return", pair.returns),
                **_difference("success", pair.success),
                "decided_by": None if pair.obstacles else "success" if pair.by_success else "return",
                "adjusted_p_value": adjusted,
                "ranked": not pair.obstacles,
                "perturbation": pair.perturbation or None,
                "better": None if pair.winner is None else (pair.a, pair.b)[pair.winner].run.id,
                "tally": pair.tally and asdict(pair.tally),
                "differing_seeds": pair.disagreements.seeds.tolist(),
                "episodes_needed": pair.episodes_needed,
                "look": _look(pair.look),
                "stopped": _stopped(stopped_pair(pair, until_decided)),
                "verdict": pair.verdict,
                "remarks": list(pair.remarks),
                **(pair_facts(pair) if len(comparison.pairs) == 1 else {}),
            }
            for pair, adjusted in zip(comparison.pairs, comparison.adjusted_p_values, strict=True)
        ],
    }


def checkpoint_document(checkpoint: Checkpoint) -> Document:
    card = checkpoint.card
    return {
        "format_version": FORMAT_VERSION,
        "format": checkpoint.format,
        # Not "path": gradio_client takes any object with that key for a file, and tries to download it.
        "location": checkpoint.path,
        "framework": card.framework,
        "algorithm": card.algorithm,
        "observation_space": card.observations and str(card.observations),
        "action_space": card.actions and str(card.actions),
        "parameters": int(card.parameters),
        "env": card.env and card.env.id,
        "env_args": {**card.env_args, **(card.env.args if card.env else {})},
        "env_origin": card.env and card.env.origin,
        "env_guessed": bool(card.env and card.env.guessed),
        "fitting_envs": [task.id for task in suitable_tasks(card)] if card.actions else [],
        "normalisation": card.normalisation,
        "preprocessing": [step.name for step in card.preprocessing],
        "details": dict(card.details),
        "settings": [
            {key: value for key, value in asdict(setting).items() if key not in _OF_TRIALS}
            for setting in card.settings
        ],
        "snapshots": [asdict(snapshot) for snapshot in card.snapshots],
        "training_record": _records(card),
        "unused_files": list(card.unused),
        "missing": card.blockers,
        "warnings": [asdict(notice) for notice in card.warnings],
    }
