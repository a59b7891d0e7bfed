"""The arguments of a task that nobody gives, but that a policy's spaces or names point to."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from rollscope.checkpoints.arguments.calls import ANY_TASK, AT_MOST, LEFT_OUT, UNREADABLE
from rollscope.checkpoints.arguments.choosing import kind_of
from rollscope.checkpoints.card import Card
from rollscope.checkpoints.fitting import may_fit
from rollscope.checkpoints.statistics.moments import words_of
from rollscope.envs import catalogue
from rollscope.envs.arguments import argument_text
from rollscope.envs.preprocessing import minigrid_views
from rollscope.envs.spec import EnvSpec
from rollscope.envs.task import Task, Variant
from rollscope.envs.usual_arguments import TIME_LIMIT, usual_arguments
from rollscope.errors import BadInput, Notice

_LARGE_LAKE = 64
_OF_WIND = ("wind_power", "turbulence_power")
_MAY_DENY = re.compile(r"\b(non?|not|wo|w o|without|off|false|f|disabled?|0|1|vs)\b")
_HARDCORE = re.compile("hard_?core", re.IGNORECASE)


class AmbiguousArgument(BadInput):
    """Several values of an environment's argument fit the policy."""

    def __init__(self, env: str, key: str, values: Sequence[str]) -> None:
        choices = " or ".join(_flag(key, value) for value in values)
        super().__init__(
            f"{env} fits this policy with several values of {key}, and its files do not say which it was "
            f"trained on. Choose one ({choices})."
        )
        self.key, self.values = key, tuple(values)


def _flag(key: str, text: str) -> str:
    return f"--env-arg {shlex.quote(f'{key}={text}')}"


def fits(card: Card, variant: Variant) -> bool:
    return may_fit(variant, card.observations, card.actions, card.preprocessing)


def needs_large_lake(card: Card, task: Task, known: Mapping[str, Any]) -> bool:
    """The larger map is no `Variant`, since scores on the variants of a task are ranked together."""
    is_large = card.observations is not None and card.observations.width == _LARGE_LAKE
    return task.id == "FrozenLake-v1" and is_large and "map_name" not in known and not known.get("desc")


def script_limit(card: Card, task: Task, known: Mapping[str, Any]) -> tuple[int | None, list[Notice]]:
    """The time limit that all of the checkpoint's scripts give the task."""
    texts = () if task.own_limit else _offered(card, task, known).get(TIME_LIMIT, ())
    limits = {_steps_of(one, task.horizon) for one in texts}
    if not (others := sorted(one or 0 for one in limits - {task.horizon})):
        return None, []
    if len(limits) == 1 and (steps := others[0]):
        message = f"The scripts give {task.id} {steps:,} steps, which holds unless you give --horizon."
        return steps, [Notice("env-argument-guessed", message)]
    shown = " or ".join(f"{one:,} steps" if one else "a limit that cannot be read" for one in others)
    message = f"Some scripts give {task.id} {shown}. Its own limit holds without --horizon."
    return None, [Notice("env-differs", message)]


def _steps_of(text: str, own: int | None) -> int | None:
    """0 for a limit that is computed. What lifts the limit leaves the task's own, since a run needs one."""
    number = text.removeprefix(AT_MOST)
    if not re.fullmatch(r"[1-9]\d{0,5}", number):
        return 0 if number == UNREADABLE else own
    return min(int(number), own) if own and number != text else int(number)


def script_arguments(
    card: Card, task: Task, known: Mapping[str, Any], is_whole: bool, path: str
) -> dict[str, Any]:
    """Those that the checkpoint's scripts give the task, and that nothing else settles.

    A task that is whole still takes a road's configuration, which also says what the policy sees.
    """
    offered = {
        key: texts
        for key, texts in _offered(card, task, known).items()
        if key not in known and (key == "config" or not is_whole)
        # Whoever names that id has given this argument.
        if key != "hardcore" or not _HARDCORE.search(task.id)
    }
    given: dict[str, Any] = {}
    for key, usual in usual_arguments(task).items() if offered else ():
        is_idle = key in _OF_WIND and not {**known, **given}.get("enable_wind")
        values = [] if is_idle else _values(task, key, offered.get(key, ()), usual)
        if len(values) > 1 and key == "is_slippery" and (named := _slips_by_name(path)) is not None:
            given[key] = named
        elif len(values) > 1:
            raise AmbiguousArgument(task.id, key, values)
        elif values and values != [argument_text(usual)]:
            given[key] = json.loads(offered[key][0])
    return given


def _slips_by_name(path: str) -> bool | None:
    """For a project that has both kinds, and tells their files apart by that word. None if it is unclear."""
    name = " ".join(words_of(PurePosixPath(path).stem))
    said = re.search(r"\b(?:(non?|not|un) ?)?(?:is )?slip(?:pery|py)?\b( false$| true$)?", name)
    if not said or _MAY_DENY.search(name.replace(said[0], " ")):
        return None
    return not said[1] and said[2] != " false"


