"""Which task a TD-MPC2 checkpoint is for. The file does not say, but its path often does."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from rollscope.checkpoints.card import EnvHint
from rollscope.checkpoints.questions import Questions
from rollscope.envs import catalogue
from rollscope.envs.families import dm_control_tasks, metaworld_tasks
from rollscope.envs.spaces import Layout
from rollscope.errors import BadInput, did_you_mean
from rollscope.formats.tdmpc2.layouts import AgentWeights

# The order of the task embeddings, from upstream's common/__init__.py.
_MT30_IN_ORDER = """
    walker-stand walker-walk walker-run cheetah-run reacher-easy reacher-hard acrobot-swingup pendulum-swingup
    cartpole-balance cartpole-balance-sparse cartpole-swingup cartpole-swingup-sparse cup-catch finger-spin
    finger-turn-easy finger-turn-hard fish-swim hopper-stand hopper-hop walker-walk-backwards
    walker-run-backwards cheetah-run-backwards cheetah-run-front cheetah-run-back cheetah-jump
    hopper-hop-backwards reacher-three-easy reacher-three-hard cup-spin pendulum-spin
"""
MT30 = tuple(_MT30_IN_ORDER.split())
MT80 = MT30 + metaworld_tasks.NAMES
# Upstream's names for Gymnasium's tasks.
_GYMNASIUM = {
    "mujoco-walker": "Walker2d-v4",
    "mujoco-halfcheetah": "HalfCheetah-v4",
    "bipedal-walker": "BipedalWalker-v3",
    "lunarlander-continuous": "LunarLanderContinuous-v2",
}
_LOWER_DISCOUNT = ("Walker2d-", "HalfCheetah-", "BipedalWalker-", "LunarLander")


def task_names(model: AgentWeights) -> tuple[str, ...]:
    """Empty for a single-task model, and for a task set of the user's own."""
    return {len(MT30): MT30, len(MT80): MT80}.get(len(model.embeddings), ())


def guess_env(path: PurePosixPath, observations: Layout, actions: Layout) -> EnvHint | None:
    """The task named by the innermost part of the path that names one, if the policy fits it."""
    listed = [task.id for task in dm_control_tasks.FAMILY.tasks()]
    names = [*listed, *dm_control_tasks.ADDED_BY_TDMPC2, *metaworld_tasks.NAMES, *_GYMNASIUM]
    for part in reversed(path.parts):
        words = f"-{re.sub(r'[^a-z0-9]+', '-', part.lower())}-"
        # The longest, since walker-walk is also found in walker-walk-backwards.
        name = max((name for name in names if f"-{name}-" in words), key=len, default=None)
        if name in dm_control_tasks.ADDED_BY_TDMPC2:
            return EnvHint(name, "the path", guessed=True)
        if name is not None:
            env_id = _GYMNASIUM.get(name, name)
            for variant in catalogue.match(env_id).task.variants:
                if catalogue.fits(variant, observations, actions):
                    return EnvHint(env_id, "the path", variant.args, guessed=True)
    return None


def ask_task(questions: Questions, model: AgentWeights) -> str | None:
    """For a multi-task model: a task's name or number, or None if it is to follow the environment."""
    if names := task_names(model):
        help = "The task to condition on; auto follows the environment."
        task = questions.choose("task", help, ("auto", *names), "auto")
        return None if task == "auto" else task
    numbers = [str(index) for index in range(len(model.embeddings))]
    return questions.ask("task", "Its tasks are neither mt30 nor mt80, so they go by their place.", numbers)


def task_index(model: AgentWeights, task: str | None, env_id: str) -> int:
    names = task_names(model)
    if not names:
        return int(task or 0)
    if task is None and env_id not in names:
        raise BadInput(
            f"This mt{len(names)} model was not trained on {env_id}.{did_you_mean(env_id, names)} "
            "Choose one of its tasks with --env, or the one to condition on with --set task=…."
        )
    if task is not None and env_id in names and task != env_id:
        raise BadInput(f"task={task} contradicts the environment, {env_id}. Give only one of the two.")
    return names.index(task or env_id)


def discount_for(env_id: str, episode_length: int | None) -> float:
    if episode_length is None:
        raise BadInput(
            f"TD-MPC2 derives its discount from the episode length, and {env_id} has none. "
            "Give the discount of training, such as --set discount=0.99."
        )
    highest = 0.99 if env_id.startswith(_LOWER_DISCOUNT) else 0.995
    return min(max(1 - 5 / episode_length, 0.95), highest)
