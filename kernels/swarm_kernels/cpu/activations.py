"""Activations as bytes, for the integer tiles.

A block is 32 signed bytes and their float32 scale. Then comes a float32 offset for each group of the weights' format:
the group's sum, times whatever turns the weights' codes into their values.
"""

from functools import reduce

from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.floats import ROUNDER, magnitude
from swarm_kernels.formats.layout import BLOCK_COLUMNS, IntegerFormat
from swarm_kernels.vector import F32, I8, I32, Pointer, Value, fma, loop, maximum


def block_bytes(group_columns: int) -> int:
    return BLOCK_COLUMNS + 4 + 4 * (BLOCK_COLUMNS // group_columns)


def offset_factor(format: IntegerFormat, isa: Isa) -> float:
    return 1.0 if format.zero is None else -float(format.zero + isa.bias(format))


def to_bytes(x: Value, *others: Value) -> tuple[Value, Value]:
    """Whole numbers from -127 to 127 (each plus ROUNDER), and their scale, under which `others` fit in bytes too.

    A NaN or infinity shows in the scale.
    """
    largest = reduce(maximum, map(magnitude, (x, *others))).fold(maximum).view(F32)
    return fma(x, 127.0 / maximum(largest, 1e-30), ROUNDER), largest / 127.0


def quantize(
    task: Task, x: Pointer, out: Pointer, blocks: Value, factor: Value, *, group_columns: int, limits_pairs: bool
) -> None:
    for block in loop(task.first_row * blocks, task.end_row * blocks):
        numbers = (x + block * BLOCK_COLUMNS).load(BLOCK_COLUMNS)
        pairs = numbers + numbers.shuffle([column ^ 1 for column in range(BLOCK_COLUMNS)])
        rounded, scale = to_bytes(numbers, pairs) if limits_pairs else to_bytes(numbers)
        target = out + block * block_bytes(group_columns)
        target[0] = rounded.view(I32).to(I8)
        tail = (target + BLOCK_COLUMNS).view(F32)
        tail[0] = scale
        for group, first in enumerate(range(0, BLOCK_COLUMNS, group_columns)):
            tail[1 + group] = (rounded - ROUNDER)[first : first + group_columns].sum() * (scale * factor)
