"""Which environments step together."""

from __future__ import annotations

from functools import cache, partial
from importlib import metadata

from rollscope.envs import catalogue
from rollscope.envs.facts import naming
from rollscope.envs.families import user_envs
from rollscope.envs.spec import EnvSpec
from rollscope.envs.vectorised.cartpole import CartPoles
from rollscope.envs.vectorised.mujoco_tasks import GAITS, Doors, Runners
from rollscope.envs.vectorised.protocol import Vectorise

VECTORISERS: dict[str, Vectorise] = {
    "CartPole-v0": CartPoles,
    "CartPole-v1": CartPoles,
    "AdroitHandDoor-v1": Doors,
    **{env_id: partial(Runners, gait) for env_id, gait in GAITS.items()},
}
# Any release may change a reward. Add one here once tests/envs/test_vectorised.py passes with it.
_CHECKED = {"gymnasium": ("1.4.0",), "gymnasium-robotics": ("1.4.2",)}
# With fewer, NumPy's cost per call outweighs what is saved.
_FEWEST = 4


@cache
def is_checked(simulator: str) -> bool:
    return simulator not in _CHECKED or metadata.version(simulator) in _CHECKED[simulator]


def vectoriser_for(spec: EnvSpec, count: int) -> Vectorise | None:
    """Only for a catalogued task just as Gymnasium defines it: no arguments, wrappers or own facts."""
    found = catalogue.match(spec.id)
    is_own = found.task.family == user_envs.NAME or found.task.id in naming.REGISTERED
    stock = not (spec.args or found.args or spec.preprocessing or is_own)
    if stock and count >= _FEWEST and all(map(is_checked, found.task.simulators)):
        return VECTORISERS.get(found.task.id)
    return None
