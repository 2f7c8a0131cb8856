"""Holds a card's kernels to the CPU's, on the same random numbers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import (
    ACTIVATIONS,
    Backend,
    Batch,
    Capacity,
    DeltaWeights,
    Heads,
    MatrixShape,
    Recorder,
    Routing,
    Run,
    Silent,
    State,
    pages_for,
)
from swarm_kernels.cuda import CardError
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.scaled import Scaled

_TOLERANCE = 2e-3  # of the largest result: a 16-bit cache may round the other way
_SHORT_STEPS = 19, 7, 3, 1  # rows, for each size of tile

Ops = Recorder[Any, Any]
Work = Callable[[Backend[Any, Any], Ops, Any], Any]  # records something, given the inputs


class Check:
    """Each method raises CardError on a mismatch."""

    def __init__(self, card: Backend[Any, Any], cpu: Backend[Any, Any], width: int, prompt_rows: int) -> None:
        self._backends, self._width = (card, cpu), width
        self._steps = [prompt_rows, *(rows for rows in _SHORT_STEPS if rows < prompt_rows)]

    def format(self, name: str) -> None:
        width = max(self._width, FORMATS[name].block_columns)
        self._compare(name, width, product(name))

    def operations(self) -> None:
        for work in OPERATIONS:
            self._compare(work.__name__.strip("_").replace("_", " "), self._width, work)

    def _compare(self, subject: str, width: int, work: Work) -> None:
        results = (self._results(backend, width, work) for backend in self._backends)
        for mine, right in zip(*results, strict=True):
            if not (error := np.abs(mine - right).max() / np.abs(right).max()) <= _TOLERANCE:
                raise CardError(f"its {subject} kernels differ from the CPU's by {error:.1%} on {len(mine)} rows")

    def _results(self, backend: Backend[Any, Any], width: int, work: Work) -> Iterator[NDArray[np.float32]]:
        rows, context, start = self._steps[0], sum(self._steps), 0
        ops = backend.record(width, Capacity(rows, rows, pages_for(context), context, False, recurrent=True), 0, 2)
        program = ops.finish(ops.keep_output_rows(work(backend, ops, ops.inputs())))
        for rows in self._steps:
            end = start + rows
            run = Run(start, rows, tuple(range(pages_for(end))), states=(State(start, 0), State(end, 0)))
            yield program.run(Batch((run,), _inputs(rows, width), tuple(reversed(range(rows)))), _echo)
            start = end


def _echo(parts: NDArray[Any], _: Silent) -> int:
    """Another device with the same partial sums."""
    parts[1] = parts[0]
    return 2


def _normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _inputs(rows: int, width: int) -> NDArray[np.float32]:
    """They lose nothing as bytes, however a device rounds them."""
    codes = np.random.default_rng(rows).integers(-63, 64, (rows, width))
    codes[:, ::32], codes[:, 1::32] = 127, 0
    return (codes / 64).astype(np.float32)


def _matrix(backend: Backend[Any, Any], name: str, rows: int, columns: int) -> Any:
    """Any bytes at all, but that floats and scales are finite."""
    format, (matrix,) = FORMATS[name], backend.allocate([MatrixShape(name, rows, columns)])
    packed = np.random.default_rng(rows).integers(0, 256, format.shape(rows, columns), np.uint8)
    floats = packed[..., : format.multipliers_start] if isinstance(format, Scaled) else packed
    floats[:] = floats & 0x83 | 0x38
    backend.place(matrix, 0, 0, packed)
    return matrix


def product(format: str) -> Work:
    return lambda backend, ops, x: ops.linear(ops.scale(x, 2.0), _matrix(backend, format, 32, x.width))[0]


def _rowwise(_: Backend[Any, Any], ops: Ops, x: Any) -> Any:
    x = ops.all_reduce(x)
    normed = ops.add_bias(ops.rms_norm(x, _normal(x.width), 1e-5), _normal(x.width))
    for activation in ACTIVATIONS:
        x = ops.add(x, ops.gated(ops.rms_norm(x, _normal(32), 1e-5, 32), normed, activation))
    return ops.weigh(ops.soft_cap(ops.scale(x, 0.5), 30.0), normed)


def _heads(width: int, group: int) -> Heads:
    size = min(width, 128)
    return Heads(width // size, -(-width // size // group), group, 0, size, 1 / size)


def _attention(backend: Backend[Any, Any], ops: Ops, x: Any) -> Any:
    heads = _heads(x.width, 4)
    frequencies = tuple(np.geomspace(1, 1e-4, heads.size // 2).tolist())
    (value,) = ops.linear(x, _matrix(backend, "f16", heads.kv_count * heads.size, x.width))
    key = ops.rotate(ops.rms_norm(value, _normal(heads.size), 1e-5, heads.size), frequencies)
    return ops.attend(x, ops.store(key, value, heads), heads, _normal(heads.count))


def _experts(backend: Backend[Any, Any], ops: Ops, x: Any) -> Any:
    copies = ops.dispatch(x, ops.rms_norm(x, _normal(x.width), 1e-5), Routing(5, 2))
    return ops.combine(ops.linear(copies, _matrix(backend, "f16", 5 * 32, x.width))[0])


def _delta_net(_: Backend[Any, Any], ops: Ops, x: Any) -> Any:
    heads = _heads(x.width, 1)
    weights = DeltaWeights(tuple(_normal(3, x.width, 4)), -np.abs(_normal(heads.count)), tuple(range(heads.count)))
    return ops.recur(x, x, x, x, x, heads, weights)


OPERATIONS = _rowwise, _attention, _experts, _delta_net
