import os
import subprocess
import sys

import numpy as np
import pytest

from rollscope.envs import catalogue
from rollscope.envs.families.dm_control_tasks import BY_PLAIN_ID, FAMILY
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput

# Run apart, since the choice of OpenGL is made once per process.
DRAWING = """
import numpy as np
from rollscope.envs import catalogue
from rollscope.envs.spec import EnvSpec

env = catalogue.make(EnvSpec("cartpole-swingup", {"obs": "rgb"}), render=True)
from dm_control import suite

theirs = suite.load("cartpole", "swingup", {"random": 3})
theirs.reset()
frames = [theirs.physics.render(64, 64, 0).transpose(2, 0, 1)] * 3
assert np.array_equal(env.reset(seed=3)[0], np.concatenate(frames))
for _ in range(4):
    theirs.step([1.0]), theirs.step([1.0])
    frames.append(theirs.physics.render(64, 64, 0).transpose(2, 0, 1))
    assert env.render().shape == (384, 384, 3)
    observation = env.step(np.ones(1, np.float32))[0]
    assert observation in env.observation_space and np.array_equal(observation, np.concatenate(frames[-3:]))
assert not np.array_equal(frames[0], frames[-1])

video = catalogue.make(EnvSpec("walker-walk"), render=True)
video.reset(seed=0)
assert video.render().std() > 10
"""


def trace(env, seed, steps=6):
    actions = np.random.default_rng(seed).uniform(-1, 1, (steps, *env.action_space.shape)).astype(np.float32)
    return np.concatenate(
        [env.reset(seed=seed)[0], *(np.append(*env.step(action)[:2]) for action in actions)]
    )


def test_it_replays_upstreams_episode(fixtures):
    reference = np.load(fixtures / "tdmpc2/cartpole-balance/reference.npz")
    env = catalogue.make(EnvSpec("cartpole-balance"))
    np.testing.assert_array_equal(env.reset(seed=0)[0], reference["env_obs"][0], strict=True)
    # Replayed blindly, a balanced pole amplifies the rounding that differs between MuJoCo's versions.
    steps = [env.step(action) for action in reference["env_action"][:100]]
    np.testing.assert_allclose([step[0] for step in steps], reference["env_obs"][1:101], atol=1e-5)
    np.testing.assert_allclose([step[1] for step in steps], reference["env_reward"][:100], atol=1e-5)
    assert env.metadata["render_fps"] == 50


@pytest.mark.parametrize("task", FAMILY.tasks(), ids=lambda task: task.id)
def test_a_used_task_plays_like_a_fresh_one_of_dm_control(task):
    env = task.build({}, False)
    assert Layout.of(env.observation_space) == task.variants[0].observations
    assert Layout.of(env.action_space) == task.variants[0].actions
    trace(env, 1)

    from dm_control import suite
    from dm_control.suite.wrappers import action_scale

    theirs = action_scale.Wrapper(suite.load(*task.build.args, {"random": 2}), -1.0, 1.0)

    def flat(step):
        return np.concatenate([part.ravel() for part in step.observation.values()]).astype(np.float32)

    expected = [flat(theirs.reset())]
    for action in np.random.default_rng(2).uniform(-1, 1, (6, *env.action_space.shape)).astype(np.float32):
        first, second = theirs.step(action), theirs.step(action)
        expected += [flat(second), [first.reward + second.reward]]
    np.testing.assert_array_equal(trace(env, 2), np.concatenate(expected))


def test_seeds_may_pass_32_bits():
    env = catalogue.make(EnvSpec("pendulum-swingup"))
    assert not np.array_equal(env.reset(seed=2**32 + 1)[0], env.reset(seed=1)[0])


def test_pixel_observations_are_dm_controls_own_pictures():
    done = subprocess.run(
        [sys.executable, "-c", DRAWING],
        env={**os.environ, "MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "egl"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "task"),
    [("cartpole-balance_sparse", "cartpole-balance-sparse"), ("ball_in_cup-catch", "cup-catch")],
)
def test_dm_controls_own_spelling_is_understood(name, task):
    assert catalogue.match(name).task.id == task


def test_a_task_that_tdmpc2_added_is_refused_by_name():
    with pytest.raises(BadInput, match="walker-run-backwards is a task that TD-MPC2 defines for itself"):
        catalogue.match("walker-run-backwards")


def test_an_unknown_kind_of_observation_is_refused():
    with pytest.raises(BadInput, match="Use state or rgb"):
        catalogue.make(EnvSpec("cup-catch", {"obs": "depth"}))


@pytest.mark.parametrize(
    "plain",
    {(one.domain, one.width): one for one in BY_PLAIN_ID.values()}.values(),
    ids=lambda one: one.plain_id,
)
def test_shimmy_s_ids_play_as_dm_control_itself(plain):
    env = catalogue.make(EnvSpec(plain.plain_id))
    (variant,) = catalogue.match(plain.plain_id).task.variants
    assert (Layout.of(env.observation_space), Layout.of(env.action_space)) == (
        variant.observations,
        variant.actions,
    )

    from dm_control import suite

    theirs = suite.load(plain.domain, plain.name, {"random": 2})
    assert list(theirs.observation_spec()) == list(plain.parts)
    assert list(env.observation_space) == sorted(plain.parts)
    np.testing.assert_equal(env.reset(seed=2)[0], dict(theirs.reset().observation))
    step = theirs.step(action := theirs.action_spec().maximum * 0.7)
    np.testing.assert_equal(env.step(action)[:2], (dict(step.observation), step.reward))
