"""Weights beside the scripts of the tests."""

import json
import pickle
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

from tests.formats import test_around_scripts as around
from tests.formats import test_loop_control as control
from tests.formats import test_loop_goals as goals
from tests.formats import test_loop_graphs as graphs
from tests.formats import test_loop_semantics as semantics
from tests.formats import test_loops as loops
from tests.formats import test_minigrid as grid
from tests.formats import test_scripts as classes
from tests.formats import test_spinning_up as spinning_up
from tests.formats import test_tianshou_scripts as tianshou
from tests.formats import test_unknown_loops as unknown
from tests.formats.loop_scripts import IMPORTS, PENDULUM, loop, network, project

# What the mutations use.
_MORE = b"""import collections, copy, itertools, math, os, pathlib, tqdm
deep, tall, circle = 0, 0, [0]
circle.append(circle)
for _ in range(60):
    deep = [deep, deep]
    tall = (tall, tall) if _ < 9 else tall
"""
_RECURRENT = network(
    "self.a, self.b, self.out = nn.LSTM(3, 6), nn.GRUCell(6, 5), nn.Linear(5, 1)",
    "seen, kept = self.a(*x)\nreturn self.out(self.b(seen[0])), kept",
)
_ROAD = """
road = dict(duration=2 * 10, observation={"type": "Kinematics", "turn": (-np.pi / 4, 1)})
env = gym.make("highway-v0", config=road)
env.unwrapped.config["lanes_count"] = road["duration"]
model.learn(9)
env.configure({"collision_reward": deep})
"""
_LANDER = """
from config import GRAVITY
given = dict(enable_wind=True, wind_power=2 * 5.0)
env = gym.make("LunarLander-v3", gravity=GRAVITY, **given)
env = TimeLimit(Monitor(env).unwrapped, 2 * 50)
envs = make_vec_env(options.task, 4, env_kwargs={"desc": ["SF", "FG"]})
"""
_REMEMBERING = "out, kept = net((torch.tensor(state).view(1, 1, -1), kept))\naction = out[0].numpy()"


def _beside(folder, code, name, content):
    (folder / name).write_bytes(pickle.dumps(content))
    (folder / "play.py").write_text(IMPORTS + code)


def _tianshou(folder, agent):
    tianshou.project(folder, agent)
    tianshou.write(folder, **tianshou.AGENTS[agent])


def _files(make, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), *arguments)
        paths = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        return {
            path.relative_to(scratch).as_posix(): _MORE * (path.suffix == ".py") + path.read_bytes()
            for path in paths
        }


def projects():
    act, table = semantics.ACT, np.random.default_rng(0).random((6, 6, 3))
    hashing = loops.ATARI + loops.BUFFERED + loop("Buffer(game)", loops.HASHING.format("state"))
    played = [
        (semantics.SQUASHING, loop(PENDULUM, act)),
        (semantics.SQUASHING, loop(PENDULUM, f"{act} * args.scale + more", semantics.OPTIONS)),
        (
            semantics.SQUASHING,
            loop(PENDULUM, f"state = holder.seen = change(state)\n{act}", semantics.HOLDERS),
        ),
        (loops.SKIPPING, loop(PENDULUM, f"action = levels[{loops.SCORES}.argmax().item()]", loops.GRID)),
        (loops.SKIPPING, loops.FORGETFUL),
        (loops.DRIVER, loops.DRIVING),
        (network("nn.Linear(360, 1)"), hashing),
        (_RECURRENT, loop(PENDULUM, _REMEMBERING, "kept = None")),
        (unknown.CHOOSING, loop(unknown.POLE, unknown.RANDOM_IF.format("random.random() < 0.1"))),
        (grid.NET, loop(grid.ROOM, grid.ACT.format("state['image']"))),
        (semantics.SQUASHING, loop(PENDULUM, f"{act} * halving.gain * shared(2)[0]", semantics.CLASSES)),
        (semantics.SQUASHING, loop(PENDULUM, f"{act} * agent.gain", semantics.SETTING)),
        (goals.actor(13), loop(goals.REACH, goals.ACT.format(goals.JOINED))),
        (control.NET, control.DMC2GYM),
        (semantics.SQUASHING, _ROAD),
        (semantics.SQUASHING, _LANDER),
    ]
    choosing = "action = int(np.argmax(table[cell(state)]))"
    binned = around.LISTED + loop(
        "MountainCar-v0", choosing, "table = pickle.load(open('q_table.pkl', 'rb'))"
    )
    rows = {state: table[state] for state in np.ndindex(6, 6)}
    layers = {"W1": np.ones((4, 3)), "b1": np.ones(4), "W2": np.ones((1, 4)), "b2": np.ones(1)}
    products = "action = np.tanh(w['W2'] @ np.maximum(w['W1'].dot(state) + w['b1'], 0) + w['b2'])"
    keras = loops.KERAS.partition("model =")[0] + around.FUNCTIONAL + loop(PENDULUM, "action = model(state)")
    seeds = [
        *(_files(project, *one) for one in played),
        *(_files(classes.project, one) for one in (classes.BUILT, classes.BETA.replace("ADDED", "1"))),
        *(_files(_beside, binned, "q_table.pkl", one) for one in (table, rows)),
        _files(_beside, loop(PENDULUM, products, "w = pickle.load(open('w.pkl', 'rb'))"), "w.pkl", layers),
        *(_files(around.keras_project, one) for one in (around.SEQUENTIAL, keras)),
        *(_files(_tianshou, agent) for agent in ("sac", "td3", "dqn")),
        *(_files(graphs.project, name) for name in ("slim", "name_scopes", "draw")),
        _files(spinning_up.save, gym.make(PENDULUM)),
        _files(unknown.whole, loop(unknown.POLE, unknown.ACT)),
    ]
    cells = [{"cell_type": "code", "source": [seeds[0]["play.py"].decode()]}]
    return [*seeds, {"policy.pt": seeds[0]["policy.pt"], "play.ipynb": json.dumps({"cells": cells}).encode()}]
