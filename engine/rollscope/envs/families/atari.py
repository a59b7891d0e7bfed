"""Atari 2600 games through ale-py, under today's ids and the old ones."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rollscope.envs.families.atari_games import ACTIONS, HEIGHTS
from rollscope.envs.spaces import Layout
from rollscope.envs.task import Family, Match, Task, Variant

if TYPE_CHECKING:
    import gymnasium as gym

# Thirty minutes of play, the cut of the DQN papers and of ale-py's own ids.
MAX_FRAMES = 108_000
_ALL_ACTIONS = 18
_ROMS = {rom.title().replace("_", ""): rom for rom in ACTIONS}
_TODAY = re.compile(r"ALE/(?P<game>\w+)(?P<ram>-ram)?-v5")
_OLD = re.compile(r"(?P<game>\w+?)(?P<ram>-ram)?(?P<skip>Deterministic|NoFrameskip)?-v(?P<version>[04])")


def _build(defaults: Mapping[str, Any], args: Mapping[str, Any], render: bool) -> gym.Env[Any, Any]:
    return _maker()(**{**defaults, **args, "render_mode": "rgb_array" if render else None})


def _maker() -> Callable[..., Any]:
    from rollscope.envs.families.atari_emulator import Game

    return Game


def _task(env_id: str, rom: str, *, ram: bool, frameskip: int | tuple[int, int], sticky: bool) -> Task:
    defaults = {
        "game": rom,
        "obs_type": "ram" if ram else "rgb",
        "frameskip": frameskip,
        "repeat_action_probability": 0.25 if sticky else 0.0,
        "max_num_frames_per_episode": MAX_FRAMES,
    }
    observations = Layout.box(128) if ram else Layout.box(HEIGHTS.get(rom, 210), 160, 3)
    variants = [Variant(observations, Layout.discrete(ACTIONS[rom]))]
    if ACTIONS[rom] != _ALL_ACTIONS:
        variants.append(Variant(observations, Layout.discrete(_ALL_ACTIONS), {"full_action_space": True}))
    return Task(
        env_id,
        "Atari",
        partial(_build, defaults),
        # The emulator makes the cut, in frames. No frame skip can make an episode longer than this in steps.
        MAX_FRAMES,
        tuple(variants),
        reusable=True,
        episodes=10,
        simulators=("ale-py", "opencv-python-headless"),
        maker=_maker,
    )


def _named(env_id: str) -> Task | None:
    parts = _TODAY.fullmatch(env_id) or _OLD.fullmatch(env_id)
    if parts is None or parts["game"] not in _ROMS:
        return None
    rom, ram = _ROMS[parts["game"]], bool(parts["ram"])
    if parts.re is _TODAY:
        return _task(env_id, rom, ram=ram, frameskip=4, sticky=True)
    skips: dict[str | None, int | tuple[int, int]] = {
        None: (2, 5),
        "NoFrameskip": 1,
        # Every fourth frame would hide the blinking lasers of Space Invaders.
        "Deterministic": 3 if rom == "space_invaders" else 4,
    }
    return _task(env_id, rom, ram=ram, frameskip=skips[parts["skip"]], sticky=parts["version"] == "0")


@cache
def _listed() -> tuple[Task, ...]:
    names = (name for game in _ROMS for name in (f"ALE/{game}-v5", f"{game}NoFrameskip-v4"))
    return tuple(task for name in names if (task := _named(name)))


class _Atari(Family):
    def tasks(self) -> Sequence[Task]:
        return _listed()

    def match(self, name: str) -> Match | None:
        task = _named(name.removeprefix("ale_py:"))
        return Match(task) if task else None


FAMILY = _Atari()
