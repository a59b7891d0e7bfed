"""Whether two runs show the effect of a perturbation: one policy on the same seeds, with it and without."""

from __future__ import annotations

from dataclasses import replace

from rollscope.analysis.result import Result
from rollscope.envs.perturbations.asking import levels_line


def perturbation_between(a: Result, b: Result) -> str:
    """As it is typed. It is empty unless that is all in which the two differ."""
    clean, changed = sorted((a, b), key=lambda one: bool(one.run.spec.perturbed))
    levels, shifted = changed.run.spec.perturbed, changed.run.spec.shifted

    def protocol(result: Result) -> tuple[object, ...]:
        run, spec = result.run, result.run.spec
        arguments = {key: value for key, value in spec.env.args.items() if key not in shifted}
        env = replace(spec.env, args=arguments, perturbations={})
        return (
            run.policy_identity,
            env,
            spec.horizon,
            spec.stochastic,
            spec.chosen,
            result.rule,
            result.simulators,
        )

    if clean.run.spec.perturbed or protocol(clean) != protocol(changed):
        return ""
    return levels_line(levels)
