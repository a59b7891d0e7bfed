"""Names are held to each simulator's own state, and kinds of failure to staged episodes."""

import math
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rollscope.envs import catalogue
from rollscope.envs.facts.keys import key_of
from rollscope.envs.facts.vocabulary import Vocabulary, vocabulary_of
from rollscope.envs.point_goal import VIEWS
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.policies.baselines import BaselinePolicy
from rollscope.rollout.loop import play


def made(env_id, **args):
    try:
        return closing(catalogue.make(EnvSpec(env_id, args)))
    except BadInput as refusal:
        if "not installed" not in str(refusal):
            raise
        pytest.skip(f"the package of {env_id} is not installed")


class Scripted:
    """Acts by a function of the unwrapped environment and the step."""

    def __init__(self, env, script):
        self._env, self._script = env, script

    def start(self, streams):
        return 0

    def act(self, observations, previous_actions, previous_rewards, step):
        action = self._script(self._env.unwrapped, step)
        return np.array([action], self._env.action_space.dtype), step + 1


def facts_of(env_id, env, policy, horizon, seed=0):
    (episode,) = play([env], policy, seed, horizon=horizon, names=vocabulary_of(env_id).names(env.unwrapped))
    assert episode.error is None
    return episode.facts.as_dict() | {
        "return": episode.total_reward,
        "length": episode.length,
        "terminated": episode.terminated,
        "flagged_steps": 0 if episode.flags is None else episode.flags.sum(),
    }


def kinds_of(env_id, facts):
    columns = {key: np.array([value]) for key, value in facts.items()}
    found = []
    for kind in vocabulary_of(env_id).kinds:
        try:
            found += [kind.text] * bool(kind.fits(columns)[0])
        except KeyError as missing:
            # The racing car reports this only when its episode terminates.
            assert missing.args == ("end.lap_finished",)
    return found


def gap(one, other):
    return np.linalg.norm(np.subtract(one, other))


def wrapped(angle):
    return math.remainder(angle, math.tau)


def site(env, name):
    return env.data.site(name).xpos


def joint(env, name):
    return env.data.joint(name).qpos[0]


def speed(env, name):
    return env.data.joint(name).qvel[0]


def axes(env):
    """Of a free torso, as the columns of a matrix."""
    return Rotation.from_quat(np.roll(env.data.joint("root").qpos[3:], -1)).as_matrix()


def lander(env):
    left, right = sorted(env.legs, key=lambda leg: leg.position.x)
    assert (left, right) == (env.legs[1], env.legs[0])
    return {
        "end.horizontal position": env.lander.position.x / 10 - 1,
        "end.tilt": env.lander.angle,
        "end.left leg contact": left.ground_contact,
    }


def ant(env):
    corners = {}
    for number in range(1, 5):
        x, y, _ = env.model.body(env.model.joint(f"hip_{number}").bodyid[0]).pos
        leg = f"{'front' if x > 0 else 'back'} {'left' if y > 0 else 'right'}"
        corners[f"end.{leg} ankle angle"] = joint(env, f"ankle_{number}")
    return corners | {"end.torso height": env.data.qpos[2], "end.torso tilt": math.acos(axes(env)[2, 2])}


def pen(env):
    along = site(env, "object_top") - site(env, "object_bottom")
    goal = site(env, "target_top") - site(env, "target_bottom")
    roll, pitch, _ = Rotation.from_quat(np.roll(env.model.body("target").quat, -1)).as_euler("XYZ")
    return {
        "end.pen height": env.data.body("Object").xpos[2],
        "end.angle to goal": math.acos(along @ goal / np.linalg.norm(along) / np.linalg.norm(goal)),
        "start.goal roll": roll,
        "start.goal pitch": pitch,
    }


def taxi(env):
    row, column, stop, destination = env.decode(env.s)
    return {
        "end.taxi row": row,
        "end.taxi column": column,
        "end.passenger row": env.locs[stop][0],
        "end.destination column": env.locs[destination][1],
    }


def point(env):
    x, y = env.trail[-1]
    return {
        "end.agent x position": x,
        "end.agent y position": y,
        "end.distance to goal": gap((x, y), env.goal),
    }


