"""The Franka arm's kitchen."""

from __future__ import annotations

from typing import Any

from rollscope.envs.facts.measures import by_part, distance, never_succeeded, offsets
from rollscope.envs.facts.vocabulary import Kind, Names, Vocabulary

_ARM = (*(f"arm joint {number}" for number in range(1, 8)), "first finger", "second finger")


def _kitchen(env: Any) -> Names:
    space = env.observation_space
    at, chores = offsets(space), space["desired_goal"]
    return Names(
        by_part(
            space, {"observation": [f"{part} {'position' if 'finger' in part else 'angle'}" for part in _ARM]}
        ),
        {
            f"{chore} distance to goal": distance(
                at["achieved_goal"] + within, at["desired_goal"] + within, chores[chore].shape[0]
            )
            for chore, within in offsets(chores).items()
        },
        at_end=lambda env: {"number of chores done": len(env.episode_task_completions)},
        actions=[f"{part} velocity" for part in _ARM],
    )


VOCABULARIES = {
    r"FrankaKitchen-v1": Vocabulary(
        _kitchen,
        (
            Kind("finished no chore", lambda f: f["end.number_of_chores_done"] == 0),
            Kind(
                "finished only some of the chores",
                lambda f: never_succeeded(f) & (f["end.number_of_chores_done"] > 0),
            ),
        ),
        ("end.number_of_chores_done",),
    )
}
