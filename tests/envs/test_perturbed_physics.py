"""Multipliers and shoves, against simulators that are changed by hand and against the laws of motion."""

import math
from copy import copy
from functools import cache
from operator import attrgetter

import mujoco
import numpy as np
import pytest
from gymnasium.envs.box2d import bipedal_walker, car_dynamics, lunar_lander

from rollscope.envs.perturbations import applying
from rollscope.envs.perturbations.kinds import MULTIPLIERS
from tests.envs.perturbing import SEED, differ, make, some_actions, stream, trace

K = 0.5
# The joints that a shove reaches, by the index of their speed, and the steps that show every multiplier.
MUJOCO = {
    "HalfCheetah-v5": ([0], 20),
    "Ant-v5": ([0, 1], 20),
    "AdroitHandRelocate-v1": ([0, 2], 12),
    "FetchPickAndPlace-v4": ([15, 16], 12),
    "walker-walk": ([1], 12),
}
EDITED = ("body_mass", "body_inertia", "body_subtreemass", "dof_M0", "geom_friction", "pair_friction")
EDITED += ("opt.gravity", "actuator_gear", "dof_damping")

clean = cache(make)


def simulation(env):
    inner = env.unwrapped
    physics = getattr(inner, "_physics", None)
    return (physics.model.ptr, physics.data.ptr) if physics else (inner.model, inner.data)


def heavier(model):
    """MuJoCo derives all that follows from the masses, but the contacts keep their tuning."""
    model.body_mass *= K
    model.body_inertia *= K
    derived = copy(model)
    mujoco.mj_setConst(derived, mujoco.MjData(derived))
    model.dof_M0, model.body_subtreemass = derived.dof_M0, derived.body_subtreemass


def edit(model, name):
    if name == "mass":
        heavier(model)
    elif name == "friction":
        model.geom_friction[:, 0] *= K
        model.pair_friction[:, :2] *= K
    else:
        {"gravity": model.opt.gravity, "motor": model.actuator_gear, "damping": model.dof_damping}[name][
            :
        ] *= K


def played_after_another(env, actions):
    trace(env, actions[:3], seed=SEED + 1)
    return trace(env, actions)


@pytest.mark.parametrize("name", MULTIPLIERS)
@pytest.mark.parametrize("env_id", MUJOCO)
def test_a_multiplier_equals_an_edited_mujoco_model(env_id, name):
    env = clean(env_id)
    actions, (model, _) = some_actions(env, MUJOCO[env_id][1]), simulation(env)
    before, originals = trace(env, actions), [(array, array.copy()) for array in attrgetter(*EDITED)(model)]
    edit(model, name)
    expected = trace(env, actions)
    for array, original in originals:
        array[:] = original

    perturbed = applying.perturb(env_id, env, {name: K})
    played = played_after_another(perturbed, actions)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(env, "close", lambda: None)
        perturbed.close()
    np.testing.assert_allclose(played, expected, rtol=0, atol=1e-6 if name == "mass" else 0)
    assert differ(played, before)
    np.testing.assert_array_equal(trace(env, actions), before)


def test_a_task_that_sets_its_own_physics_at_a_reset_is_scaled_from_that():
    env, plain = make("finger-spin", {"damping": 3}), make("finger-spin")
    for seed in range(3):
        env.reset(seed=seed), plain.reset(seed=seed)
        np.testing.assert_array_equal(simulation(env)[0].dof_damping, 3 * simulation(plain)[0].dof_damping)


def shoving(push):
    """One shove in each 50 steps. `push` takes its direction, as an angle."""
    draws = stream("push").random((4, 2))
    angles = {50 * count + int(50 * when): 2 * math.pi * where for count, (when, where) in enumerate(draws)}
    steps = iter(range(200))

    def act(action):
        if (step := next(steps)) in angles:
            push(angles[step])
        return action

    return act


def along(angle, axes):
    return K * np.array([math.cos(angle), math.sin(angle)] if axes == 2 else [np.sign(math.sin(angle))])


def assert_shoved(env_id, push, steps=50, actions=None):
    env, plain = make(env_id, {"push": K}), make(env_id)
    actions = actions or some_actions(env, steps)
    played = trace(env, actions)
    np.testing.assert_array_equal(
        played, trace(plain, actions, act=shoving(lambda angle: push(plain, angle)))
    )
    assert differ(played, trace(clean(env_id), actions))


