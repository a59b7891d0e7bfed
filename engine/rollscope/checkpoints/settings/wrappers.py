"""Translates the wrappers that a Zoo configuration names into preprocessing steps."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

from rollscope.checkpoints.card import Need
from rollscope.checkpoints.settings.reading import Settings, Wrapper, whole_number_in
from rollscope.envs.preprocessing import minigrid_views
from rollscope.envs.preprocessing.registry import find_wrapper
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, Notice

# Zoo's package was called `utils` until 1.6. A class of the same name from elsewhere may do anything.
_PACKAGES = (
    *("stable_baselines3.", "sb3_contrib.", "rl_zoo3.", "utils.wrappers.", "gymnasium.", "gym."),
    *("minigrid.", "gym_minigrid."),
)
# The last gym-minigrid that Stable-Baselines3 could use had one character fewer in its missions.
_OLD_STEPS = {"gym_minigrid.wrappers.FlatObsWrapper": "minigrid_old_flat"}
_STEPS = {
    **minigrid_views.WRAPPERS,
    "TimeFeatureWrapper": "time_feature",
    "TimeFeatureObsDictWrapper": "time_feature",
    "AtariWrapper": "sb3_atari",
    "VecFrameStack": "frame_stack",
    "HistoryWrapper": "history",
    "HistoryWrapperObsDict": "history",
    "FrameSkip": "frame_skip",
    "ActionSmoothingWrapper": "action_smoothing",
    "FlattenObservation": "flatten",
    "FilterObservation": "filter_keys",
    "FrameStackObservation": "frame_stack_axis",
    "FrameStack": "frame_stack_axis",
    "ResizeObservation": "resize",
    "YAMLCompatResizeObservation": "resize",
    "GrayscaleObservation": "grayscale",
    "GrayScaleObservation": "grayscale",
    "RescaleAction": "rescale_action",
    "ClipAction": "clip_action",
    "TruncatedOnSuccessWrapper": "end_on_success",
    "DoneOnSuccessWrapper": "end_on_success",
}
# These change neither what the policy sees nor an episode's return, or are handled as normalisation.
_HARMLESS = {
    *("Monitor", "VecMonitor", "RecordEpisodeStatistics", "RecordVideo", "VecVideoRecorder", "VecCheckNan"),
    *("OrderEnforcing", "PassiveEnvChecker", "PlotActionWrapper", "DelayedRewardWrapper"),
    *("VecNormalize", "VecTransposeImage"),
}
_REWARDS = "Returns are the environment's own, so they differ from those logged in training."
_LEFT_OUT = {
    **dict.fromkeys(("NormalizeReward", "ClipReward", "ClipRewardEnv", "TransformReward"), _REWARDS),
    **dict.fromkeys(("ActionBonus", "PositionBonus", "StateBonus"), _REWARDS),
    "ActionNoiseWrapper": "The actions were not disturbed as they were in training.",
}


@dataclass(frozen=True)
class Preprocessing:
    steps: tuple[Step, ...] = ()
    needs: tuple[Need, ...] = ()
    warnings: tuple[Notice, ...] = ()
    cut: int | None = None
    """The steps after which a `TimeLimit` wrapper ended an episode."""


def translate(zoo: Settings) -> Preprocessing:
    steps, needs, warnings = [], [], []
    own_limit = limit = whole_number_in(zoo.env_args, "max_episode_steps", zoo.config)
    cut = None
    for wrapper in zoo.wrappers:
        known = wrapper.short_name if wrapper.name.startswith(_PACKAGES) else None
        if known == "TimeLimit":
            frames = whole_number_in(wrapper.args, "max_episode_steps", zoo.config)
            cut, limit = frames, min(filter(None, (frames, own_limit)), default=None)
        elif known in _LEFT_OUT:
            message = f"The training wrapper {known} was left out. {_LEFT_OUT[known]}"
            warnings.append(Notice("wrapper-left-out", message))
        elif known in _STEPS:
            name = _OLD_STEPS.get(wrapper.name, _STEPS[known])
            timed = limit and name in ("time_feature", "frame_skip")
            steps.append(Step(name, {**wrapper.args, **({"limit": limit} if timed else {})}))
            _require_known_arguments(steps[-1], wrapper, zoo)
        elif known not in _HARMLESS:
            steps.append(Step(wrapper.name, wrapper.args))
            if find_wrapper(wrapper.name) is None:
                needs.append(Need("wrapper", _unknown(wrapper, zoo)))
    return Preprocessing(tuple(steps), tuple(needs), tuple(warnings), cut)


def _require_known_arguments(step: Step, wrapper: Wrapper, zoo: Settings) -> None:
    apply: Any = find_wrapper(step.name)
    try:
        inspect.signature(apply).bind(None, None, **step.args)
    except TypeError as error:
        raise BadInput(f"{zoo.config} calls {wrapper.name} wrongly ({error}). Correct it there.") from error


def _unknown(wrapper: Wrapper, zoo: Settings) -> str:
    unsaved = (
        " Its running statistics were not saved." if wrapper.short_name == "NormalizeObservation" else ""
    )
    return (
        f"{zoo.config} names the wrapper {wrapper.name}, which Rollscope does not know.{unsaved} "
        f"Supply it in a --plugin, with rollscope.register_wrapper({wrapper.name!r}, YourWrapper)."
    )
