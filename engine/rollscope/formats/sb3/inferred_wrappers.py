"""The wrappers that a model was trained behind, where no Zoo file says so."""

from __future__ import annotations

from collections.abc import Sequence

from gymnasium import spaces

from rollscope.checkpoints.fitting import any_may_fit
from rollscope.checkpoints.questions import Questions
from rollscope.checkpoints.settings.wrappers import Preprocessing
from rollscope.envs import catalogue
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import Step
from rollscope.envs.task import Task
from rollscope.errors import Notice
from rollscope.formats.sb3.model import SavedModel
from rollscope.formats.sb3.observations import Part, layout_of
from rollscope.formats.sb3.stacks import frames_shown, possible_stacks, stack_step

_ATARI_SCREEN = (84, 84)
_MOST_FRAMES = 64
_ON_OFF = ("on", "off")


def infer_preprocessing(
    model: SavedModel,
    parts: tuple[Part, ...],
    tasks: Sequence[Task],
    frames_after_statistics: int,
    questions: Questions,
) -> Preprocessing:
    """Without a configuration the user may name the common wrappers; the spaces give the defaults.

    `tasks` are those that the model's path names.
    """
    layout, steps, inferred = layout_of(parts), [], []
    actions, frames = Layout.of(model.action_space), frames_after_statistics

    screen = parts[0].key is None and parts[0].transposed and layout.sizes[:2] == _ATARI_SCREEN
    if screen and actions.kind == "discrete":
        default = "off" if any_may_fit(tasks, layout, actions) else "on"
        help = "Whether the model was trained behind AtariWrapper, as make_atari_env applies it."
        if questions.choose("atari", help, _ON_OFF, default, "the observation space") == "on":
            steps.append(Step("sb3_atari"))
            inferred.append(("atari", "AtariWrapper with its default settings"))
            frames = layout.sizes[2]

    if not all(isinstance(part.space, spaces.Box) for part in parts):
        return Preprocessing()
    if frames == 1 and not steps:
        frames = frames_shown(model, parts, tasks)
    origin = "the observation space" if frames > 1 else "default"
    help = "How many observations VecFrameStack joined in training."
    usual, frames = str(frames), questions.integer("frame_stack", help, frames, 1, _MOST_FRAMES, origin)
    if not steps and (others := possible_stacks(parts)):
        # Unbounded observations show no stack. A trial keeps the only number that fits the environment.
        likely = list(dict.fromkeys([usual, "1", *map(str, reversed(others))]))
        questions.ask("frame_stack", help, default=usual, origin=origin, likely=likely)

    if _ends_like_time_feature(parts):
        stacked = [stack_step(frames)]
        timed = any_may_fit(tasks or catalogue.tasks(), layout, actions, [Step("time_feature"), *stacked])
        is_likely = timed and not any_may_fit(tasks, layout, actions, stacked)
        default = "on" if is_likely else "off"
        help = "Whether TimeFeatureWrapper appended the remaining time to the observation."
        if questions.choose("time_feature", help, _ON_OFF, default, "the observation space") == "on":
            steps.append(Step("time_feature"))
            inferred.append(("time_feature", "TimeFeatureWrapper"))
    if frames > 1:
        steps.append(stack_step(frames))
        inferred.append(("frame_stack", f"a stack of {frames} frames"))

    guesses = " and ".join(text for key, text in inferred if not questions.answered(key))
    message = (
        f"{model.name} came without a config.yml. Its observation space suggests {guesses}, so that was used."
    )
    return Preprocessing(
        tuple(steps), warnings=(Notice("preprocessing-inferred", message),) if guesses else ()
    )


def _ends_like_time_feature(parts: Sequence[Part]) -> bool:
    space = next((part.space for part in parts if part.key in (None, "observation")), None)
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        return False
    return space.shape[0] > 1 and (space.low[-1], space.high[-1]) == (0, 1)