FIRST_SHOVE = int(50 * stream("push").random())


@pytest.mark.parametrize("env_id", MUJOCO)
def test_a_shove_adds_to_the_speed_of_a_mujoco_body(env_id):
    def push(env, angle):
        simulation(env)[1].qvel[joints] += along(angle, len(joints))

    joints = MUJOCO[env_id][0]
    actions = some_actions(clean(env_id), 150 if env_id == "HalfCheetah-v5" else FIRST_SHOVE + 3)
    assert_shoved(env_id, push, actions=[action / 4 for action in actions])  # or the ant falls first


@pytest.mark.parametrize(
    ("env_id", "speed"),
    [
        ("Acrobot-v1", 2),
        ("MountainCar-v0", 1),
        ("MountainCarContinuous-v0", 1),
        ("Pendulum-v1", 1),
        ("CartPole-v1", 1),
    ],
)
def test_a_shove_adds_to_a_classic_tasks_speed(env_id, speed):
    def push(env, angle):
        env.unwrapped.state = state = np.array(env.unwrapped.state)
        state[speed] += along(angle, 1).item()

    assert_shoved(env_id, push, actions=[0, 1, 1, 0] * 12 if env_id == "CartPole-v1" else None)


def bodies(env):
    inner = env.unwrapped
    if car := getattr(inner, "car", None):
        return [car.hull, *car.wheels]
    return [getattr(inner, "lander", None) or inner.hull, *inner.legs]


@pytest.mark.parametrize("env_id", ["LunarLander-v3", "BipedalWalker-v3", "CarRacing-v3"])
def test_a_shove_adds_to_the_speed_of_all_box2d_limbs(env_id, monkeypatch):
    def push(env, angle):
        x, y = (*along(angle, 2 if "Car" in env_id else 1), 0)[:2]
        for body in bodies(env):
            body.linearVelocity += (x, y)

    without_pictures(monkeypatch)
    assert_shoved(env_id, push, FIRST_SHOVE + 3)


def without_pictures(monkeypatch):
    """CarRacing then observes its car's position and speed, which cost far less than a picture."""

    def state(env, mode):
        return np.array([*env.car.hull.position, *env.car.hull.linearVelocity])

    monkeypatch.setattr("gymnasium.envs.box2d.car_racing.CarRacing._render", state)


@pytest.mark.parametrize(
    ("env_id", "name", "attributes"),
    [
        (
            "CartPole-v1",
            "mass",
            {"masscart": 0.5, "masspole": 0.05, "total_mass": 0.55, "polemass_length": 0.025},
        ),
        ("CartPole-v1", "gravity", {"gravity": 4.9}),
        ("CartPole-v1", "motor", {"force_mag": 5.0}),
        ("Acrobot-v1", "mass", {"LINK_MASS_1": 0.5, "LINK_MASS_2": 0.5, "LINK_MOI": 0.5}),
        ("Acrobot-v1", "motor", {"AVAIL_TORQUE": [-0.5, 0.0, 0.5]}),
        ("MountainCar-v0", "gravity", {"gravity": 0.00125}),
        ("MountainCar-v0", "motor", {"force": 0.0005}),
        ("MountainCarContinuous-v0", "motor", {"power": 0.00075}),
        ("Pendulum-v1", "mass", {"m": 0.5}),
        ("Pendulum-v1", "gravity", {"g": 5.0}),
        # The torque's only effect is inversely proportional to the mass.
        ("Pendulum-v1", "motor", {"m": 2.0}),
    ],
)
def test_a_multiplier_equals_a_classic_task_with_other_numbers(env_id, name, attributes):
    plain = make(env_id)
    actions = some_actions(plain, 40)
    vars(plain.unwrapped).update(attributes)
    played = played_after_another(make(env_id, {name: K}), actions)
    np.testing.assert_array_equal(played, trace(plain, actions))
    assert differ(played, trace(make(env_id), actions))


