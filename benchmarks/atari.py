"""Pong with the Nature network. The weights are untrained, which costs the same."""

from __future__ import annotations

from collections.abc import Iterator

import ale_py
import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.figures import Figure, Setting
from benchmarks.product import Product
from benchmarks.sb3_peers import with_evaluate_policy
from benchmarks.timing import BARE, ROLLSCOPE, Contender, Played, race, standings

_GAME, _WIDTH, _SKIP = "PongNoFrameskip-v4", 8, 4
_PEER = f"evaluate_policy, {_WIDTH} environments"


def _emulator_alone() -> Contender:
    """One game without a move, and without looking at the screen."""
    game = gym.make(_GAME).unwrapped
    assert isinstance(game, ale_py.AtariEnv)

    def play() -> Played:
        game.ale.reset_game()
        frames = score = 0
        while not game.ale.game_over():
            frames, score = frames + 1, score + game.ale.act(ale_py.Action.NOOP)
        return Played(frames // _SKIP, score)

    return play


def pong(setting: Setting) -> Iterator[Figure]:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = VecFrameStack(make_atari_env(_GAME, _WIDTH), 4)
    model, path = PPO("CnnPolicy", env, n_steps=8, seed=0, device="cpu"), setting.scratch / "pong.zip"
    model.save(path)
    contenders: dict[str, Contender] = {
        _PEER: with_evaluate_policy(model, env, _WIDTH, _SKIP),
        ROLLSCOPE: Product(path, setting.scratch / "data", _GAME, episodes=_WIDTH),
        BARE: _emulator_alone(),
    }
    return standings(race(contenders, setting.repeats, tolerance=2), {_PEER: 2})
