"""A `Lambda` layer is bytecode, which is never read. Where one lies suggests what it does."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from rollscope.checkpoints.questions import Questions
from rollscope.errors import BadInput
from rollscope.formats.keras.layers import Config
from rollscope.policies.traced_layers import reduce
from rollscope.policies.tracing import Tensor, Untranslatable

_CODE = "The model has a Lambda layer, whose code is never run."


class Lambdas:
    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self.head: str | None = None
        """The one that stands in for a last Lambda."""

    def apply(self, config: Config, inputs: Sequence[Tensor], followers: Collection[str]) -> Tensor:
        """`followers` are the classes of the layers that take its result."""
        x, *others = sorted(inputs, key=lambda one: -one.size)
        content, ends_in_values = x.content, set(followers) <= {"Activation", "Softmax"}
        if len(others) == 1 and others[0].size == 1 < x.size and ends_in_values:
            return others[0] + self._advantage(x)
        if not others and content.ending == "linear" and len(x.shape) == 2 and not content.is_raw:
            if set(followers) == {"Add"}:
                return self._advantage(x) if x.size > 1 else x
            if followers and set(followers) <= {"Subtract", "TFOpLambda"} and x.size > 1:
                return self._baseline(x)
            if config.get("output_shape") == [x.size - 1] and ends_in_values:  # keras-rl's
                return x.view(lambda places: places[:, :1]) + self._advantage(
                    x.view(lambda places: places[:, 1:])
                )
        if not others and content.is_raw and len(x.shape) == 4:
            help = f"{_CODE} It seems to scale pixels from bytes to this range."
            return x / 255 if self._ask("lambda_pixels", help, "0-1", "centred") == "0-1" else x / 127.5 - 1
        if not others and content.ending in ("tanh", "sigmoid") and not followers:
            return self._scaled(x)
        raise Untranslatable(f"the code of the Lambda layer {config.get('name')!s:.40}")

    def _ask(self, key: str, help: str, usual: str, other: str, free: bool = False) -> str:
        answer = self._questions.ask(key, help, (usual, other), likely=[usual], unlikely=[other], free=free)
        return answer or usual

    def _advantage(self, x: Tensor) -> Tensor:
        return x - self._baseline(x)

    def _baseline(self, x: Tensor) -> Tensor:
        help = f"{_CODE} It seems to be a dueling head, which takes the mean or the max from the advantages."
        return reduce(x, self._ask("lambda_dueling", help, "mean", "max"), -1, keep=True)

    def _scaled(self, x: Tensor) -> Tensor:
        help = f"{_CODE} It seems to scale the actions: to their bounds, or by a number that you give."
        answer = self._ask("lambda_scale", help, "bounds", "1", free=True)
        if answer == "bounds":
            self.head = "rescale"
            return x
        try:
            factor = float(answer)
        except ValueError:
            factor = math.nan
        if not math.isfinite(factor):
            raise BadInput(f"lambda_scale cannot be {answer!r}. Give bounds, or a number.")
        return x * factor
