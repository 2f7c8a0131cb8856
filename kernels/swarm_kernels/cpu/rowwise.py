"""Kernels that treat each row on its own. Widths are multiples of 32, padded with zeros."""

import math
from collections.abc import Callable

from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.floats import LOG2_E, exp2
from swarm_kernels.vector import (
    F32,
    LANES,
    Pointer,
    Value,
    Variable,
    constant,
    fma,
    generic,
    local,
    loop,
    maximum,
    minimum,
    select,
)


def rms_norm(
    task: Task,
    x: Pointer,
    gain: Pointer,
    out: Pointer,
    row_width: Value,
    width: Value,
    true_width: Value,
    epsilon: Value,
) -> None:
    """Of each run of `width` in a row."""
    for row in loop(task.first_row * row_width, task.end_row * row_width, width):
        squares = Variable(constant(0.0, F32, 2 * LANES))
        for i in loop(row, row + width, 2 * LANES):
            values = (x + i).load(2 * LANES)
            squares.value = fma(values, values, squares.value)
        scale = 1.0 / generic("sqrt", squares.value.sum() / true_width.to(F32) + epsilon)
        for i in loop(0, width, LANES):
            out[row + i] = (x + row + i).load() * scale * (gain + i).load()


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + exp2(minimum(x * -LOG2_E, 126.0)))


def _clamped(gate: Value, up: Value) -> Value:
    gate, up = minimum(gate, 7.0), maximum(minimum(up, 7.0), -7.0)
    return gate * sigmoid(gate * 1.702) * (up + 1.0)


_GATES: dict[str, Callable[[Value, Value], Value]] = {
    "silu": lambda x, up: x * sigmoid(x) * up,
    "gelu": lambda x, up: x * sigmoid(x * fma(x * x, 0.044715, 1.0) * math.sqrt(8 / math.pi)) * up,
    "sigmoid": lambda x, up: sigmoid(x) * up,
    "clamped": _clamped,
}


def gated(task: Task, gate: Pointer, up: Pointer, width: Value, *, activation: str) -> None:
    """Overwrites `gate`."""
    for i in loop(task.first_row * width, task.end_row * width, LANES):
        gate[i] = _GATES[activation]((gate + i).load(), (up + i).load())


def weigh(task: Task, x: Pointer, scores: Pointer, width: Value, scores_width: Value) -> None:
    for row in loop(task.first_row, task.end_row):
        weight = sigmoid(scores[row * scores_width])
        for i in loop(row * width, (row + 1) * width, LANES):
            x[i] = (x + i).load() * weight


def soft_cap(task: Task, x: Pointer, width: Value, cap: Value) -> None:
    for i in loop(task.first_row * width, task.end_row * width, LANES):
        x[i] = fma(sigmoid((x + i).load() * (2.0 / cap)), 2.0, -1.0) * cap


def angles(task: Task, positions: Pointer, frequencies: Pointer, out: Pointer, pairs: Value, gain: Value) -> None:
    """out: (rows, cosine or sine, pairs). The angle is rounded to float32, as it was when the models were trained."""
    for row in loop(task.first_row, task.end_row):
        for pair in loop(0, pairs):
            angle, length = positions[row].to(F32) * frequencies[pair], select(frequencies[pair] > 0.0, gain, 1.0)
            out[2 * row * pairs + pair] = generic("cos", angle) * length
            out[(2 * row + 1) * pairs + pair] = generic("sin", angle) * length


def rotate(task: Task, x: Pointer, turns: Pointer, width: Value, pairs: Value) -> None:
    for row in loop(task.first_row, task.end_row):
        for head in loop(row * width, (row + 1) * width, 2 * pairs):
            for i in loop(0, pairs, LANES):
                cosine, sine = (turns + 2 * row * pairs + i).load(), (turns + (2 * row + 1) * pairs + i).load()
                first, second = (x + head + i).load(), (x + head + pairs + i).load()
                x[head + i] = first * cosine - second * sine
                x[head + pairs + i] = second * cosine + first * sine


def add(task: Task, x: Pointer, y: Pointer, width: Value, y_stride: Value) -> None:
    """With a stride of 0, y is one row for all."""
    for row in loop(task.first_row, task.end_row):
        for i in loop(0, width, LANES):
            x[row * width + i] = (x + row * width + i).load() + (y + row * y_stride + i).load()


def scale(task: Task, x: Pointer, width: Value, factor: Value) -> None:
    for i in loop(task.first_row * width, task.end_row * width, LANES):
        x[i] = (x + i).load() * factor


def pick(task: Task, x: Pointer, rows: Pointer, out: Pointer, width: Value) -> None:
    for row in loop(task.first_row, task.end_row):
        for i in loop(0, width, LANES):
            out[row * width + i] = (x + rows[row] * width + i).load()


def take_columns(task: Task, x: Pointer, out: Pointer, x_width: Value, width: Value, count: Value) -> None:
    """The first `count`, and then zeros. It reads up to 31 numbers beyond them."""
    for row in loop(task.first_row, task.end_row):
        for i in loop(0, width, LANES):
            wanted = constant(range(LANES), F32) < (count - i).to(F32)
            out[row * width + i] = select(wanted, (x + row * x_width + i).load(), 0.0)


def narrow(task: Task, x: Pointer, out: Pointer, width: Value, *, isa: Isa) -> None:
    for i in loop(task.first_row * width, task.end_row * width, LANES):
        out[i] = isa.narrow((x + i).load(), out.kind)


def sum_parts(
    task: Task, out: Pointer, parts: Pointer, count: Pointer, stride: Value, width: Value, *, isa: Isa
) -> None:
    """Sums the parts in order and rounds the sum like a part, so that a sum made elsewhere gives the same bits."""
    rounded = local(parts.kind, LANES)
    for i in loop(task.first_row * width, task.end_row * width, LANES):
        total = Variable(isa.read(parts + i))
        for part in loop(1, count[0]):
            total.value += isa.read(parts + part * stride + i)
        rounded[0] = isa.narrow(total.value, parts.kind)
        out[i] = isa.read(rounded)
