"""A result as the start of a Hugging Face model card."""

from __future__ import annotations

import re
from typing import Any

import yaml

from rollscope.analysis.numbers import counted
from rollscope.analysis.result import Result
from rollscope.analysis.sweep import headline
from rollscope.errors import BadInput

_TASK = "reinforcement-learning"
# What Markdown or HTML would read as markup, or turn into a link.
_MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$!@]|:(?=/)|(?<=www)\.")


def _line(text: str) -> str:
    return " ".join("".join(one if one.isprintable() else " " for one in text).split())


def _prose(text: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", _line(text))


def model_card(result: Result) -> str:
    """YAML front matter with `model-index`, then the result and its warnings in Markdown."""
    result = result.for_export()
    run, summary = result.run, result.summary
    if result.withheld:
        raise BadInput(f"{run.name} cannot have a model card. {result.withheld.message}")
    if not result.is_sample:
        raise BadInput(f"{run.name} played chosen seeds, which give no score. Export an ordinary run.")
    if summary.mean_return is None:
        raise BadInput(f"{run.name} has no played episodes, so there is no result for a model card.")
    # Divisor n, as in Stable-Baselines3's `evaluate_policy`, whose figures fill the Hub's other cards.
    reward = f"{summary.mean_return:.2f} +/- {result.returns.std():.2f}"
    metrics: list[dict[str, Any]] = [{"type": "mean_reward", "name": "mean_reward", "value": reward}]
    if summary.success_rate is not None:
        metrics.append({"type": "success_rate", "name": "success_rate", "value": summary.success_rate})
    env = _line(run.spec.env.id)
    evaluation = {
        "task": {"type": _TASK, "name": _TASK},
        "dataset": {"type": env, "name": _line(run.spec.env.label)},
        "metrics": [{**metric, "verified": False} for metric in metrics],
    }
    # A leaderboard reads the front matter alone, and not the warning below it.
    played = "" if result.complete else f" (incomplete: {summary.played} of {run.spec.episodes} episodes)"
    metadata = {
        "tags": [env, _TASK, "deep-reinforcement-learning"],
        "model-index": [{"name": (_line(run.name) or "policy") + played, "results": [evaluation]}],
    }
    front = yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True, width=2**20)
    paragraphs = [
        f"---\n{front}---",
        "## Evaluation",
        f"Over {counted(summary.played, 'episode')}, {_prose(run.name)} has {headline(result)}. "
        f"Its return is {reward} (mean and standard deviation).",
        f"Measured with Rollscope: {_prose(result.protocol)}.",
        *(f"**Warning:** {_prose(notice.message)}" for notice in result.warnings),
    ]
    return "\n\n".join(paragraphs) + "\n"
