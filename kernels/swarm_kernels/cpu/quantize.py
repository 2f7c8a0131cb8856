"""Quantizes float weights: to Q8_0 by rounding, and to swarm's own formats by a search for each group's scale."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.cpu.activations import to_bytes
from swarm_kernels.cpu.compiler import Compiler, Task
from swarm_kernels.cpu.isa import Isa, available
from swarm_kernels.floats import ROUNDER, magnitude
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, Bytes, Format
from swarm_kernels.formats.q8 import Q8_0
from swarm_kernels.formats.scaled import Scaled
from swarm_kernels.vector import (
    F16,
    F32,
    I8,
    I32,
    LANES,
    Pointer,
    Value,
    Variable,
    constant,
    fma,
    local,
    loop,
    maximum,
    minimum,
    select,
)

_SMALLEST_HALF = 2.0**-24


def _round(task: Task, weights: Pointer, out: Pointer, *, isa: Isa) -> None:
    for block in loop(task.first_row, task.end_row):
        rounded, scale = to_bytes(isa.read(weights + block * BLOCK_COLUMNS, BLOCK_COLUMNS))
        out[block * Q8_0.stored_bytes] = isa.narrow(scale.spread(4), F16)[:1]
        out[block * Q8_0.stored_bytes + 2] = rounded.view(I32).to(I8)


def _search(
    task: Task, weights: Pointer, importance: Pointer, out: Pointer, row_blocks: Value, *, format: Scaled, isa: Isa
) -> None:
    """Tries 16 scales for each group, one in each lane. Each is rounded as it would be stored before it is judged."""
    columns, zero = format.stored_columns, 2**format.bits // 2
    # The levels at which the group's largest weight may land: near either end, and a little beyond.
    landings = [*-np.linspace(0.86 * zero, zero + 0.9, 11), *np.linspace(0.93 * (zero - 1), zero - 0.4, 5)]
    x, trials, half = local(F32, columns), local(F32, LANES), local(F16, LANES)

    def as_half(scales: Value) -> Value:
        half[0] = isa.narrow(scales.spread(LANES), F16)
        return isa.read(half)

    for block in loop(task.first_row, task.end_row):
        target, costs = out + block * format.stored_bytes, importance + block % row_blocks * columns
        largest = Variable(constant(0, I32, LANES))
        for first in loop(0, columns, LANES):
            x[first] = values = isa.read(weights + block * columns + first)
            largest.value = maximum(largest.value, magnitude(values))
        if format.multiplier_bits:
            unit = as_half(largest.value.fold(maximum).view(F32) / (126 * min(map(abs, landings))) + _SMALLEST_HALF)
            target[0] = half.view(I8).load(2)

        for group in loop(0, format.block_steps):
            first = group * BLOCK_COLUMNS
            values = (x + first).load(BLOCK_COLUMNS)
            scales = _peak(values) / constant(list(map(float, landings)), F32)
            if format.multiplier_bits:
                trials[0] = multipliers = _nearest(scales / unit, 128)
                scales = multipliers * unit
            else:
                trials[0] = scales = as_half(scales)
            best = _least(_errors(x + first, costs + first, scales, zero))
            scale = trials[best].spread(BLOCK_COLUMNS)
            if format.multiplier_bits:
                target[2 + group] = _byte(scale, 128)[:1]
                scale *= unit.shuffle([0] * BLOCK_COLUMNS)
            else:
                target[0] = (half + best).view(I8).load(2)
            target[format.stored_bytes - columns + first] = _byte(_nearest(values * _inverse(scale), zero), zero)


def _peak(values: Value) -> Value:
    """The value of largest size, with its sign."""
    size = magnitude(values).fold(maximum).view(F32)
    return select(values.fold(maximum) < size, size * -1.0, size)


def _errors(x: Pointer, costs: Pointer, scales: Value, zero: int) -> Value:
    """A group's weighted squared error under each scale."""
    inverses, errors = _inverse(scales), [Variable(constant(0.0, F32, LANES)) for _ in range(4)]
    for first in loop(0, BLOCK_COLUMNS, len(errors)):
        for offset, error in enumerate(errors):
            value = x[first + offset]
            miss = fma(_nearest(value * inverses, zero), scales, value * -1.0)
            error.value = fma(miss * costs[first + offset], miss, error.value)
    return (errors[0].value + errors[1].value) + (errors[2].value + errors[3].value)


def _least(errors: Value) -> Value:
    """The lane of the least error, found by hiding each lane's number in its lowest bits."""
    return (magnitude(errors) & -LANES | constant(range(LANES), I32)).fold(minimum) & LANES - 1


def _inverse(scales: Value) -> Value:
    return select(scales.equals(0.0), 0.0, 1.0 / scales)


def _nearest(x: Value, zero: int) -> Value:
    """The nearest whole number from -zero to zero - 1."""
    return minimum(maximum(x, -zero), zero - 1) + ROUNDER - ROUNDER


def _byte(whole: Value, zero: int) -> Value:
    return (whole + (ROUNDER + zero)).view(I32).to(I8)


class Quantizer:
    def __init__(self, cache_folder: Path) -> None:
        self._compiler, self._isa = Compiler(cache_folder), available()[0]

    def __call__(self, stored: Bytes, source: Floating, target: Format, importance: NDArray[np.float32]) -> Bytes:
        """(rows, columns, source.stored_bytes) -> (rows, blocks, target.stored_bytes)

        `importance` multiplies each column's squared error.
        """
        rows, blocks = len(stored), stored.shape[1] // target.stored_columns
        out = np.empty((rows, blocks, target.stored_bytes), np.uint8)
        weights = np.ascontiguousarray(stored).view(source.dtype)
        if target is Q8_0:
            self._compiler.call(_round, rows * blocks, weights, out, isa=self._isa)
        else:
            self._compiler.call(_search, rows * blocks, weights, importance, out, blocks, format=target, isa=self._isa)
        return out
