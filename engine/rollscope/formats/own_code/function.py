"""`--policy FILE.py:NAME`: the operator's function gets the checkpoint's path, and returns what acts."""

from __future__ import annotations

import sys
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

from rollscope.checkpoints.card import Card
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.permission import Function
from rollscope.checkpoints.questions import Questions
from rollscope.envs.global_random import seeded_globals
from rollscope.envs.spec import Step
from rollscope.errors import BadInput, did_you_mean
from rollscope.files.bundle import Bundle
from rollscope.formats.live import lacks_its_normaliser
from rollscope.formats.own_code import sources
from rollscope.formats.own_code.paths import copy_of, is_in_place, name_of
from rollscope.policies.authorship import described
from rollscope.policies.live import LivePolicy, is_agent, takes_mask
from rollscope.policies.protocol import Policy, Setup

_FOLDERS_SEARCHED = 3
_MASK_HELP = "Whether the policy is also given the environment's mask of allowed actions."


class ByFunction(Format):
    title, upload, extras = "Your own code", "", "own"

    def __init__(self, function: Function) -> None:
        self.name, self._function = function.format, function

    def find(self, bundle: Bundle) -> list[Found]:
        return [Found(PurePosixPath(name_of(bundle)), bundle.files)]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        parts = PurePosixPath(bundle.origin, name_of(bundle)).parts[-_FOLDERS_SEARCHED:]
        is_masked = questions.choose("action_mask", _MASK_HELP, ("on", "off"), "off") == "on"
        card = Card(
            self.title,
            str(self._function),
            None,
            None,
            0,
            guess_env([PurePosixPath(*parts)], None, None),
            normalisation="left to your function",
            preprocessing=(Step("action_mask"),) * is_masked,
            workload="python",
        )
        is_asked = questions.answered("action_mask")

        def build(setup: Setup) -> Policy:
            agent = _agent(self._function, bundle)
            if takes_mask(agent) and not is_asked:
                raise BadInput(
                    f"{self._function} returned a policy that takes action_masks. Set action_mask to on, to "
                    "give it the environment's, or to off if training had none (--set action_mask=…)."
                )
            return LivePolicy(agent, setup)

        return Reading(card, build)


def require_sound(function: Function) -> None:
    """What can be told without running the file."""
    try:
        compile(function.file.read_bytes(), function.file, "exec", dont_inherit=True)
    except OSError as error:
        raise BadInput(f"{function.file} cannot be read: {error.strerror}. Check --policy.") from None
    except (SyntaxError, ValueError) as error:
        raise BadInput(f"{function.file.name} is not valid Python. {described(error)}") from None


def _agent(function: Function, bundle: Bundle) -> Any:
    require_sound(function)
    home = Path(bundle.origin)
    # The original where possible, since a function may look for other files from there.
    if is_in_place(bundle):
        try:
            agent = _load(function, home / name_of(bundle), home)
        except BadInput:
            if is_in_place(bundle):
                raise
        else:
            # Training may have overwritten it meanwhile.
            if is_in_place(bundle):
                return agent
    with copy_of(bundle) as path:
        return _load(function, path, home)


def _load(function: Function, path: Path, home: Path) -> Any:
    with sources.loading(home, path, function.file):
        load = _imported(function)
        try:
            # Or a network whose weights are partly left random would differ from worker to worker.
            with seeded_globals(0):
                agent = load(path)
        except (Exception, SystemExit) as error:
            raise BadInput(f"{function} failed on {path.name}. {described(error)}{_hint(error)}") from error
    return _checked(agent, str(function))


def _imported(function: Function) -> Any:
    try:
        module = sources.import_file(function.file)
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"{function.file.name} failed as it was imported. {described(error)}{_hint(error)}"
        ) from error
    try:
        load = reduce(getattr, function.name.split("."), module)
    except AttributeError:
        own = [
            name for name, one in vars(module).items() if getattr(one, "__module__", "") == module.__name__
        ]
        offer = did_you_mean(function.name, own) or f" It defines: {', '.join(own[:12]) or 'nothing'}."
        raise BadInput(f"{function.file.name} has no {function.name}.{offer}") from None
    if not callable(load):
        raise BadInput(
            f"{function} is a {type(load).__name__}. Name a function that takes the checkpoint's path."
        )
    return load


def _hint(error: BaseException) -> str:
    if missing := sources.missing_from_script(error):
        return f" Import {missing} from the training script at the top of the file."
    if isinstance(error, SystemExit):
        return ' Put what a script does when it is run under `if __name__ == "__main__":`.'
    if isinstance(error, TypeError) and "positional argument" in str(error):
        traceback = error.__traceback__
        return "" if traceback and traceback.tb_next else " It is called with one argument, the path."
    if isinstance(error, TypeError | AttributeError) and "Path" in str(error):
        return " The path is a pathlib.Path, and str(path) makes it text."
    return ""


def _checked(agent: Any, name: str) -> Any:
    """What a loading function returned, ready to act."""
    if not is_agent(agent):
        what = "None" if agent is None else f"a {type(agent).__name__}"
        weights = "Load the weights into your network first. " * isinstance(agent, dict)
        raise BadInput(
            f"{name} returned {what}, which cannot act. {weights}Return a function from an observation to an "
            "action, or an object with `predict` or `act`, as in: return lambda observation: "
            "agent.select_action(observation)"
        )
    if lacks_its_normaliser(agent):
        raise BadInput(
            f"{name} returned a model that was trained behind VecNormalize, and has none now. Load it with "
            "env=VecNormalize.load(statistics, vec_env), or use --trust in place of --policy, which applies "
            "the statistics beside the model."
        )
    if torch := sys.modules.get("torch"):
        # A network that was just built is in training mode, in which dropout and batch statistics act.
        owner = getattr(agent, "__self__", agent)
        cells = [cell.cell_contents for cell in getattr(agent, "__closure__", None) or () if _is_set(cell)]
        for holder in (owner, *cells):
            for part in (holder, *getattr(holder, "__dict__", {}).values()):
                if isinstance(part, torch.nn.Module):
                    part.eval()
    return agent


def _is_set(cell: Any) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True
