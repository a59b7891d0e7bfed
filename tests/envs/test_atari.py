import subprocess
import sys

import ale_py
import gymnasium as gym
import numpy as np
import pytest

from rollscope.envs import catalogue
from rollscope.envs.families.atari_games import ACTIONS
from rollscope.envs.spaces import Layout
from rollscope.envs.spec import EnvSpec
from rollscope.errors import BadInput


def trace(env, seed, steps=120):
    rows = [env.reset(seed=seed)[0].tobytes()]
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation.tobytes(), reward, terminated, truncated))
    return rows


def test_listing_and_matching_do_not_load_the_emulator():
    code = (
        "import sys; from rollscope.envs import catalogue; catalogue.tasks(); catalogue.match('Pong-v0');"
        "import rollscope.envs.preprocessing.atari; sys.exit('ale_py' in sys.modules or 'cv2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_id_of_ale_py_is_known():
    specs = [spec for spec in gym.registry.values() if spec.entry_point == "ale_py.env:AtariEnv"]
    assert {spec.kwargs["game"] for spec in specs} == set(ACTIONS) <= set(ale_py.roms.get_all_rom_ids())
    assert all(catalogue.match(spec.id).task.id == spec.id for spec in specs)


@pytest.mark.parametrize(
    "name",
    ["ALE/Pong-v5", "ALE/AirRaid-v5", "CarnivalNoFrameskip-v4", "ALE/JourneyEscape-v5", "Freeway-ram-v4"],
)
def test_the_listed_spaces_are_the_games(name):
    task = catalogue.match(name).task
    for variant in task.variants:
        env = task.build(variant.args, False)
        assert Layout.of(env.observation_space) == variant.observations
        assert Layout.of(env.action_space) == variant.actions


@pytest.mark.parametrize(
    ("name", "theirs", "args", "fps"),
    [
        ("ale_py:ALE/Breakout-v5", "ALE/Breakout-v5", {}, 15),
        ("Breakout-v0", "Breakout-v0", {}, 20),
        ("BreakoutNoFrameskip-v4", "BreakoutNoFrameskip-v4", {}, 60),
        ("BreakoutDeterministic-v0", "Breakout-v0", {"frameskip": 4}, 15),
        ("SpaceInvadersDeterministic-v4", "SpaceInvaders-v4", {"frameskip": 3}, 20),
        ("Breakout-ramNoFrameskip-v0", "BreakoutNoFrameskip-v0", {"obs_type": "ram"}, 60),
        ("ALE/Breakout-ram-v5", "ALE/Breakout-v5", {"obs_type": "ram"}, 15),
    ],
)
def test_each_id_keeps_its_frame_skip_and_sticky_actions(name, theirs, args, fps):
    env = catalogue.make(EnvSpec(name))
    assert trace(env, 1) == trace(gym.make(theirs, **args), 1)
    assert env.metadata["render_fps"] == fps
    assert env.ale.getInt("max_num_frames_per_episode") == 108_000


def test_arguments_arrive_as_json():
    env = catalogue.make(EnvSpec("ALE/Breakout-v5", {"frameskip": [2, 5], "repeat_action_probability": 0}))
    assert trace(env, 1) == trace(gym.make("Breakout-v4"), 1)


@pytest.mark.parametrize("name", ["ALE/Seaquest-v5", "Pong-v0"])
def test_a_used_game_plays_like_a_fresh_one(name):
    used = catalogue.make(EnvSpec(name))
    trace(used, 1, steps=300)
    assert trace(used, 2) == trace(catalogue.make(EnvSpec(name), render=True), 2)


@pytest.mark.parametrize(
    ("name", "args"),
    [("Breakout-v4", {}), ("Berzerk-v4", {}), ("Qbert-v4", {}), ("Freeway-v4", {"mode": 3, "difficulty": 1})],
)
def test_a_game_restored_to_its_start_plays_like_one_loaded_again(name, args):
    used = catalogue.make(EnvSpec(name, args))
    trace(used, 1, steps=600)
    assert trace(used, 2, steps=300) == trace(gym.make(name, **args), 2, steps=300)


def test_a_misspelt_game_gets_a_suggestion():
    with pytest.raises(BadInput, match="Did you mean ALE/Breakout-v5"):
        catalogue.match("ALE/Brakeout-v5")
