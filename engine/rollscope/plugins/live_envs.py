"""Registers the environment, or the function that makes one, that was passed to `evaluate`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rollscope.envs.families import user_envs
from rollscope.envs.fingerprint import behaviour, description, safe_to_probe
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.old_gym import modernise
from rollscope.errors import BadInput


def register(env: Any, arguments: Mapping[str, Any]) -> str:
    """Returns its id."""
    is_instance = hasattr(env, "step") and not isinstance(env, type)
    if not is_instance and not callable(env):
        raise BadInput(
            f"A {type(env).__name__} is not an environment. Give an id, or a function that makes one."
        )
    if hasattr(env, "num_envs"):
        raise BadInput(
            "Give a single environment, or a function that makes one: Rollscope batches them itself."
        )
    label, horizon, fingerprint = _identify(env) if is_instance else _identify_made_by(env, arguments)
    # Not the bare id: the object may be wrapped, and so differ from what that id builds.
    env_id = label + user_envs.LIVE_SUFFIX
    user_envs.register_live_env(env_id, env, is_instance, horizon, fingerprint)
    return env_id


def _identify(env: Any) -> tuple[str, int | None, str]:
    spec = getattr(env, "spec", None)
    label = getattr(spec, "id", None) or type(getattr(env, "unwrapped", env)).__name__
    traits = description(env)
    # An environment that raises is reported by its run.
    with suppress(Exception):
        probes = []
        for _ in range(2):
            with seeded_globals(0):
                probes.append(behaviour(modernise(safe_to_probe(env), render=False)))
        # What does not follow from the seed, such as a counter, would tell an environment from itself.
        traits += sorted(probes[0] & probes[1])
    fingerprint = hashlib.sha256(repr(traits).encode()).hexdigest()[:12]
    return label, getattr(spec, "max_episode_steps", None), fingerprint


def _identify_made_by(make: Any, arguments: Mapping[str, Any]) -> tuple[str, int | None, str]:
    """By what it makes, since a function's own name may be `lambda` for any task."""
    try:
        with seeded_globals(0):
            sample = make(**arguments)
    except Exception:
        # Planning builds it again, and reports the failure.
        return getattr(make, "__name__", type(make).__name__).strip("<>"), None, ""
    identity = _identify(sample)
    with suppress(Exception):
        sample.close()
    return identity
