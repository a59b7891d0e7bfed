"""Ends every refusal of a checkpoint's files with a way out that is open to whoever brought them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from rollscope.checkpoints.checkpoint import Checkpoint, find
from rollscope.checkpoints.format import Format
from rollscope.checkpoints.permission import NO_CODE, Code, needs_code
from rollscope.checkpoints.unrecognised import may_hold_policy
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files import pickles
from rollscope.files.bundle import Bundle
from rollscope.formats.own_code import library_of, trusted_formats
from rollscope.formats.own_code.frameworks import installation
from rollscope.workspace.own_code import first_formats

Arrival = Literal["command", "root", "upload", "hub"]
"""How files came: named by the operator, picked under `--root`, uploaded, or fetched from the Hub."""

_ANY_FILE = """\
    def load(path):
        agent = ...  # load it as your own script does
        return lambda observation: agent.act(observation)"""
_STATE_DICT = """\
    import torch
    from train import Network  # your own class

    def load(path):
        network = Network()
        network.load_state_dict(torch.load(path, map_location="cpu"))
        return network"""
_FORMATS_OFFERS = re.compile(rf" ?{re.escape(USE_OWN_CODE)}|(?<=\.) [A-Z][^.]*--trust[^.]*\.")
_HOW: dict[Arrival, str] = {
    "command": "add {}",
    "root": "start Rollscope again with {}",
    "upload": "run `rollscope eval PATH {}`",
    "hub": "run `rollscope eval PATH {}`",
}
_WHERE: dict[Arrival, str] = {
    "upload": "An upload never runs code. To evaluate it here, export the policy to ONNX from the code that "
    "trained it. Otherwise, go on with Rollscope on your own machine.",
    "hub": "Files from the Hub never run code, so download them to your own machine first.",
}


@contextmanager
def offering_code(files: Callable[[], Bundle], arrival: Arrival, code: Code = NO_CODE) -> Iterator[None]:
    """Around finding and reading. Errors that are not about the files, such as a wrong answer, pass."""
    try:
        yield
    except BadInput as error:
        try:
            bundle = files()
        except BadInput:
            raise error from None
        if USE_OWN_CODE not in str(error) and _readable(bundle, first_formats(code)) is not None:
            raise
        raise BadInput(with_offer(str(error), bundle, arrival)) from error


def with_offer(refusal: str, bundle: Bundle, arrival: Arrival) -> str:
    """A damaged file, or one that only goes with a policy, keeps the way out that it has."""
    if USE_OWN_CODE not in refusal and not may_hold_policy(bundle):
        return refusal
    lines, how = [_WHERE[arrival]] if arrival in _WHERE else [], _HOW[arrival]
    trusted = next(
        (one for one in _readable(bundle, trusted_formats()) or () if needs_code(one.format)), None
    )
    if trusted:
        library = library_of(trusted.format, trusted.bundle)
        install = installation(library) if arrival in ("command", "root") else ""
        lines.append(
            f"If you trust the file, {library} can load it, which runs the code in it: "
            f"{f'run `{install}`, and ' if install else ''}{how.format('--trust')}."
        )
    lines.append(
        f"Your own code can load any policy: {how.format('--policy my_policy.py:load')}, "
        "with a function like this in my_policy.py:"
    )
    is_weights = len(bundle) == 1 and pickles.is_torch_file(bundle.files[0]) and not trusted
    # A format knows neither who brought the files, nor whether a framework can load them.
    cause = _FORMATS_OFFERS.sub("", refusal).strip()
    return "\n\n".join([cause, "\n".join(lines), _STATE_DICT if is_weights else _ANY_FILE])


def _readable(bundle: Bundle, first: Sequence[Format]) -> list[Checkpoint] | None:
    """The checkpoints that can be read as they come, or None if the files are refused."""
    try:
        findings = find(bundle, first)
    except BadInput:
        return None
    readable = []
    for checkpoint in findings.checkpoints:
        with suppress(BadInput):
            _ = replace(checkpoint).card
            readable.append(checkpoint)
    return readable if readable or not findings.checkpoints else None
