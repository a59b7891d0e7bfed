"""`--trust` for TorchScript and `torch.save(model)`: torch loads the module, and its `forward` acts."""

from __future__ import annotations

import copy
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollscope.checkpoints.card import Card, Doubt
from rollscope.checkpoints.env_names import guess_env
from rollscope.checkpoints.format import Format, Found, Inputs, Reading
from rollscope.checkpoints.permission import TRUSTED
from rollscope.checkpoints.questions import Questions
from rollscope.errors import USE_OWN_CODE, BadInput
from rollscope.files import pickles
from rollscope.files.bundle import Bundle, File
from rollscope.files.records import Record
from rollscope.formats.own_code.frameworks import LOADED_BY, framework, trusting
from rollscope.formats.own_code.sb3 import is_stock
from rollscope.policies.authorship import described
from rollscope.policies.live import LivePolicy, as_tensors, takes_mask
from rollscope.policies.live_actions import as_numbers
from rollscope.policies.protocol import Policy, Setup

_OUTPUTS = ("auto", "action", "unit", "tanh")
_HELP = (
    "What the network gives for continuous actions: the action itself, a unit action from -1 to 1 that is "
    "stretched to the environment's bounds, or a number that still needs a tanh before that."
)
_ROLES = re.compile(r"(actor|policy|pi|q|dqn|agent)(_?(net|network|model))?|model|net|network", re.I)
_PROBES = 32


def holds_module(file: File) -> bool:
    """Told from the file as data."""
    if pickles.is_script(file):
        return True
    try:
        is_pickled = pickles.is_torch_file(file) or pickles.is_pickle(file)
        if not is_pickled or not pickles.mentions(file, "_forward_hooks", "torch.nn.modules."):
            return False
        value = pickles.read_pickle(file)
    except BadInput:
        return False
    return _acting(value, lambda one: isinstance(one, Record) and "_modules" in one.attributes) is not None


def _acting(value: Any, is_module: Any) -> Any:
    """The module itself, or the one in a dictionary of them that is known to act."""
    if not isinstance(value, dict):
        return value if is_module(value) else None
    modules = {key: one for key, one in value.items() if is_module(one)}
    keys = [key for key in modules if _ROLES.fullmatch(str(key))]
    # Of `actor` and `model`, the first is the more telling. Of `actor` and `policy`, neither is.
    keys = [key for key in keys if re.search("actor|policy|pi", key, re.I)] or keys
    return modules[keys[0]] if len(keys) == 1 else None


class TrustedTorch(Format):
    name, title, upload = f"{TRUSTED}torch", "PyTorch", ""

    def find(self, bundle: Bundle) -> list[Found]:
        return [
            Found(file.name, (file,)) for file in bundle if holds_module(file) and not is_stock(bundle, file)
        ]

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        file = bundle.files[0]
        output = questions.choose("output", _HELP, _OUTPUTS, "auto")
        doubt = Doubt(
            "The training script may have done more than call the network's forward pass.", USE_OWN_CODE
        )
        card = Card(
            self.title,
            "TorchScript" if pickles.is_script(file) else "pickled module",
            None,
            None,
            0,
            guess_env([bundle.full_path(file)], None, None),
            details=((LOADED_BY, "torch, which runs the file's code"),),
            workload="python",
            doubts=(doubt,),
        )
        home = Path(bundle.full_path(file).parent)
        return Reading(card, partial(_build, file, home, output), Inputs(file))


def _build(file: File, home: Path, output: str, setup: Setup) -> Policy:
    torch, name = framework("torch"), file.name.name
    with trusting(name, home), file.location.open("rb") as stream:
        if pickles.is_script(file):
            module = torch.jit.load(stream, map_location=setup.device)
        elif pickles.is_torch_file(file):
            module = torch.load(stream, map_location=setup.device, weights_only=False)
        else:
            module = framework("pickle").load(stream)
        module = _acting(module, lambda one: isinstance(one, torch.nn.Module)).to(setup.device).eval()
    # As a Stable-Baselines3 policy has it. Its `forward` samples.
    if all(hasattr(module, one) for one in ("predict", "obs_to_tensor", "action_space")):
        if takes_mask(module):
            raise BadInput(f"{name} takes masks of actions. {USE_OWN_CODE} Then set action_mask=on.")
        return LivePolicy(module, setup)
    return LivePolicy(_Forward(torch, module, name, output, setup), setup)


