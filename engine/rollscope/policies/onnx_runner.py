"""Runs an ONNX graph for a batch of episodes, whatever batch size it was exported with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rollscope.errors import BadInput
from rollscope.files import limits
from rollscope.files.onnx_models import Port, cut_to, inputs_of
from rollscope.policies.onnx_noise import expose_noise
from rollscope.policies.protocol import Streams

if TYPE_CHECKING:
    from onnx import ModelProto

Arrays: TypeAlias = dict[str, np.ndarray]
# The recurrent inputs of each call that a step needs, in the graph's own layout. Empty at the start.
Carried: TypeAlias = list[Arrays]

_TRIAL_ROWS = 3


def batch_axis(port: Port) -> int | None:
    """The free axis that counts episodes. Any other free axis is taken to be time, of length one."""
    free = [axis for axis, size in enumerate(port.shape) if isinstance(size, str)]
    return next(
        (axis for axis in free if "batch" in str(port.shape[axis]).lower()), free[0] if free else None
    )


def _shape_for(port: Port, rows: int) -> tuple[int, ...]:
    batch = batch_axis(port)
    return tuple(
        size if isinstance(size, int) else rows if axis == batch else 1
        for axis, size in enumerate(port.shape)
    )


class OnnxRunner:
    """Takes and gives arrays with one row per episode.

    `rows` is the batch size that the graph insists on, or None where it claims to take any. `carried` maps
    each recurrent input to the output that feeds it; `fixed` gives inputs that never change.
    """

    def __init__(
        self,
        model: ModelProto,
        name: object,
        device: str,
        outputs: Sequence[str],
        *,
        rows: int | None = None,
        carried: Mapping[str, str] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self._name, self._count = name, len(outputs)
        self._carried, self._fixed = dict(carried or {}), dict(fixed or {})
        self._outputs = [*outputs, *self._carried.values()]
        model = cut_to(model, self._outputs)
        self._ports = {port.name: port for port in inputs_of(model)}
        for port in self._ports.values():
            if math.prod(_shape_for(port, _TRIAL_ROWS)) * port.dtype.itemsize > limits.TENSOR_BYTES // 16:
                raise BadInput(f"{name} has the input {port}, which is too large. Export a smaller batch.")
        self._fed = [key for key in self._ports if key not in self._carried and key not in self._fixed]
        self._noises = expose_noise(model, name)
        self._session = open_session(model, name, device)
        self._layouts: dict[int, tuple[dict[str, tuple[int, ...]], Arrays]] = {}
        self._rows = rows or 1
        try:
            self._noise_shapes = self._shapes_of_noise(self._rows)
            trial, _ = self._call(self._trial_inputs(self._rows), self._rows, None)
        except Exception as error:
            raise BadInput(f"{name} fails on a trial input: {error!s:.300}. Check its export.") from error
        self.widths = [output.shape[1] for output in trial]
        self._noise_sizes = self._draws_per_episode()
        self._any_batch = rows is None and self._takes_any_batch()

    @property
    def is_random(self) -> bool:
        return bool(self._noises)

    def run(
        self, inputs: Mapping[str, np.ndarray], count: int, streams: Streams | None, carried: Carried
    ) -> tuple[list[np.ndarray], Carried]:
        """Each output as [count, numbers]. Without streams, random nodes give their central value."""
        drawn: Arrays = {}
        if streams is not None and self._noises:
            if self._noise_sizes is None:
                raise BadInput(f"{self._name} shares its noise across a batch. Export it with a batch of 1.")
            drawn = {one.input: one.draw(streams, self._noise_sizes[one.input]) for one in self._noises}
        if self._any_batch or count == self._rows:
            results, state = self._call({**inputs, **drawn}, count, carried[0] if carried else None)
            return results, [state]
        return self._in_turns({**inputs, **drawn}, count, carried)

    def _in_turns(self, inputs: Arrays, count: int, carried: Carried) -> tuple[list[np.ndarray], Carried]:
        rows = self._rows
        if count % rows:
            padded = np.minimum(np.arange(count + -count % rows), count - 1)
            inputs = {key: values[padded] for key, values in inputs.items()}
        calls = [
            self._call(
                {key: values[start : start + rows] for key, values in inputs.items()},
                rows,
                carried[turn] if carried else None,
            )
            for turn, start in enumerate(range(0, count, rows))
        ]
        parts = zip(*(results for results, _ in calls), strict=True)
        return [np.concatenate(part)[:count] for part in parts], [state for _, state in calls]

    def _call(self, inputs: Arrays, rows: int, state: Arrays | None) -> tuple[list[np.ndarray], Arrays]:
        results = self._session.run(self._outputs, self._feed(inputs, rows, state))
        after = zip(self._carried, results[self._count :], strict=True)
        return (
            [result.reshape(rows, -1) for result in results[: self._count]],
            {key: value for key, value in after if key in self._ports},
        )

    def _feed(self, inputs: Arrays, rows: int, state: Arrays | None) -> Arrays:
        shapes, defaults = self._layout(rows)
        feed = {**defaults}
        for key in self._fed:
            feed[key] = np.ascontiguousarray(inputs[key], self._ports[key].dtype).reshape(shapes[key])
        for key, value in (state or {}).items():
            feed[key] = value.reshape(shapes[key])
        for noise in self._noises:
            if noise.input in inputs:
                feed[noise.input] = inputs[noise.input].reshape(self._noise_shape(noise.input, rows))
        return feed

    def _layout(self, rows: int) -> tuple[dict[str, tuple[int, ...]], Arrays]:
        """The inputs' shapes for a batch, and the values of those that the caller does not give."""
        if rows not in self._layouts:
            shapes = {key: _shape_for(port, rows) for key, port in self._ports.items()}
            defaults = {
                key: np.full(shapes[key], self._fixed.get(key, 0), port.dtype)
                for key, port in self._ports.items()
                if key not in self._fed
            }
            self._layouts[rows] = shapes, defaults | {noise.input: noise.centre for noise in self._noises}
        return self._layouts[rows]

    def _noise_shape(self, key: str, rows: int) -> tuple[int, ...]:
        shape = self._noise_shapes[key]
        return shape if rows == self._rows else (rows, *shape[1:])

    def _trial_inputs(self, rows: int) -> Arrays:
        rng, shapes = np.random.default_rng(0), self._layout(rows)[0]
        # Between 0 and 1, which is valid as a pixel or a mask and, cast to an integer, as an index.
        return {key: rng.uniform(0.1, 0.9, shapes[key]).reshape(rows, -1) for key in self._fed}

    def _shapes_of_noise(self, rows: int) -> dict[str, tuple[int, ...]]:
        wanted = [noise.shape_output for noise in self._noises] + self._outputs
        results = self._session.run(wanted, self._feed(self._trial_inputs(rows), rows, None))
        return {one.input: tuple(shape.tolist()) for one, shape in zip(self._noises, results, strict=False)}

    def _draws_per_episode(self) -> dict[str, int] | None:
        """How many numbers an episode draws for each random node; None if episodes would share them."""
        rows = self._rows
        if rows > 1 and any(shape[:1] != (rows,) for shape in self._noise_shapes.values()):
            return None
        return {key: math.prod(shape) // rows for key, shape in self._noise_shapes.items()}

    def _takes_any_batch(self) -> bool:
        """Whether a batch gives what its rows give alone. Tracing often leaves a free axis only in name."""
        rows = _TRIAL_ROWS
        if any(shape[:1] != (1,) for shape in self._noise_shapes.values()):
            return False
        try:
            inputs = self._trial_inputs(rows)
            if self._shapes_of_noise(rows) != {
                key: self._noise_shape(key, rows) for key in self._noise_shapes
            }:
                return False
            together, alone = self._call(inputs, rows, None), self._in_turns(inputs, rows, [])
            # A second step also shows whether the recurrent state keeps the rows apart.
            together, alone = self._call(inputs, rows, together[1]), self._in_turns(inputs, rows, alone[1])
            return all(
                a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)
                for a, b in zip(together[0], alone[0], strict=True)
            )
        except Exception:
            return False


def open_session(model: ModelProto, name: object, device: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    kind, _, index = device.partition(":")
    provider, settings = "CPUExecutionProvider", {}
    if kind != "cpu":
        # TF32 keeps ten bits of mantissa, which would part a GPU's actions from the CPU's.
        provider, settings = "CUDAExecutionProvider", {"device_id": index or "0", "use_tf32": "0"}
    no_device = BadInput(
        f"{name} cannot run on {device}: the installed onnxruntime cannot use that device. "
        "Use --device cpu, or replace onnxruntime by onnxruntime-gpu."
    )
    if kind not in ("cpu", "cuda") or provider not in onnxruntime.get_available_providers():
        raise no_device
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Its errors arrive as exceptions as well.
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, [(provider, settings)], enable_fallback=0
        )
    except Exception as error:
        raise BadInput(f"onnxruntime cannot load {name}: {error!s:.300}. Check its export.") from error
    if session.get_providers()[0] != provider:
        raise no_device
    return session
