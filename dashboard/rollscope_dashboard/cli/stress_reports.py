"""Stress tests as tables for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rollscope.analysis import stress_words as words
from rollscope.analysis.gates import checks
from rollscope.analysis.stress import Stress
from rollscope.analysis.stress_json import overlay_document
from rollscope.analysis.stress_overlay import overlay
from rollscope.analysis.sweep import headline
from rollscope_dashboard.cli.output import print_json, print_table, say, warn
from rollscope_dashboard.ui import wording


def show_stress(found: Stress) -> None:
    clean, has_success = found.clean, found.clean.successes is not None
    say(f"{clean.run.name} has {headline(clean)}.")
    say(clean.protocol, "dim")
    say(words.verdict(found), "bold")
    if found.metrics:
        if found.sides:
            say("")
            print_table((wording.capital(words.title(side)), words.finding(side)) for side in found.sides)
        say(words.criterion(found), "dim")
    given = [one for name, points in found.curves.items() if found.wanted.get(name) for one in points]
    if given and clean.scored:
        say("")
        print_table(
            (
                (
                    words.phrase(one),
                    wording.return_with_interval(one.result),
                    *[wording.success_with_interval(one.result)] * has_success,
                    wording.kept(one),
                    one.result.run.id,
                )
                for one in given
            ),
            ("Level", "Return", *["Success"] * has_success, "Kept", "Run"),
        )
    if found.batch.skipped:
        say(
            f"Left out, since they cannot apply: {', '.join(one.name for one in found.batch.skipped)}.", "dim"
        )
    warn(notice for one in found.results for notice in one.warnings if notice != clean.withheld)
    _show_gates(found)
    say(
        f"For its curves and videos: rollscope export {found.batch.id} --videos showcase -o stress.html",
        "dim",
    )


def _show_gates(found: Stress) -> None:
    judged = [("no perturbation", found.clean)]
    judged += [(words.phrase(one), one.result) for points in found.curves.values() for one in points]
    missed = [(level, check) for level, result in judged for check in checks(result) if not check.passed]
    for level, check in missed:
        say(f"Failed with {level}: {check.message}", "red")
    if found.clean.run.gate_in_effect and not missed:
        say("Passed: the clean run and every level meet the gate.", "green")


def show_overlay(tests: Sequence[Stress], as_json: bool) -> None:
    if as_json:
        print_json(overlay_document(tests))
        return
    both = overlay(tests)
    say(both.verdict, "bold")
    print_table(
        ((wording.capital(row.title), *row.findings) for row in both.rows), ("Perturbation", *both.names)
    )
