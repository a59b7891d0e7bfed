from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.checkpoint import baseline
from rollscope.envs import catalogue
from rollscope.envs.arguments import argument_text, argument_value, parse_argument_line
from rollscope.envs.families import classic, mujoco_tasks, robotics
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.policies.protocol import Setup
from rollscope.rollout.loop import play

FAMILIES = (classic.FAMILY, mujoco_tasks.FAMILY, robotics.FAMILY)
TASKS = [task for family in FAMILIES for task in family.tasks()]


def random_episode(env, seed, steps):
    policy = baseline("baseline:random").build(Setup(env.observation_space, env.action_space, None))
    (episode,) = play([env], policy, seed, horizon=steps)
    assert episode.error is None
    return episode


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.id)
def test_a_task_is_built_as_it_is_listed(task):
    for variant in reversed(task.variants):
        env = catalogue.make(EnvSpec(task.id, variant.args))
        assert Layout.of(env.observation_space) == variant.observations
        assert Layout.of(env.action_space) == variant.actions
    if "binary" not in task.id:
        assert task.horizon == gym.spec(task.id).max_episode_steps
    with closing(env):
        fresh = random_episode(env, 3, 30 if task.reusable else 2)
        assert (fresh.flags is not None) == (task.success != "none")
        if task.reusable:
            random_episode(env, 4, 60)
            reused = random_episode(env, 3, 30)
            assert (reused.digest, reused.rewards.tolist()) == (fresh.digest, fresh.rewards.tolist())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LunarLander-v2", "LunarLander-v3"),
        ("Pendulum-v0", "Pendulum-v1"),
        ("Hopper-v3", "Hopper-v4"),
        ("Pusher-v2", "Pusher-v5"),
        ("FetchReach-v1", "FetchReach-v4"),
        ("door-v0", "AdroitHandDoor-v1"),
        ("pen-human-v1", "AdroitHandPen-v1"),
    ],
)
def test_a_retired_id_runs_on_its_successor_and_says_so(old, new):
    found = catalogue.match(old)
    (notice,) = found.notices
    assert (found.task.id, notice.code) == (new, "env-substituted")
    assert old in notice.message and new in notice.message
    assert not catalogue.match(new).notices


def test_every_retired_id_leads_to_a_listed_task():
    retired = {old for family in FAMILIES for old in family.retired}
    listed = {task.id for task in TASKS}
    assert retired.isdisjoint(listed)
    assert {catalogue.match(old).task.id for old in retired} <= listed


def test_the_binary_tasks_have_the_published_horizons():
    names = ("door", "pen", "hammer", "relocate")
    assert [catalogue.match(f"{name}-binary-v0").task.horizon for name in names] == [200, 100, 200, 200]


def test_a_binary_task_pays_success_minus_one():
    with closing(catalogue.make(EnvSpec("door-binary-v0"))) as env:
        env.reset(seed=0)
        still = np.zeros(28, np.float32)
        shut = env.step(still)
        env.unwrapped.data.qpos[env.unwrapped.door_hinge_addrs] = 1.5
        opened = env.step(still)
    assert [(step[1], step[4]["success"]) for step in (shut, opened)] == [(-1, False), (0, True)]


def test_tasks_are_offered_by_their_spaces():
    fitting = {
        task.id
        for task in catalogue.tasks()
        if any(catalogue.fits(one, Layout.box(17), Layout.box(6)) for one in task.variants)
    }
    assert {"HalfCheetah-v4", "Walker2d-v5"} <= fitting and "Hopper-v4" not in fitting


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (EnvSpec("cartpole-v1"), "Did you mean CartPole-v1"),
        (EnvSpec("this:Zen-v0"), "is unknown"),
        (EnvSpec("Pendulum-v1", {"gravity": 3}), "could not be built with the arguments"),
        (EnvSpec("Pendulum-v1", {"max_episode_steps": 3}), "Set the horizon"),
    ],
)
def test_what_cannot_be_built_is_refused(spec, message):
    with pytest.raises(BadInput, match=message):
        catalogue.make(spec)


def test_arguments_are_read_without_being_evaluated():
    line = 'g=.5, wind=True obs=long-n range=(1, 2) code=exit() label="7"'
    expected = {"g": 0.5, "wind": True, "obs": "long-n", "range": [1, 2], "code": "exit()", "label": "7"}
    assert parse_argument_line(line) == expected
    assert [argument_value(argument_text(value)) for value in expected.values()] == list(expected.values())