def test_a_quarter_of_the_gravity_is_an_acrobot_in_slow_motion():
    """Gymnasium writes this gravity into its equations. Without torque, time then passes at half the rate."""
    slow, plain = make("Acrobot-v1", {"gravity": 0.25}), make("Acrobot-v1")
    slow.unwrapped.dt *= 2
    for env in (slow, plain):
        trace(
            env,
            [1] * 10,
            after_reset=lambda env=env: setattr(env.unwrapped, "state", np.array([1.0, 0, 0, 0])),
        )
    np.testing.assert_allclose(slow.unwrapped.state * [1, 1, 2, 2], plain.unwrapped.state)


def test_the_continuous_mountain_car_rolls_as_the_discrete_one_under_the_same_gravity():
    plain = make("MountainCar-v0")
    plain.unwrapped.gravity *= 3
    played = trace(make("MountainCarContinuous-v0", {"gravity": 3}), [np.zeros(1, np.float32)] * 40)
    np.testing.assert_allclose(played[:, :2], trace(plain, [1] * 40)[:, :2], atol=1e-5)


def denser(env, patch):
    for body in bodies(env):
        for fixture in body.fixtures:
            fixture.density *= K
        body.ResetMassData()


def smoother(env, patch):
    inner = env.unwrapped
    for body in [*bodies(env), *(getattr(inner, "terrain", None) or [inner.moon])]:
        for fixture in body.fixtures:
            fixture.friction *= K
    for contact in inner.world.contacts:
        contact.ResetFriction()


def constants(module, *names):
    def change(env, patch):
        for name in names:
            patch.setattr(module, name, getattr(module, name) * K)

    return change


def driven(env_id):
    """Actions under which it meets the ground with some speed."""
    if "Car" in env_id:
        return [np.float32([0.3, 1, 0])] * 40
    env, actions = make(env_id), []
    if "Walker" in env_id:
        return some_actions(env, 60)
    observation = env.reset(seed=SEED)[0]
    for _ in range(250):
        actions.append(lunar_lander.heuristic(env, observation))
        observation = env.step(actions[-1])[0]
    return actions


def lighter_car(env, patch):
    denser(env, patch)
    constants(car_dynamics, "WHEEL_MOMENT_OF_INERTIA")(env, patch)


@pytest.mark.parametrize(
    ("env_id", "name", "change"),
    [
        ("LunarLander-v3", "mass", denser),
        ("LunarLander-v3", "friction", smoother),
        ("LunarLander-v3", "motor", constants(lunar_lander, "MAIN_ENGINE_POWER", "SIDE_ENGINE_POWER")),
        ("BipedalWalker-v3", "mass", denser),
        ("BipedalWalker-v3", "friction", smoother),
        ("BipedalWalker-v3", "motor", constants(bipedal_walker, "MOTORS_TORQUE")),
        ("CarRacing-v3", "mass", lighter_car),
        ("CarRacing-v3", "friction", constants(car_dynamics, "FRICTION_LIMIT")),
        ("CarRacing-v3", "motor", constants(car_dynamics, "ENGINE_POWER")),
    ],
)
def test_a_multiplier_equals_an_edited_box2d_world(env_id, name, change, monkeypatch):
    without_pictures(monkeypatch)
    env, plain = make(env_id, {name: K}), make(env_id)
    actions = driven(env_id)
    played = trace(env, actions)
    # While the perturbed one is open, so that a change to a module that they share would show.
    before = trace(make(env_id), actions)
    assert differ(played, before)
    expected = trace(plain, actions, after_reset=lambda: change(plain, monkeypatch))
    # The walker's constant also sets the cost of an action, which the perturbation leaves.
    columns = slice(-1 if (env_id, name) == ("BipedalWalker-v3", "motor") else None)
    np.testing.assert_allclose(played[:, columns], expected[:, columns], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(played[0], before[0])


def test_box2d_gravity_is_the_worlds():
    lander, walker = make("LunarLander-v3", {"gravity": K}), make("BipedalWalker-v3")
    actions = some_actions(lander, 40)
    expected = trace(make("LunarLander-v3", gravity=-5.0), actions)
    np.testing.assert_array_equal(played_after_another(lander, actions), expected)

    actions, walker.unwrapped.world.gravity = some_actions(walker, 40), (0, -5)
    played = played_after_another(make("BipedalWalker-v3", {"gravity": K}), actions)
    np.testing.assert_array_equal(played, played_after_another(walker, actions))