def overruled(card: Card, env: EnvSpec) -> dict[str, Any]:
    """The usual values of what the scripts give, and a run on a whole task did not take."""
    with suppress(BadInput):
        task = catalogue.match(env.id).task
        offered = {key: texts for key, texts in _offered(card, task, env.args).items() if key not in env.args}
        usual = usual_arguments(task) if offered else {}
        return {
            key: usual[key] for key in usual if set(offered.get(key, ())) - {LEFT_OUT, json.dumps(usual[key])}
        }
    return {}


def _offered(card: Card, task: Task, known: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    is_left_out = any(one.key == "source" and one.value == "none" for one in card.settings)
    if is_left_out or (card.env and card.env.whole):
        return {}
    states = card.observations.width if card.observations else None
    kind = kind_of(task.id, is_large=states == _LARGE_LAKE)
    offered = dict(card.script_args.get(kind, card.script_args.get(ANY_TASK, {})))
    # A map of another size is another policy's. In a script, `desc` wins over `map_name`.
    is_mapped = "map_name" in known and "map_name" not in (card.env.args if card.env else {})
    maps = offered.pop("desc", ())
    fitting = [one for one in maps if one[:1] != "[" or sum(map(one.count, "SFHG")) == states]
    return offered | ({"desc": tuple(fitting)} if fitting and not is_mapped else {})


def _values(task: Task, key: str, texts: Sequence[str], usual: Any) -> list[str]:
    """As they are typed, with the usual one last."""
    if UNREADABLE in texts and isinstance(usual, bool):
        return [argument_text(not usual), argument_text(usual)]
    if UNREADABLE in texts:
        raise BadInput(
            f"The scripts give {task.id} a {key} that Rollscope cannot read. Give that argument as JSON, "
            f"either as training had it or as the usual {key}={argument_text(usual)} "
            f"({_flag(key, argument_text(usual))})."
        )
    # As JSON has it, with lists for tuples.
    usual = json.loads(json.dumps(usual))
    values = [usual if text == LEFT_OUT else json.loads(text) for text in texts]
    unusual = [value for at, value in enumerate(values) if value != usual and value not in values[:at]]
    return [argument_text(value) for value in (*unusual, *[usual] * (usual in values))]


def doubts_by_name(card: Card, path: str, task: Task, known: Mapping[str, Any]) -> list[Notice]:
    """Raises if the checkpoint's own name speaks of the harder walker, or of a lake that is not slippery."""
    hint, notices = card.env, []
    is_open = task.id.startswith("FrozenLake") and "is_slippery" not in known and (not hint or hint.guessed)
    if is_open and _slips_by_name(re.sub(r"(?i)deterministic", "_no_slip", path)) is False:
        raise AmbiguousArgument(task.id, "is_slippery", ("false", "true"))
    if task.id == "BipedalWalker-v3" and "hardcore" not in known and (hint is None or hint.guessed):
        parts = path.split("/")
        if _HARDCORE.search("/".join(parts[-2:])):
            raise AmbiguousArgument(task.id, "hardcore", ("true", "false"))
        if _HARDCORE.search(hint.id if hint else "/".join(parts[-4:])):
            # A project often has policies for both, and goes by the harder.
            message = (
                f"The files' folder or script names the hardcore walker, and {task.id} has no obstacles. If "
                "the policy was trained with them, add --env-arg hardcore=true."
            )
            notices.append(Notice("env-differs", message))
    return notices


def fill_arguments(
    card: Card, path: str, task: Task, known: Mapping[str, Any]
) -> tuple[Mapping[str, Any], list[Notice]]:
    """The arguments that the policy's spaces imply."""
    # The files name the wrappers that MiniGrid's variants stand for.
    if any(step.name.startswith(minigrid_views.PREFIX) for step in card.preprocessing):
        return {}, []
    fitting = [
        variant
        for variant in task.variants
        if fits(card, variant) and all(known.get(key, value) == value for key, value in variant.args.items())
    ]
    if not fitting or fitting[0] is task.variants[0]:
        return {}, []
    if len(fitting) == 1 or card.observations is None:
        return _beyond_default(fitting[0], task), []
    key = next(key for key in fitting[0].args if len({str(one.args.get(key)) for one in fitting}) > 1)
    values = [str(variant.args.get(key)) for variant in fitting]
    # The last mention, as in `normal_transfer_bisim_to_long-n_s0`.
    mentions = [
        (mention.start(), index)
        for index, value in enumerate(values)
        for mention in re.finditer(rf"(?<![a-z0-9]){re.escape(value.lower())}(?![a-z0-9])", path.lower())
    ]
    if not mentions:
        raise AmbiguousArgument(task.id, key, list(dict.fromkeys(values)))
    index = max(mentions)[1]
    message = f"{key}={values[index]} was taken from the checkpoint's name; {' and '.join(values)} both fit."
    return _beyond_default(fitting[index], task), [Notice("env-argument-guessed", message)]


def _beyond_default(variant: Variant, task: Task) -> dict[str, Any]:
    return {key: value for key, value in variant.args.items() if task.variants[0].args.get(key) != value}
