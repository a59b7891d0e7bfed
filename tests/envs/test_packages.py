"""The well-known packages, each held to the environment that `gymnasium.make` gives."""

import subprocess
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.checkpoint import load
from rollscope.envs import catalogue
from rollscope.envs.families import bullet, goal_tasks, highway, minigrid_tasks, packages, panda, pusht
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput
from rollscope.jobs.choosing import choose_env
from rollscope.policies.baselines import BaselinePolicy
from rollscope.recording.frames import camera
from rollscope.recording.replay import replay
from rollscope.rollout.loop import play
from tests.driving import episodes
from tests.serving import CHECKOUT
from tests.working import played

pytest_plugins = ["tests.working"]

EXAMPLES = {
    "HopperBulletEnv-v0": packages.BULLET,
    "PandaFlipDense-v3": packages.PANDA,
    "parking-parked-v0": packages.HIGHWAY,
    "BabyAI-GoToLocal-v0": packages.MINIGRID,
    "gym_pusht/PushT-v0": packages.PUSHT,
    "phys2d/CartPole-v1": packages.JAX,
}
BASELINE = Card("Baseline", "random", None, None, 0)


def made(env_id, render=False, **args):
    return closing(catalogue.make(EnvSpec(env_id, args), render=render))


def random_episode(env, seed, steps):
    (episode,) = play([env], BaselinePolicy(env.action_space, random=True), seed, horizon=steps)
    assert episode.error is None
    return episode


def test_every_id_of_gymnasium_is_known_without_importing_its_simulator():
    script = """
import sys, gymnasium
from rollscope.envs import catalogue
ids = [id for id in gymnasium.registry if not id.startswith("GymV2")] + catalogue.environments()
assert all(catalogue.match(id) for id in ids)
print(*sys.modules)
"""
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    optional = {one.module for one in EXAMPLES.values()} | {"gymnasium_robotics", "pybullet", "pygame"}
    assert optional.isdisjoint(modules.stdout.split())


@pytest.mark.parametrize("env_id", EXAMPLES)
def test_a_missing_package_is_named_with_the_manuals_commands(monkeypatch, env_id):
    monkeypatch.setitem(sys.modules, EXAMPLES[env_id].module, None)
    with pytest.raises(BadInput, match=r"which is not installed.* run `pip install") as refusal:
        made(env_id)
    manual = (CHECKOUT / "docs" / "environments.md").read_text()
    assert all(command in manual for command in str(refusal.value).split("`")[1::2])


@pytest.mark.parametrize("env_id", EXAMPLES)
def test_an_episode_follows_from_its_seed_and_is_drawn(monkeypatch, env_id):
    pytest.importorskip(EXAMPLES[env_id].module)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with made(env_id) as env, seeded_globals(99):
        episode = random_episode(env, 3, 3)
    assert (episode.flags is None) == (catalogue.match(env_id).task.success == "none")
    with made(env_id, render=True) as env:
        draw = camera(env)
        assert all(draw().std() > 5 for _ in replay(env, episode))


@pytest.mark.parametrize(
    ("family", "package", "built"),
    [
        (bullet, packages.BULLET, slice(None)),
        (panda, packages.PANDA, slice(0, 24, 5)),
        (highway, packages.HIGHWAY, slice(None)),
        (minigrid_tasks, packages.MINIGRID, slice(0, None, 4)),
        (pusht, packages.PUSHT, slice(None)),
        (goal_tasks, packages.ROBOTICS, slice(0, None, 17)),
    ],
    ids=lambda value: getattr(value, "module", ""),
)
def test_the_tasks_are_listed_as_their_package_has_them(family, package, built):
    pytest.importorskip(package.module)
    tasks = family.FAMILY.tasks()
    for task in tasks:
        spec = gym.spec(task.id[:-1] + "3" if family is panda else task.id)
        assert (task.horizon, task.reward_threshold) == (spec.max_episode_steps, spec.reward_threshold)
    for task in tasks[built]:
        for variant in task.variants:
            with made(task.id, **variant.args) as env:
                assert Layout.of(env.observation_space) == variant.observations
                assert Layout.of(env.action_space) == variant.actions


