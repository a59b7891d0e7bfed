"""What each input of a graph is fed with: guessed from names and shapes, or set by the user."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput, Notice
from rollscope.files.onnx_models import Port
from rollscope.policies.onnx_inputs import PortRole, plain_name

_BY_NAME = {
    "previous_action": r"(prev|previous|last)_?(actions?|act|a)",
    "previous_reward": r"(prev|previous|last)_?(rewards?|rew|r)",
    "episode_start": r"episode_starts?|is_first|is_init|resets?|dones?",
    "ones": r"seq(uence)?_len(s|gths?)?",
}
_PLAIN = ("observation", *_BY_NAME, "zeros")
_OBSERVATION = re.compile(r"(^|_)(obs|observations?)(_|\d|$)")
_MEMORY = re.compile(
    r"(^|_)([hc][xs0n]?|hxs|hidden|cell|lstm|gru|rnn|memory|memories|recurrent|carry|states?)(_|\d|$)"
)
# Masks and switches mean different things in each framework.
_UNCLEAR = re.compile(r"mask|determin|explor|train|eps|noise|temperature|time_?step")
_DIRECTION = {"in", "ins", "input", "out", "outs", "output", "next", "new", "prev", "initial", "final"}


def ask_roles(
    inputs: Sequence[Port], outputs: Sequence[Port], questions: Questions
) -> tuple[list[PortRole] | None, list[Notice]]:
    """None while the role of an input is open."""
    if len(inputs) == 1:
        return [PortRole(inputs[0], "observation")], []
    guesses, by_order = _guess(inputs, outputs)
    answers = {}
    for port in inputs:
        choices = [*_PLAIN, *(f"state:{one.name}" for one in outputs if _same_shape(port, one))]
        key = f"input.{port.name}"
        help = f"What the input {port} takes (observation:KEY for one entry of a dictionary)."
        answer = questions.ask(
            key, help, choices, default=guesses.get(port), origin="its name and shape", free=True
        )
        if answer is not None and answer not in choices and not answer.startswith("observation:"):
            raise BadInput(
                f"{key} cannot be {answer!r}. Choose observation:KEY or one of: {', '.join(choices)}."
            )
        answers[port] = answer
    if None in answers.values():
        return None, []
    roles = [PortRole(port, *str(answer).split(":", 1)) for port, answer in answers.items()]
    if not any(role.kind == "observation" for role in roles):
        raise BadInput(
            f"No input takes the observation. Set one, such as input.{inputs[0].name}=observation."
        )
    unsure = [
        one for one in roles if one.port in by_order and not questions.answered(f"input.{one.port.name}")
    ]
    pairs = ", ".join(f"{role.source} feeds {role.port.name}" for role in unsure)
    message = f"The recurrent state was paired with the only output of its shape: {pairs}."
    return roles, [Notice("onnx-state-guessed", message)] if unsure else []


def _guess(inputs: Sequence[Port], outputs: Sequence[Port]) -> tuple[dict[Port, str], list[Port]]:
    """The roles that can be told, and the states whose names do not say which output feeds them."""
    guesses = {
        port: role
        for port in inputs
        for role, pattern in _BY_NAME.items()
        if re.fullmatch(pattern, plain_name(port.name))
    }
    rest = [port for port in inputs if port not in guesses]
    # `state` is as common a name for the observation as for the memory, so the position decides.
    named = [port for port in rest if _OBSERVATION.search(plain_name(port.name))]
    guesses |= dict.fromkeys(named or rest[:1], "observation")
    spare, by_order, unclear = list(outputs), [], []
    for by_name in (True, False):
        for port in (port for port in rest if port not in guesses):
            fitting = [one for one in spare if _same_shape(port, one)]
            if by_name:
                fitting = [one for one in fitting if _stem(one.name) == _stem(port.name)]
            elif not _MEMORY.search(plain_name(port.name)) and len(port.shape) != 3:
                continue
            # Of two states with one shape, such as an LSTM's, the order alone does not say which is which.
            if len(fitting) > 1 and not by_name:
                unclear.append(port)
            elif fitting:
                guesses[port] = f"state:{fitting[0].name}"
                spare.remove(fitting[0])
                by_order += [] if by_name else [port]
    for port in rest:
        name = plain_name(port.name)
        if (
            port not in (*guesses, *unclear)
            and port.shape
            and not _UNCLEAR.search(name)
            and not _MEMORY.search(name)
        ):
            guesses[port] = "observation"
    return guesses, by_order


def _stem(name: str) -> list[str]:
    """The same for `h_in` and `h_out`, `h0` and `hn`, `state_in_1` and `state_out_1`."""
    words = re.sub(r"(?<![a-z])([hc])_?[0nx1](?![a-z0-9])", r"\1", plain_name(name)).split("_")
    return [word for word in words if word not in _DIRECTION]


def _same_shape(a: Port, b: Port) -> bool:
    return (a.dtype, len(a.shape)) == (b.dtype, len(b.shape)) and all(
        x == y or isinstance(x, str) or isinstance(y, str) for x, y in zip(a.shape, b.shape, strict=True)
    )