class _Forward:
    """Calls a module on a batch of one, and makes an action of its output where that is beyond doubt."""

    def __init__(self, torch: Any, module: Any, name: str, output: str, setup: Setup) -> None:
        self._torch, self._module, self._name = torch, module, name
        self._space, self._stochastic = setup.action_space, setup.stochastic
        self._like = next(module.parameters(), None)
        self._batched, self._is_random = True, False
        # A module may keep a memory or running statistics in its buffers, which the probes must not move.
        buffers = {key: one.clone() for key, one in module.named_buffers()}
        self._output = self._settle(output, self._probe(setup.observation_space))
        for key, one in module.named_buffers():
            one.data = buffers[key]

    def reset(self) -> None:
        # Exported recurrent policies keep their memory in buffers.
        if callable(reset := getattr(self._module, "reset", None)):
            reset()

    def __call__(self, observation: Any) -> np.ndarray:
        numbers, space = self._numbers(self._call(observation)), self._space
        if isinstance(space, spaces.Discrete) and numbers.size > 1:
            return np.asarray(np.nan if np.isnan(numbers).any() else space.start + numbers.argmax())
        if not isinstance(space, spaces.Box):
            return numbers
        numbers = numbers.reshape(space.shape)
        if self._output != "action":
            unit = np.tanh(numbers) if self._output == "tanh" else numbers
            numbers = space.low + (unit + 1) / 2 * (space.high - space.low)
        return numbers.clip(space.low, space.high)

    def _call(self, observation: Any) -> Any:
        given = as_tensors(observation, self._like)
        if self._batched:
            given = {key: one[None] for key, one in given.items()} if isinstance(given, dict) else given[None]
        with self._torch.no_grad():
            return self._module(given)

    def _parts(self, output: Any) -> list[Any]:
        """Those that are as wide as an action, or as the scores of discrete ones."""
        parts = list(output) if isinstance(output, tuple | list) else [output]
        drawn = [one for one in parts if hasattr(one, "log_prob")]
        if drawn:
            return [one.sample() if self._stochastic else one.mode for one in drawn]
        arrays = [one for one in map(as_numbers, parts) if one is not None]
        if isinstance(self._space, spaces.Discrete):
            whole = [one for one in arrays if one.size == 1 and one.dtype.kind != "f"]
            return [one for one in arrays if one.size == self._space.n] or whole
        return [one for one in arrays if one.size == np.prod(self._space.shape or ())]

    def _numbers(self, output: Any) -> np.ndarray:
        return np.asarray(as_numbers(self._parts(output)[0]))

    def _probe(self, space: Space[Any]) -> list[Any]:
        """The outputs for observations from ordinary to huge, which show the range of the last layer."""
        space = copy.deepcopy(space)
        space.seed(0)
        samples = [space.sample() for _ in range(_PROBES)]
        if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind == "f":
            samples = [one.clip(-3, 3) * np.float32(4 ** (index % 8)) for index, one in enumerate(samples)]
        errors = []
        for batched in (True, False):
            self._batched = batched
            try:
                with self._torch.random.fork_rng(devices=[]):
                    before = self._torch.random.get_rng_state()
                    outputs = [self._call(one) for one in samples]
                    self._is_random = not before.equal(self._torch.random.get_rng_state())
                return outputs
            except Exception as error:
                errors.append(error)
        raise BadInput(
            f"The forward pass of {self._name} failed on an observation of this environment. "
            f"{described(errors[0])} Check the environment. If it is the right one: {USE_OWN_CODE}"
        )

    def _settle(self, output: str, probed: list[Any]) -> str:
        space, first = self._space, probed[0]
        parts = self._parts(first)
        is_drawn = any(hasattr(one, "log_prob") for one in (first if isinstance(first, tuple) else [first]))
        if not parts or (len(parts) > 1 and not isinstance(space, spaces.Box)):
            raise self._refusal(f"does not give one action, or one score per action, for {space}")
        if self._is_random and not self._stochastic:
            raise self._refusal(
                "draws its actions at random", "Add --stochastic. For its likeliest actions: "
            )
        if self._stochastic and not (self._is_random or is_drawn):
            raise self._refusal("does not say how its actions are sampled", "Leave out --stochastic, or: ")
        if not isinstance(space, spaces.Box) or output == "action":
            return "action"
        if output != "auto":
            if not space.is_bounded():
                raise BadInput(f"The actions, {space}, have no bounds to stretch to. Set output=action.")
            return output
        reach = max(float(np.nan_to_num(np.abs(self._numbers(one)), nan=0).max()) for one in probed)
        widest = float(np.maximum(-space.low, space.high).max())
        is_unit = bool((space.low == -1).all() and (space.high == 1).all())
        # A tanh that the script scaled afterwards stops at 1, whatever the environment's bounds are.
        may_be_unit = reach <= 1 and not is_unit and not 0.9 * widest <= reach <= widest * 1.001
        # A mean beside its deviation is clipped by PPO, and squashed by SAC.
        may_be_squashed = len(parts) > 1 or is_drawn
        if space.is_bounded() and (may_be_unit or may_be_squashed):
            raise BadInput(
                f"{self._name} does not show how its output becomes an action in {space}. {_HELP} Set output "
                "to action, unit or tanh (--set output=…). Of several outputs, the first that fits is used."
            )
        return "action"

    def _refusal(self, what: str, first: str = "") -> BadInput:
        return BadInput(f"The forward pass of {self._name} {what}. {first}{USE_OWN_CODE}")