def test_every_robot_task_is_known():
    packages.ROBOTICS.load("")
    ids = [spec.id for spec in gym.registry.values() if "gymnasium_robotics" in str(spec.entry_point)]
    assert len(ids) > 200 and all(catalogue.match(env_id).task.needs_gl for env_id in ids)


@pytest.mark.parametrize(
    "env_id", ["HandManipulateEgg-v1", "PointMaze_UMaze-v3", "AntMaze_UMaze-v3", "FrankaKitchen-v1"]
)
def test_a_used_robot_task_plays_like_a_fresh_one(env_id, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with made(env_id) as env:
        fresh, _, again = (random_episode(env, seed, 10) for seed in (3, 4, 3))
    assert fresh.digest == again.digest and fresh.flags is not None
    assert not list(tmp_path.iterdir())


def test_the_kitchen_succeeds_when_all_of_its_tasks_are_done():
    with made("FrankaKitchen-v1", tasks_to_complete=["microwave", "slide cabinet"]) as env:
        env.reset(seed=0)
        flags = []
        for joint, opened in ((22, -0.75), (19, 0.37)):
            env.unwrapped.data.qpos[joint] = opened
            flags.append(env.step(np.zeros(9))[4]["success"])
    assert flags == [False, True]


def test_a_bullet_episode_is_one_of_training_and_not_an_instances_first():
    pytest.importorskip(packages.BULLET.module)
    with made("AntBulletEnv-v0") as env:
        episode = random_episode(env, 5, 20)
    with bullet.own_simulation(), closing(gym.make("AntBulletEnv-v0", disable_env_checker=True)) as theirs:
        rewards = []
        for _ in range(2):
            theirs.reset(seed=5)
            rewards.append([theirs.step(action)[1] for action in episode.actions])
    assert rewards[0] != episode.rewards.tolist() == rewards[1]


def push_towards_the_object(env, seed):
    seen, ended = env.reset(seed=seed)[0], []
    for _ in range(20):
        aim = seen["desired_goal"] if len(seen["observation"]) == 6 else seen["achieved_goal"]
        seen, _, terminated, _, _ = env.step(np.clip(20 * (aim - seen["observation"][:3]), -1, 1))
        ended.append(terminated)
    return seen, ended


def test_only_todays_panda_ends_at_its_goal():
    pytest.importorskip(packages.PANDA.module)
    for version in (1, 2, 3):
        with made(f"PandaReach-v{version}") as env:
            assert any(push_towards_the_object(env, 0)[1]) == (version == 3)


# Where the same pushes leave the object in panda-gym 1.1.1 and 2.0.4 themselves.
@pytest.mark.parametrize(
    ("version", "position"), [(1, [-0.5984, 0.1615, 0.0144]), (2, [-0.6879, 0.2257, 0.0143])]
)
def test_an_earlier_panda_has_its_own_physics(version, position):
    pytest.importorskip(packages.PANDA.module)
    with made(f"PandaSlide-v{version}") as env:
        assert push_towards_the_object(env, 0)[0]["achieved_goal"] == pytest.approx(position, abs=1e-3)


@pytest.mark.parametrize(
    ("env_id", "args", "steps"),
    [
        ("parking-v0", {"config": {"duration": 2}}, 11),
        ("parking-v0", {"config": {"duration": 3, "policy_frequency": 1}}, 3),
        ("MiniGrid-Empty-5x5-v0", {}, 100),
        ("MiniGrid-Empty-5x5-v0", {"max_steps": 120}, 120),
    ],
)
def test_the_horizon_is_where_the_task_itself_ends(env_id, args, steps):
    pytest.importorskip("minigrid" if "MiniGrid" in env_id else "highway_env")
    with made(env_id, **args) as env:
        (episode,) = play([env], BaselinePolicy(env.action_space, random=False), 0, horizon=1000)
    assert choose_env(BASELINE, "", env_id, args).horizon == episode.length == steps


def test_an_argument_of_highway_env_imports_nothing():
    with pytest.raises(BadInput, match="highway-env's own classes"):
        made("highway-v0", config={"other_vehicles_type": "this.Zen"})


def test_a_highway_video_shows_the_moments_within_a_step(inline):
    pytest.importorskip("highway_env")
    import imageio_ffmpeg

    result = played(inline, env="parking-v0", episodes=1, horizon=2)
    video = inline.recorder.video(result.run, 0)
    frames = imageio_ffmpeg.read_frames(str(video.path))
    assert (next(frames)["fps"], len(list(frames))) == (15, 1 + 2 * 3)


def test_a_mission_is_accomplished_only_with_a_reward():
    pytest.importorskip("minigrid")
    forward, right = 2, 1
    for env_id, actions, expected in (
        ("MiniGrid-Empty-5x5-v0", [forward, forward, right, forward, forward], True),
        ("MiniGrid-DistShift1-v0", [forward, forward], False),
    ):
        with made(env_id) as env:
            env.reset(seed=0)
            *_, (_, _, terminated, _, info) = map(env.step, actions)
        assert terminated and info["success"] is expected


def test_an_id_that_the_package_lacks():
    pytest.importorskip("minigrid")
    with pytest.raises(BadInput, match="Did you mean MiniGrid-DoorKey-5x5-v0"):
        choose_env(BASELINE, "", "MiniGrid-Doorkey-5x5-v0", {})


def test_the_old_flat_observation_has_27_characters():
    pytest.importorskip("minigrid")
    with made("MiniGrid-LockedRoom-v0", obs="old-flat") as env:
        codes, mission = env.reset(seed=0)[0][147:].reshape(96, 27), env.unwrapped.mission
    spelt = "".join("abcdefghijklmnopqrstuvwxyz "[row.argmax()] for row in codes if row.any())
    assert "room," in mission and spelt == mission.replace("room,", "roomm")


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("wrapper", ["FlatObsWrapper", "ImgObsWrapper"])
def test_a_minigrid_agent_gets_its_wrapper_whether_or_not_its_files_name_it(
    tmp_path, cache, wrapper, is_recorded
):
    pytest.importorskip("minigrid")
    from stable_baselines3 import PPO

    env_id = "MiniGrid-Fetch-5x5-N2-v0"
    theirs = getattr(import_module("minigrid.wrappers"), wrapper)(gym.make(env_id))
    model = PPO("MlpPolicy", theirs, policy_kwargs={"net_arch": [8]}, seed=0)
    model.save(tmp_path / "model.zip")
    if is_recorded:
        Path(tmp_path, "config.yml").write_text(
            f"env_wrapper: minigrid.wrappers.{wrapper}\npolicy: MlpPolicy\n"
        )
    checkpoint = load([tmp_path])
    spec = choose_env(checkpoint.card, "", env_id, {}).spec
    assert bool(spec.args) != is_recorded
    for episode in episodes(checkpoint, spec, cache, 4, horizon=5):
        seen = theirs.reset(seed=episode.seed)[0]
        for action in episode.actions:
            assert action == model.predict(seen, deterministic=True)[0]
            seen = theirs.step(action)[0]


@pytest.mark.parametrize(
    ("env_id", "masses"),
    [
        ("Hopper-v4", [3.53429174, 3.92699082, 2.71433605, 5.0893801]),
        ("Walker2d-v5", [3.53429174, 3.92699082, 2.71433605]),
    ],
)
def test_old_capsules_weigh_what_mujoco_py_reported(env_id, masses):
    with made(env_id, old_capsules=True) as old, made(env_id) as new:
        assert old.model.body_mass[1 : 1 + len(masses)] == pytest.approx(masses)
        assert new.model.body_mass[1] > masses[0] + 0.1
        assert (old.model.geom_type == new.model.geom_type).all()
