"""highway-env. Its observations are rescaled and configurable, so most numbers come from the road."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rollscope.envs.facts.measures import never_succeeded, offsets, timed_out
from rollscope.envs.facts.vocabulary import NONE, Kind, Names, Vocabulary

# A reset reports an action that it draws without the seed, and the rewards for that action.
_IGNORED = frozenset(
    {"action", "rewards.action_reward", "rewards.lane_change_reward", "agents_rewards", "agents_terminated"}
)
_MANOEUVRES = {"LANE_LEFT": "change lane left", "LANE_RIGHT": "change lane right", "IDLE": "carry on"}
_PARKING_FEATURES = ["x", "y", "vx", "vy", "cos_h", "sin_h"]


def _actions(env: Any) -> list[str]:
    kind = env.action_type
    if isinstance(choices := getattr(kind, "actions", None), dict):
        return [_MANOEUVRES.get(name, name.lower()) for _, name in sorted(choices.items())]
    if not env.action_space.shape:
        return []
    return ["acceleration"] * kind.longitudinal + ["steering"] * kind.lateral


def _on_the_road(env: Any) -> dict[str, float]:
    car = env.vehicle
    return {"x position": car.position[0], "y position": car.position[1], "lane": car.lane_index[2]}


def _traffic(env: Any) -> dict[str, float]:
    car, sight = env.vehicle, env.PERCEPTION_DISTANCE
    gaps = (math.dist(car.position, other.position) for other in env.road.vehicles if other is not car)
    ahead, _ = env.road.neighbour_vehicles(car)
    return {
        "lane": car.lane_index[2],
        "distance to the nearest car": min([sight, *gaps]),
        "gap to the car ahead": min(sight, car.lane_distance_to(ahead)) if ahead else sight,
    }


def _driving(env: Any) -> Names:
    def at_end(env: Any) -> dict[str, float]:
        car = env.vehicle
        sideways = abs(car.lane.local_coordinates(car.position)[1])
        return {**_on_the_road(env), "distance off the road": max(0, sideways - car.lane.width / 2)}

    return Names(NONE, at_start=_traffic, at_end=at_end, actions=_actions(env), ignored=_IGNORED)


def _parking(env: Any) -> Names:
    def at_start(env: Any) -> dict[str, float]:
        x, y = env.vehicle.goal.position
        return {"goal x position": x, "goal y position": y}

    names, view = Names(at_start=at_start, actions=_actions(env), ignored=_IGNORED), env.observation_type
    if not hasattr(view, "scales") or list(view.features) != _PARKING_FEATURES:
        return names
    at, (wide, high) = offsets(env.observation_space), view.scales[:2]
    car, goal = at["achieved_goal"], at["desired_goal"]

    def heading(seen: np.ndarray, of: int) -> np.ndarray:
        return np.arctan2(seen[:, of + 5] * view.scales[5], seen[:, of + 4] * view.scales[4])

    return replace(
        names,
        derived={
            "x position": lambda seen: wide * seen[:, car],
            "y position": lambda seen: high * seen[:, car + 1],
            "heading": lambda seen: heading(seen, car),
            "distance to goal": lambda seen: np.hypot(
                wide * (seen[:, car] - seen[:, goal]), high * (seen[:, car + 1] - seen[:, goal + 1])
            ),
            "angle to goal": lambda seen: np.arccos(np.cos(heading(seen, car) - heading(seen, goal))),
        },
    )


_CRASHED = Kind("crashed", lambda f: f["end.crashed"] > 0)
_MISHAPS = (_CRASHED, Kind("left the road", lambda f: f["end.distance_off_the_road"] > 0))
_LEADING = ("end.speed", "end.crashed")
_STOOD = Kind("was standing still when time ran out", lambda f: timed_out(f) & (np.abs(f["end.speed"]) < 0.5))

VOCABULARIES = {
    r"parking(-ActionRepeat|-parked)?-v\d": Vocabulary(
        _parking,
        (
            _CRASHED,
            Kind("never came near the space", lambda f: f["min.distance_to_goal"] > 4),
            Kind(
                "came near the space but never lined up in it",
                lambda f: never_succeeded(f) & (f["min.distance_to_goal"] <= 4),
            ),
        ),
        ("end.distance_to_goal", "end.angle_to_goal"),
    ),
    r"exit-v\d": Vocabulary(
        _driving,
        (*_MISHAPS, Kind("never got into the exit lane", never_succeeded)),
        _LEADING,
        ending_is_failure=True,
    ),
    r"(highway(-fast)?|roundabout(-generic)?|racetrack(-large|-oval)?|two-way|u-turn)-v\d": Vocabulary(
        _driving, _MISHAPS, _LEADING, ending_is_failure=True
    ),
    # These also end on arrival.
    r"(merge(-generic)?|intersection)-v\d": Vocabulary(_driving, (*_MISHAPS, _STOOD), _LEADING),
    r"(intersection-multi-agent|lane-keeping|random-road)-v\d": Vocabulary(
        lambda env: Names(ignored=_IGNORED)
    ),
}
