"""What TD-MPC2's configuration holds and its checkpoint does not. Keys and defaults are upstream's."""

from __future__ import annotations

from dataclasses import dataclass

from rollscope.checkpoints.card import Preset
from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.formats.tdmpc2.layouts import AgentWeights

PRESETS = (
    Preset("Default planner", {"planner": "on"}),
    Preset("Cheap planner", {"planner": "cheap"}),
    Preset("Policy prior alone", {"planner": "off"}),
)


@dataclass(frozen=True)
class Search:
    """The size and sharpness of the planner's search."""

    horizon: int
    iterations: int
    samples: int
    """Candidate action sequences per iteration, those of the prior included."""
    elites: int
    prior_samples: int
    temperature: float
    min_std: float
    max_std: float


@dataclass(frozen=True)
class Coding:
    """How the networks' outputs are read."""

    group: int
    """The length of each run of latent values that SimNorm takes a softmax over."""
    lowest_bin: float
    highest_bin: float


@dataclass(frozen=True)
class ActingSettings:
    search: Search | None
    """None for the policy prior alone."""
    coding: Coding
    discount: float | None
    """None to derive it from the environment."""
    action_range: str


def ask_settings(questions: Questions, model: AgentWeights) -> ActingSettings:
    mode = questions.choose(
        "planner",
        "Plan as upstream does, plan with fewer samples, or act by the policy prior alone.",
        ("on", "cheap", "off"),
        "on",
    )
    search = _ask_search(questions, model, cheap=mode == "cheap")
    discount = _ask_discount(questions)
    action_range = questions.choose(
        "action_range",
        "For an environment whose actions are not in [-1, 1]: whether training rescaled them to its range.",
        ("auto", "rescale", "keep"),
        "auto",
    )
    return ActingSettings(
        None if mode == "off" else search, _ask_coding(questions, model), discount, action_range
    )


def _ask_search(questions: Questions, model: AgentWeights, *, cheap: bool) -> Search:
    # Upstream adds two iterations for large action spaces.
    iterations, samples, elites, from_prior = (
        (2, 64, 8, 8) if cheap else (6 + 2 * (model.actions >= 20), 512, 64, 24)
    )
    origin = "planner=cheap" if cheap else "default"
    integer, number = questions.integer, questions.number
    samples = integer("num_samples", "Action sequences tried per iteration.", samples, 1, 16_384, origin)
    elites, from_prior = min(elites, samples), min(from_prior, samples)
    search = Search(
        samples=samples,
        elites=integer("num_elites", "How many of the best sequences are kept.", elites, 1, samples, origin),
        prior_samples=integer(
            "num_pi_trajs", "How many sequences come from the policy prior.", from_prior, 0, samples, origin
        ),
        iterations=integer("iterations", "Rounds of search at each step.", iterations, 1, 64, origin),
        horizon=integer("horizon", "How many steps the planner looks ahead.", 3, 1, 64),
        temperature=number("temperature", "Higher values favour the best sequences more.", 0.5, 0, 1000),
        min_std=number("min_std", "The least deviation of the search.", 0.05, 0, 100),
        max_std=number("max_std", "The first and greatest deviation of the search.", 2, 0, 100),
    )
    if search.min_std > search.max_std:
        raise BadInput(f"min_std={search.min_std:g} is above max_std={search.max_std:g}. Lower it.")
    return search


def _ask_discount(questions: Questions) -> float | None:
    help = "The planner's discount; auto derives it from the episode length, as upstream does."
    if questions.ask("discount", help, default="auto") == "auto":
        return None
    return questions.number("discount", help, 0.99, 0, 1)


def _ask_coding(questions: Questions, model: AgentWeights) -> Coding:
    coding = Coding(
        questions.integer("simnorm_dim", "The group size of SimNorm in training.", 8, 1, 4096),
        questions.number("vmin", "The lowest bin of rewards and values in training.", -10, -80, 80),
        questions.number("vmax", "The highest bin of rewards and values in training.", 10, -80, 80),
    )
    if model.latent % coding.group:
        raise BadInput(
            f"simnorm_dim={coding.group} does not divide the latent size, {model.latent}. "
            "Give the value used in training with --set simnorm_dim=N."
        )
    if coding.lowest_bin >= coding.highest_bin:
        raise BadInput("vmin must be below vmax. Give the values used in training.")
    return coding
