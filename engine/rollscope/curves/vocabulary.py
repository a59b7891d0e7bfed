"""The names under which frameworks log steps, returns, lengths and success. Earlier names win."""

from __future__ import annotations

from rollscope.curves.curve import Metric, Quantity, Source

RLLIB_STEPS = (
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
    "timesteps_total",
    "num_env_steps_sampled",
)
STEPS = (*RLLIB_STEPS, "time/total_timesteps", "global_step", "env_step", "steps", "step", "timesteps")

_METRICS: tuple[Metric, ...] = ("return", "length", "success")


def _named(source: Source, *names: str, under: str = "") -> tuple[Quantity, ...]:
    """`names` are those of the return, the length and, if it is logged, the success rate."""
    return tuple(
        Quantity(under + name, metric, source) for name, metric in zip(names, _METRICS, strict=False)
    )


def _rllib(source: Source, under: str) -> tuple[Quantity, ...]:
    return tuple(
        quantity
        for section in ("env_runners/", "", "sampler_results/")
        for returns in ("episode_return_mean", "episode_reward_mean")
        for quantity in _named(source, returns, "episode_len_mean", under=under + section)
    )


RLLIB = (*_rllib("training", ""), *_rllib("evaluation", "evaluation/"))
_SB3 = (
    *_named("training", "ep_rew_mean", "ep_len_mean", "success_rate", under="rollout/"),
    *_named("evaluation", "mean_reward", "mean_ep_length", "success_rate", under="eval/"),
)
_CLEANRL = _named("training", "episodic_return", "episodic_length", under="charts/")
_MLAGENTS = _named("training", "Cumulative Reward", "Episode Length", under="Environment/")
# Its steps are learning iterations. 6.0 renamed the section.
_RSL_RL = (
    *_named("training", "mean_reward", "mean_episode_length", under="Train/"),
    *_named("training", "mean_reward", "mean_episode_length", under="Training/"),
)
_SKRL = _named("training", "Reward / Total reward (mean)", "Episode / Total timesteps (mean)")
_RL_GAMES = _named("training", "rewards/step", "episode_lengths/step")

COLUMNS = (*RLLIB, *_SB3, *_CLEANRL, *_MLAGENTS)
TUNE_PREFIX = "ray/tune/"
TAGS = (
    *(Quantity(TUNE_PREFIX + quantity.name, quantity.metric, quantity.source) for quantity in RLLIB),
    *_SB3,
    *_CLEANRL,
    *_MLAGENTS,
    *_RSL_RL,
    *_SKRL,
    *_RL_GAMES,
)


def columns_of(file_name: str) -> tuple[Quantity, ...]:
    """TD-MPC2's columns don't say whose episodes they describe. Upstream writes them to eval.csv alone."""
    source: Source = "training" if "train" in file_name.lower() else "evaluation"
    return (*COLUMNS, *_named(source, "episode_reward", "episode_length", "episode_success"))


def quantity_of(file_name: str) -> Quantity | None:
    """What a file of bare steps and values holds, going by its name. None if the name doesn't say."""
    name = file_name.lower()
    if any(word in name for word in ("loss", "entropy", "error", "std", "estimate")):
        return None
    source: Source = "evaluation" if "eval" in name or "test" in name else "training"
    clues: dict[Metric, tuple[str, ...]] = {
        "success": ("success",),
        "length": ("length", "_len"),
        "return": ("reward", "return", "score", "_rew"),
    }
    metrics = (metric for metric, words in clues.items() if any(word in name for word in words))
    return next((Quantity(metric, metric, source) for metric in metrics), None)
