"""Kernels with a thread for each element of some rows. They take the arguments of their namesakes on the CPU."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from numpy import float32, int32

from swarm_kernels.cuda.card import BLOCK_THREADS, WARP, Launch, Most
from swarm_kernels.cuda.lanes import (
    NARROW,
    ONE,
    WIDEN,
    ZERO,
    Float,
    Pointer,
    begin,
    block_sum,
    clip,
    gpu,
    magnitude,
    natural,
    sigmoid,
    warp_max,
    warp_sum,
)
from swarm_kernels.floats import ROUNDER

Body = Callable[..., None]  # (row, column, *arguments)
_AT_ONCE = 4  # reads that a thread starts before it needs the first
_GELU_SLOPE = float32(math.sqrt(8 / math.pi))


def launches(most: Most, *arguments: Any, width: int, body: Body, **constants: object) -> Iterator[Launch]:
    """After the body's arguments come the count of rows, and a tuple with the arguments of `quantize` or with none.

    Each thread then goes on to that, which saves a launch.
    """
    *own, used, quantized = arguments
    threads, fixed = math.gcd(width, BLOCK_THREADS), {"body": body, "quantizing": bool(quantized), **constants}
    arguments = int(most.routed), used, quantized, tuple(own)
    yield Launch(each_element, fixed, (most.rows, width // threads, 1), threads, arguments, WARP)


@cache
def each_element(body: Any, quantizing: bool, **constants: object) -> Callable[..., None]:
    """A body with constants is a function of them that gives the real one."""
    first, then = gpu.device(body(**constants) if constants else body), gpu.device(quantize if quantizing else _nothing)

    def kernel(routed: int, used: Pointer, quantized: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        begin(routed)
        (row, part, _), rows = gpu.block(), used[0]
        gpu.await_earlier()
        if row < rows:
            column = natural(part * gpu.threads() + gpu.thread())
            first(row, column, *arguments)
            then(row, column, *quantized)

    return kernel


def _nothing(row: int, column: int) -> None:
    pass


def quantize(row: int, column: int, x: Pointer, codes: Pointer, terms: Pointer, width: int) -> None:
    """A warp's 32 elements become bytes, rounded as on the CPU, and four terms.

    These are the bytes' scale, and what they add up to: the first 16, the last 16, and all. Both are laid out by step
    and then by row, for as many rows as the launch has.
    """
    value, at = x[row * width + column], column // WARP * gpu.blocks()[0] + row
    largest = gpu.as_float(warp_max(magnitude(value)))
    scale = largest / float32(127)
    code = gpu.as_int(value * (float32(127) / max(largest, float32(1e-30))) + float32(ROUNDER)) & 255
    codes[at * WARP + column % WARP], total = code, int32((code ^ 128) - 128)
    for bit in range(4):
        total = int32(total + gpu.swap(total, 1 << bit))
    other = gpu.swap(total, 16)
    if column % WARP == 0:
        at *= 4
        terms[at], terms[at + 1], terms[at + 2] = scale, float32(total) * scale, float32(other) * scale
        terms[at + 3] = float32(int32(total + other)) * scale


def rms_norm(
    row: int,
    column: int,
    x: Pointer,
    gain: Pointer,
    out: Pointer,
    row_width: int,
    width: int,
    true_width: int,
    epsilon: Float,
) -> None:
    """Each block sums a whole row for itself, or each warp its head."""
    place, team = column % natural(width), gpu.threads() if width == row_width else WARP
    start, squares = row * row_width + column - place, ZERO
    own, own_gain = x[start + place], gain[place]
    for first in gpu.each(4 * (column & team - 1), width, 4 * _AT_ONCE * team):
        for ahead in range(_AT_ONCE):
            i = first + 4 * ahead * team
            a, b, c, d = gpu.load_four(x, start + (i if i < width else 0))
            squares += a * a + b * b + c * c + d * d if i < width else ZERO
    squares = warp_sum(squares) if team == WARP else block_sum(squares)
    out[start + place] = own / math.sqrt(squares / float32(true_width) + epsilon) * own_gain


@gpu.device
def _silu(x: Float, up: Float) -> Float:
    return x * sigmoid(x) * up


@gpu.device
def _gelu(x: Float, up: Float) -> Float:
    return x * sigmoid(x * (x * x * float32(0.044715) + ONE) * _GELU_SLOPE) * up


@gpu.device
def _sigmoid(x: Float, up: Float) -> Float:
    return sigmoid(x) * up


@gpu.device
def _clamped(x: Float, up: Float) -> Float:
    x = float32(7) if x > float32(7) else x
    return x * sigmoid(x * float32(1.702)) * (clip(up, float32(7)) + ONE)


def gated(*, activation: str) -> Body:
    gating = {"silu": _silu, "gelu": _gelu, "sigmoid": _sigmoid, "clamped": _clamped}[activation]

    def body(row: int, column: int, gate: Pointer, up: Pointer, width: int) -> None:
        gate[row * width + column] = gating(gate[row * width + column], up[row * width + column])

    return body


def weigh(row: int, column: int, x: Pointer, scores: Pointer, width: int, scores_width: int) -> None:
    x[row * width + column] *= sigmoid(scores[row * scores_width])


def soft_cap(row: int, column: int, x: Pointer, width: int, cap: Float) -> None:
    x[row * width + column] = math.tanh(x[row * width + column] / cap) * cap


def angles(
    row: int, column: int, positions: Pointer, frequencies: Pointer, out: Pointer, pairs: int, gain: Float
) -> None:
    frequency = frequencies[column % pairs]
    angle = float32(positions[row]) * frequency
    turn = math.cos(angle) if column < pairs else math.sin(angle)
    out[2 * row * pairs + column] = turn * gain if frequency > ZERO else turn


def rotate(row: int, column: int, x: Pointer, turns: Pointer, width: int, pairs: int) -> None:
    """The thread of a pair's first element turns both."""
    at, pair = row * width + column, column % natural(2 * pairs)
    if pair < pairs:
        cosine, sine = turns[2 * row * pairs + pair], turns[(2 * row + 1) * pairs + pair]
        x[at], x[at + pairs] = x[at] * cosine - x[at + pairs] * sine, x[at + pairs] * cosine + x[at] * sine


def add(row: int, column: int, x: Pointer, y: Pointer, width: int, y_stride: int) -> None:
    x[row * width + column] += y[row * y_stride + column]


def scale(row: int, column: int, x: Pointer, width: int, factor: Float) -> None:
    x[row * width + column] *= factor


def pick(row: int, column: int, x: Pointer, rows: Pointer, out: Pointer, width: int) -> None:
    out[row * width + column] = x[rows[row] * width + column]


def take_columns(row: int, column: int, x: Pointer, out: Pointer, x_width: int, width: int, count: int) -> None:
    out[row * width + column] = x[row * x_width + column] if column < count else ZERO


def narrow(*, kind: str) -> Body:
    rounded = NARROW[kind]

    def body(row: int, column: int, x: Pointer, out: Pointer, width: int) -> None:
        out[row * width + column] = rounded(x[row * width + column])

    return body


def sum_parts(*, kind: str) -> Body:
    """The same bits as on a CPU, since all devices of a stage must hold the same rows."""
    rounded, widen = NARROW[kind], WIDEN[kind]

    def body(row: int, column: int, out: Pointer, parts: Pointer, count: Pointer, stride: int, width: int) -> None:
        at = row * width + column
        total = float32(widen(parts[at]))
        for part in range(1, count[0]):
            total += widen(parts[part * stride + at])
        out[at] = widen(rounded(total))

    return body