def hopper(env):
    return {
        "end.torso height": joint(env, "rootz"),
        "end.knee angle": joint(env, "leg_joint"),
        "end.forward velocity": speed(env, "rootx"),
    }


def walker(env):
    return {
        "end.torso height": env._physics.torso_height(),
        "end.torso angle": wrapped(env._physics.named.data.qpos["rooty"][0]),
    }


def case(env_id, truth, **args):
    return pytest.param(env_id, args, truth, id="-".join([env_id, *map(str, args.values())]))


STATES = [
    case("CartPole-v1", lambda e: {"end.cart position": e.state[0], "end.pole angular velocity": e.state[3]}),
    case("StatelessCartPole", lambda e: {"end.pole angle": e.state[2]}),
    case("PendulumNoVel-v1", lambda e: {"end.pole angle": wrapped(e.state[0])}),
    case(
        "Acrobot-v1",
        lambda e: {
            "end.elbow angle": e.state[1],
            "end.tip height": -np.cos(e.state[0]) - np.cos(sum(e.state[:2])),
        },
    ),
    case("MountainCarContinuous-v0", lambda e: {"end.car position": e.state[0]}),
    case("LunarLander-v3", lander, continuous=True, enable_wind=True),
    case(
        "BipedalWalker-v3",
        lambda e: {"end.hull angle": e.hull.angle, "end.second hip angle": e.joints[2].angle},
    ),
    case(
        "FrozenLake-v1",
        lambda e: {"end.row": e.s // 3, "end.column": e.s % 3},
        desc=["FFF", "FFF", "FFF", "FFS", "FFF", "GFF"],
    ),
    case("Blackjack-v1", lambda e: {"start.dealer card": e.dealer[0]}),
    case("Taxi-v4", taxi),
    case("Hopper-v4", hopper),
    case("Hopper-v5", hopper, exclude_current_positions_from_observation=False),
    case("Walker2d-v5", lambda e: {"end.left ankle angle": joint(e, "foot_left_joint")}),
    case("Swimmer-v5", lambda e: {"end.second joint angular velocity": speed(e, "motor2_rot")}),
    case("Ant-v5", ant, exclude_current_positions_from_observation=False),
    case(
        "Humanoid-v4",
        lambda e: {
            "end.left elbow angular velocity": speed(e, "left_elbow"),
            "end.forward lean": -math.asin(axes(e)[2, 0]),
            "end.heading": math.atan2(axes(e)[1, 0], axes(e)[0, 0]),
        },
    ),
    case("InvertedDoublePendulum-v4", lambda e: {"end.upper pole angle": joint(e, "hinge2")}),
    case(
        "Reacher-v4",
        lambda e: {
            "end.elbow angle": joint(e, "joint1"),
            "end.distance to goal": gap(e.get_body_com("fingertip"), e.get_body_com("target")),
        },
    ),
    case(
        "Pusher-v5",
        lambda e: {"end.distance to object": gap(e.get_body_com("tips_arm"), e.get_body_com("object"))},
    ),
    case(
        "door-binary-v0",
        lambda e: {
            "start.door height": e.data.body("frame").xpos[2],
            "end.door angle": joint(e, "door_hinge"),
            "end.handle angle": joint(e, "latch"),
            "end.thumb tip angle": joint(e, "THJ0"),
            "end.distance to handle": gap(site(e, "S_grasp"), site(e, "S_handle")),
        },
    ),
    case(
        "AdroitHandHammer-v1",
        lambda e: {
            "start.board height": e.data.body("nail_board").xpos[2],
            "end.nail depth": joint(e, "nail_dir"),
            "end.hammer height": e.data.body("Object").xpos[2],
        },
    ),
    case("AdroitHandPen-v1", pen),
    case(
        "AdroitHandRelocateSparse-v1",
        lambda e: {
            "start.goal height": site(e, "target")[2],
            "end.distance to goal": gap(e.data.body("Object").xpos, site(e, "target")),
        },
    ),
    case(
        "FetchPickAndPlace-v4",
        lambda e: {
            "end.block y position": site(e, "object0")[1],
            "end.distance to block": gap(site(e, "robot0:grip"), site(e, "object0")),
            "end.distance to goal": gap(e.goal, site(e, "object0")),
            "end.gripper opening": sum(joint(e, f"robot0:{side}_gripper_finger_joint") for side in "lr"),
        },
    ),
    case(
        "HandManipulateEgg-v1",
        lambda e: {
            "end.egg height": e.data.joint("object:joint").qpos[2],
            "end.ring finger knuckle angle": joint(e, "robot0:RFJ2"),
            "end.angle to goal": abs(wrapped(e._goal_distance(e._get_achieved_goal(), e.goal)[1])),
        },
    ),
    case("PointMaze_UMaze-v3", lambda e: {"end.distance to goal": gap(e.point_env.data.qpos, e.goal)}),
    case("AntMaze_UMaze-v4", lambda e: ant(e.ant_env)),
    *(case("PointGoal-v0", point, obs=view) for view in VIEWS),
    case("ALE/Breakout-v5", lambda e: {"end.lives": e.ale.lives()}),
    case("walker-walk", walker),
    case("finger-spin", lambda e: {"end.spinner angle": wrapped(e._physics.named.data.qpos["hinge"][0])}),
    case("cup-catch", lambda e: {"end.distance to cup": np.linalg.norm(e._physics.ball_to_target())}),
    case("reacher-hard", lambda e: {"end.distance to goal": e._physics.finger_to_target_dist()}),
    case(
        "cartpole-two-poles",
        lambda e: {"end.second pole angle": wrapped(e._physics.data.qpos[1:].sum())},
    ),
    case(
        "Walker2DBulletEnv-v0",
        lambda e: {
            "end.torso pitch": e.robot.body_rpy[1],
            "end.left knee angle": e.robot.jdict["leg_left_joint"].current_relative_position()[0],
        },
    ),
    case(
        "PandaPickAndPlace-v3",
        lambda e: {
            "end.gripper opening": e.robot.get_fingers_width(),
            "end.block x position": e.sim.get_base_position("object")[0],
            "end.distance to block": gap(e.robot.get_ee_position(), e.sim.get_base_position("object")),
            "start.goal height": e.sim.get_base_position("target")[2],
        },
    ),
    case(
        "parking-v0",
        lambda e: {
            "end.heading": wrapped(e.vehicle.heading),
            "end.distance to goal": gap(e.vehicle.position, e.vehicle.goal.position),
        },
    ),
    case("merge-v0", lambda e: {"end.x position": e.vehicle.position[0], "end.distance off the road": 0}),
    case(
        "MiniGrid-DoorKey-8x8-v0",
        lambda e: {"end.agent row": e.agent_pos[1], "start.goal column": 6, "end.number of shut doors": 1},
    ),
    case("gym_pusht/PushT-v0", lambda e: {"end.block y position": e.block.position.y}),
    case("mw-push", lambda e: {"end.distance to goal": gap(e._get_pos_objects(), e._target_pos)}),
]


@pytest.mark.parametrize(("env_id", "args", "truth"), STATES)
def test_names_agree_with_the_simulators_state(env_id, args, truth):
    with made(env_id, **args) as env:
        facts = facts_of(env_id, env, BaselinePolicy(env.action_space, random=True), horizon=3, seed=5)
        expected = {key_of(key): float(value) for key, value in truth(env.unwrapped).items()}
        vocabulary, space = vocabulary_of(env_id), env.action_space
        names = vocabulary.names(env.unwrapped)
    assert {key: facts[key] for key in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)
    assert len(set(names.actions)) == len(names.actions) == (space.shape[0] if space.shape else space.n)
    followed = [*filter(None, names.observations), *names.derived]
    assert len(set(followed)) == len(followed) <= 64
    assert all(re.fullmatch(r"[a-z0-9]+( [a-z0-9]+)*", name) for name in followed)
    assert set(vocabulary.leading) <= facts.keys()
    kinds_of(env_id, facts)


@pytest.mark.parametrize("full", ["CartPole-v1", "Pendulum-v1", "LunarLander-v3"])
def test_hidden_velocities_are_known_at_the_start(full):
    starts = []
    for env_id in (full, full.replace("-v", "NoVel-v")):
        with made(env_id) as env:
            facts = facts_of(env_id, env, BaselinePolicy(env.action_space, random=False), horizon=1)
        starts.append({key: value for key, value in facts.items() if key.startswith("start.")})
    assert starts[1] == pytest.approx(starts[0], rel=1e-5)
    assert not any(key.startswith("end.") and "velocity" in key for key in facts)


def test_every_catalogued_task_has_a_vocabulary():
    assert [task.id for task in catalogue.tasks() if vocabulary_of(task.id) == Vocabulary()] == []
    assert vocabulary_of("Pong-ramDeterministic-v0") is vocabulary_of("ALE/Pong-v5")


def test_vocabularies_import_no_simulator():
    script = (
        "import sys; from rollscope.envs.facts.vocabulary import *; vocabulary_of(''); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    simulators = {"mujoco", "Box2D", "ale_py", "dm_control", "pybullet", "highway_env", "minigrid"}
    assert simulators.isdisjoint(modules.stdout.split())


def always(action):
    return lambda env, step: action


def drift(side):
    """Balances the pole at a slight lean, so that the cart runs away beneath it."""
    return lambda env, step: int(env.state[2] + 0.3 * env.state[3] > 0.08 * side)


def hover(env, step):
    """Stays level, and above the pad."""
    body = env.lander
    level = 0.1 * (body.position.x - 10) + 0.2 * body.linearVelocity.x
    turn = np.clip(level, -0.3, 0.3) - body.angle - 0.5 * body.angularVelocity
    if body.linearVelocity.y < 0.5 * (9 - body.position.y):
        return 2
    return 0 if abs(turn) < 0.03 else 1 if turn > 0 else 3


def swing_the_door(*angles):
    def script(env, step):
        env.data.joint("door_hinge").qpos = angles[step]
        env.data.joint("latch").qpos = 1.5
        return np.zeros(28)

    return script


def put_the_block(*places):
    def script(env, step):
        env.data.joint("object0:joint").qpos[:3] = places[min(step, len(places) - 1)](env.goal)
        return np.zeros(4)

    return script


def at_goal(goal):
    return goal


FATES = [
    ("CartPole-v1", always(1), 50, "let the pole tip over to the left"),
    ("CartPole-v1", always(0), 50, "let the pole tip over to the right"),
    ("CartPole-v1", drift(1), 500, "ran off the right end of the track"),
    ("MountainCar-v0", always(1), 50, "stayed in the valley"),
    ("LunarLander-v3", always(0), 200, "crashed"),
    ("LunarLander-v3", always(2), 500, "flew out of view"),
    ("LunarLander-v3", hover, 500, "hovered until time ran out"),
    ("LunarLander-v3", always(0), 10, None),
    ("CliffWalking-v1", always(1), 2, "fell off the cliff"),
    ("CliffWalking-v1", always(3), 2, "never left the start"),
    ("Blackjack-v1", always(1), 20, "went bust"),
    ("Taxi-v4", always(0), 5, "never picked up the passenger"),
    ("Hopper-v5", always([-1, 0, 0]), 100, "tipped backwards"),
    ("AdroitHandDoor-v1", swing_the_door(0, 0.1), 2, "barely moved the door"),
    ("AdroitHandDoor-v1", swing_the_door(0.5, 1.0), 2, "opened the door too little"),
    ("AdroitHandDoor-v1", swing_the_door(1.5, 1.0), 2, "opened the door and let it fall back"),
    ("AdroitHandDoor-v1", swing_the_door(1.0, 1.5), 2, None),
    ("FetchPush-v4", always([0, 0, 1, 0]), 3, "never moved the block"),
    ("FetchPush-v4", put_the_block(lambda goal: (2, 2, 0.03)), 2, "sent the block off the table"),
    (
        "FetchPush-v4",
        put_the_block(at_goal, lambda goal: goal - (0, 0.3, 0)),
        2,
        "had the block at the goal and lost it",
    ),
    ("FetchPush-v4", put_the_block(at_goal), 2, None),
    ("MiniGrid-LavaGapS5-v0", always(2), 5, "walked into lava"),
    ("MiniGrid-Empty-5x5-v0", always(0), 5, "ran out of time on the cell where it started"),
]


@pytest.mark.parametrize(("env_id", "script", "horizon", "kind"), FATES)
def test_an_episode_is_of_the_kind_that_was_staged(env_id, script, horizon, kind):
    with made(env_id) as env:
        facts = facts_of(env_id, env, Scripted(env, script), horizon)
    assert next(iter(kinds_of(env_id, facts)), None) == kind
