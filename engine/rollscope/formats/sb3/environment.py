"""Which environment a model was trained on, and behind what, where no Zoo file says so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from gymnasium import spaces

from rollscope.envs import catalogue
from rollscope.envs.spec import Step
from rollscope.envs.task import Task
from rollscope.errors import BadInput, Notice
from rollscope.formats.card import EnvHint
from rollscope.formats.questions import Questions
from rollscope.formats.sb3.observations import Part, layout_of
from rollscope.formats.sb3.wrappers import Preprocessing
from rollscope.spaces import Layout

_ATARI_SCREEN = (84, 84)
_MOST_FRAMES = 64
_FOLDERS_SEARCHED = 3
_ON_OFF = ("on", "off")


def named_tasks(path: PurePosixPath) -> list[tuple[str, Task]]:
    """The catalogued ids in a model's name and the folders above it, such as `ppo-LunarLander-v2_1`."""
    spelling = {
        task.id.lower().rpartition("-v")[0]: task.id.rpartition("-v")[0] for task in catalogue.tasks()
    }
    found = []
    for name in reversed(path.parts[-_FOLDERS_SEARCHED:]):
        for version in re.finditer(r"[-_]v(\d+)", name, re.IGNORECASE):
            before = name[: version.start()]
            for word in re.finditer(r"(?<![A-Za-z\d])[A-Za-z]", before):
                # Zoo writes the slash of `ALE/Pong-v5` as a hyphen.
                base = re.sub(r"^ALE-", "ALE/", before[word.start() :])
                env_id = f"{spelling.get(base.lower(), base)}-v{version[1]}"
                try:
                    found.append((env_id, catalogue.match(env_id).task))
                except BadInput:
                    continue
    return found


def guess_env(
    named: Sequence[tuple[str, Task]], observations: Layout, actions: Layout, steps: Sequence[Step]
) -> EnvHint | None:
    raw = _before(steps, observations)
    for env_id, task in named:
        if _fits([task], raw, actions) or not task.variants:
            return EnvHint(env_id, "the file or folder name", guessed=True)
    return None


def infer_preprocessing(
    name: str,
    parts: tuple[Part, ...],
    actions: Layout,
    named: Sequence[tuple[str, Task]],
    frames_after_statistics: int,
    questions: Questions,
) -> Preprocessing:
    """Without a configuration the user may name the common wrappers; the spaces give the defaults."""
    layout, steps, inferred = layout_of(parts), [], []
    tasks = [task for _, task in named]
    frames = frames_after_statistics

    screen = parts[0].key is None and parts[0].transposed and layout.sizes[:2] == _ATARI_SCREEN
    if screen and actions.kind == "discrete":
        default = "off" if _fits(tasks, layout, actions) else "on"
        help = "Whether the model was trained behind AtariWrapper, as make_atari_env applies it."
        if questions.choose("atari", help, _ON_OFF, default, "the observation space") == "on":
            steps.append(Step("sb3_atari"))
            inferred.append(("atari", "AtariWrapper with its default settings"))
            frames = layout.sizes[2]

    if not all(isinstance(part.space, spaces.Box) for part in parts):
        return Preprocessing()
    origin = "the observation space" if frames > 1 else "default"
    help = "How many observations VecFrameStack joined in training."
    frames = questions.integer("frame_stack", help, frames, 1, _MOST_FRAMES, origin)

    if _ends_like_time_feature(parts):
        single = _before([stack_step(frames)], layout)
        without = _before([Step("time_feature")], single)
        likely = _fits(tasks or catalogue.tasks(), without, actions) and not _fits(tasks, single, actions)
        default = "on" if likely else "off"
        help = "Whether TimeFeatureWrapper appended the remaining time to the observation."
        if questions.choose("time_feature", help, _ON_OFF, default, "the observation space") == "on":
            steps.append(Step("time_feature"))
            inferred.append(("time_feature", "TimeFeatureWrapper"))
    if frames > 1:
        steps.append(stack_step(frames))
        inferred.append(("frame_stack", f"a stack of {frames} frames"))

    answered = {setting.key for setting in questions.settings if setting.origin == "you"}
    guesses = " and ".join(text for key, text in inferred if key not in answered)
    message = f"{name} came without a config.yml. Its observation space suggests {guesses}, so that was used."
    return Preprocessing(
        tuple(steps), warnings=(Notice("preprocessing-inferred", message),) if guesses else ()
    )


def stack_step(frames: int) -> Step:
    return Step("frame_stack", {"n_stack": frames})


def _ends_like_time_feature(parts: Sequence[Part]) -> bool:
    space = next((part.space for part in parts if part.key in (None, "observation")), None)
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        return False
    return space.shape[0] > 1 and (space.low[-1], space.high[-1]) == (0, 1)


def _fits(tasks: Sequence[Task], observations: Layout | None, actions: Layout) -> bool:
    return any(catalogue.fits(variant, observations, actions) for task in tasks for variant in task.variants)


def _before(steps: Sequence[Step], layout: Layout | None) -> Layout | None:
    """The layout that the steps turn into this one, or None where that cannot be told."""
    for step in reversed(steps):
        if layout is None or step.name not in ("frame_stack", "time_feature", "channels_last"):
            return None
        if layout.kind == "dict":
            touched = [key for key, _ in layout.parts if step.name != "time_feature" or key == "observation"]
            parts = {key: (_before([step], part) if key in touched else part) for key, part in layout.parts}
            layout = replace(layout, parts=tuple((key, part) for key, part in parts.items() if part))
        elif step.name == "frame_stack":
            layout = Layout.box(*layout.sizes[:-1], layout.sizes[-1] // step.args["n_stack"])
        elif step.name == "time_feature":
            layout = Layout.box(layout.width - 1)
    return layout
