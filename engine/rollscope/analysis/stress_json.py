"""A stress test as the JSON of the command line."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rollscope.analysis import stress_words as words
from rollscope.analysis.fact_json import Document
from rollscope.analysis.gates import checks
from rollscope.analysis.json_output import FORMAT_VERSION, command, overview_document
from rollscope.analysis.stress import Point, Side, Stress
from rollscope.analysis.stress_overlay import overlay
from rollscope.envs.perturbations.asking import is_argument, level_text
from rollscope.envs.perturbations.kinds import PERTURBATIONS


def stress_command(stress: Stress) -> str:
    """There is none if it used objects of a script."""
    if not (words := shlex.split(command(stress.clean.run))):
        return ""
    for name, levels in stress.wanted.items():
        words += ["--perturb", name + "=" * bool(levels) + ",".join(map(level_text, levels))]
    return shlex.join(["rollscope", "stress", *words[2:]])


def passes_gates(stress: Stress) -> bool:
    """The clean run must, and so must every level."""
    return all(check.passed for one in stress.results for check in checks(one))


def _level(point: Point | None) -> Any:
    if point is None:
        return None
    return (
        int(point.level)
        if not is_argument(point.name) and PERTURBATIONS[point.name].is_whole
        else point.level
    )


def _point(point: Point) -> Document:
    run = overview_document(point.result)
    return {
        "level": _level(point),
        **{key: run[key] for key in ("run", "status", "error", "summary", "gates")},
        "kept": {metric: one.share for metric, one in point.kept.items()},
        "broken": point.is_broken if point.kept else None,
        "certain": point.is_certain,
    }


def _side(side: Side) -> Document:
    return {
        "direction": None if is_argument(side.name) else "down" if side.is_downwards else "up",
        "survives": _level(side.survived),
        "breaks_at": _level(side.broken),
        "text": words.finding(side),
    }


def stress_document(stress: Stress) -> Document:
    clean = overview_document(stress.clean)
    return {
        "format_version": FORMAT_VERSION,
        "stress": stress.batch.id,
        "clean": stress.clean.run.id,
        "random": stress.random and stress.random.run.id,
        "finished": stress.is_finished,
        "verdict": words.verdict(stress),
        "judged_by": list(stress.metrics),
        "most_fragile": next((side.name for side in stress.most_fragile), None),
        "clean_summary": clean["summary"],
        "random_summary": stress.random and overview_document(stress.random)["summary"],
        "gates": clean["gates"],
        "gates_passed": passes_gates(stress) if stress.clean.run.gate_in_effect else None,
        "perturbations": [
            {
                "name": name,
                "searched": any(one.name == name for one in stress.batch.ladders),
                "breaks_at": _level(stress.breaking_point(name)),
                "sides": [_side(side) for side in stress.sides if side.name == name],
                "points": list(map(_point, points)),
            }
            for name, points in stress.curves.items()
        ],
        "not_applicable": [{"name": one.name, "reason": one.reason} for one in stress.batch.skipped],
        "warnings": list(map(asdict, dict.fromkeys(n for one in stress.results for n in one.warnings))),
        "command": stress_command(stress),
    }


def overlay_document(tests: Sequence[Stress]) -> Document:
    return {
        "format_version": FORMAT_VERSION,
        "verdict": overlay(tests).verdict,
        "stresses": list(map(stress_document, tests)),
    }
