"""The lunar lander, the bipedal walker and the racing car."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rollscope.envs.facts.classic import masked
from rollscope.envs.facts.measures import ended, timed_out
from rollscope.envs.facts.vocabulary import Columns, Kind, Names, Vocabulary

# The lander observes positions in halves of the view, and speeds in a scale of its own.
_HALF_WIDTH, _HALF_HEIGHT, _STEPS_PER_SECOND = 10, 20 / 3, 50
_PAD_EDGE = 0.2
_LANDER = (
    *(
        "horizontal position",
        "height",
        "horizontal velocity",
        "vertical velocity",
        "tilt",
        "angular velocity",
    ),
    # Gymnasium's first leg is the one on the right of the picture.
    *("right leg contact", "left leg contact"),
)


def _surroundings(env: Any) -> dict[str, float]:
    found = {
        f"ground height {side} of the pad": (env.sky_polys[corner][0][1] - env.helipad_y) / _HALF_HEIGHT
        for side, corner in (("left", 3), ("right", 7))
    }
    if env.enable_wind:
        found["wind"] = _gust(env.wind_idx) * env.wind_power
        found["turbulence"] = _gust(env.torque_idx) * env.turbulence_power
    return found


def _gust(phase: int) -> float:
    return math.tanh(math.sin(0.02 * phase) + math.sin(math.pi * 0.01 * phase))


def _lander_speeds(env: Any) -> dict[str, float]:
    right, up = env.lander.linearVelocity
    return {
        "horizontal velocity": right * _HALF_WIDTH / _STEPS_PER_SECOND,
        "vertical velocity": up * _HALF_HEIGHT / _STEPS_PER_SECOND,
        "angular velocity": 20 * env.lander.angularVelocity / _STEPS_PER_SECOND,
    }


def _lander(env: Any) -> Names:
    return Names(
        _LANDER,
        at_start=_surroundings,
        at_end=lambda env: {"hull contact": env.game_over},
        actions=("main engine", "side engines")
        if env.continuous
        else ("do nothing", "steer left", "fire main engine", "steer right"),
    )


def _hit_the_ground(facts: Columns) -> np.ndarray:
    return facts["end.hull_contact"] > 0


def _off_centre(facts: Columns) -> np.ndarray:
    return np.abs(facts["end.horizontal_position"])


def _landed(facts: Columns) -> np.ndarray:
    """Of the three ways to end, this leaves coming to rest."""
    return ended(facts) & ~_hit_the_ground(facts) & (_off_centre(facts) < 1)


def _touched_down(facts: Columns) -> np.ndarray:
    return facts["max.left_leg_contact"] + facts["max.right_leg_contact"] > 0


_LUNAR_LANDER = Vocabulary(
    _lander,
    (
        Kind("crashed", _hit_the_ground),
        Kind("flew out of view", lambda f: _off_centre(f) >= 1),
        Kind("landed beside the pad", lambda f: _landed(f) & (_off_centre(f) > _PAD_EDGE)),
        Kind("took over 10 seconds to land", lambda f: _landed(f) & (f["length"] > 10 * _STEPS_PER_SECOND)),
        Kind(
            "touched down but did not settle with its engines off", lambda f: timed_out(f) & _touched_down(f)
        ),
        # Under a shorter horizon it may simply be on its way down.
        Kind(
            "hovered until time ran out",
            lambda f: timed_out(f) & ~_touched_down(f) & (f["length"] >= 10 * _STEPS_PER_SECOND),
        ),
    ),
    # The rest of its start follows from the push that gives it these velocities.
    (
        "end.horizontal_position",
        "end.height",
        "end.tilt",
        "start.horizontal_velocity",
        "start.vertical_velocity",
    ),
)

_LEGS, _JOINTS = ("first", "second"), ("hip", "knee")
_WALKER_START = 14 / 3
_WALKER = Names(
    (
        *("hull angle", "hull angular velocity", "forward velocity", "vertical velocity"),
        *(
            f"{leg} {name}"
            for leg in _LEGS
            for name in ("hip angle", "hip velocity", "knee angle", "knee velocity", "foot contact")
        ),
        # The other rays look further ahead.
        "hull height",
    ),
    at_end=lambda env: {
        "distance walked": env.hull.position[0] - _WALKER_START,
        "hull contact": env.game_over,
    },
    actions=[f"{leg} {joint} torque" for leg in _LEGS for joint in _JOINTS],
)
_BIPEDAL_WALKER = Vocabulary(
    lambda env: _WALKER,
    (
        Kind("fell forwards", lambda f: _hit_the_ground(f) & (f["end.hull_angle"] < -0.5)),
        Kind("fell backwards", lambda f: _hit_the_ground(f) & (f["end.hull_angle"] > 0.5)),
        Kind("hit the ground or an obstacle with its hull", _hit_the_ground),
        Kind("got nowhere", lambda f: f["end.distance_walked"] < 3),
        Kind(
            "was stuck when time ran out", lambda f: timed_out(f) & (np.abs(f["end.forward_velocity"]) < 0.02)
        ),
        Kind("ran out of time along the way", timed_out),
    ),
    ("end.distance_walked", "end.hull_angle"),
)


def _racing_car(env: Any) -> Names:
    return Names(
        at_start=lambda env: {"track length": len(env.track)},
        at_end=lambda env: {
            "share of the track covered": env.tile_visited_count / len(env.track),
            "speed": env.car.hull.linearVelocity.length,
        },
        actions=("steering", "gas", "brake")
        if env.continuous
        else ("do nothing", "steer right", "steer left", "gas", "brake"),
    )


_CAR_RACING = Vocabulary(
    _racing_car,
    (
        Kind("drove off the map", lambda f: ended(f) & (f["end.lap_finished"] == 0)),
        Kind("was standing still when time ran out", lambda f: timed_out(f) & (f["end.speed"] < 1)),
        Kind("missed a few tiles", lambda f: timed_out(f) & (f["end.share_of_the_track_covered"] > 0.9)),
    ),
    ("end.share_of_the_track_covered", "start.track_length"),
)

VOCABULARIES = {
    r"LunarLander(Continuous)?-v3": _LUNAR_LANDER,
    r"LunarLander(Continuous)?NoVel-v3": masked(_LUNAR_LANDER, (2, 3, 5), _lander_speeds),
    r"BipedalWalker(Hardcore)?-v3": _BIPEDAL_WALKER,
    r"CarRacing-v3": _CAR_RACING,
}
