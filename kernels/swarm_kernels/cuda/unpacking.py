"""Reads the quantized formats from their own descriptions, four rows of a panel at a time.

A word has a byte for each of four rows (of multipliers) or columns (of codes), and all four shift and mask at once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import float32, int32

from swarm_kernels.cuda.lanes import Float, Pointer, gpu
from swarm_kernels.formats.bits import period, pieces
from swarm_kernels.formats.layout import PANEL_ROWS, STEP_WORDS
from swarm_kernels.formats.scaled import Scaled

QUADS = PANEL_ROWS // 4


@cache
def _number_reader(bits: int, index: int) -> Callable[[Pointer, int, int], int]:
    """Undoes `squeeze` for one number of a period. Its runs start at `words[at]`, and lie `run` words apart."""
    found = [(byte, shift, mask * 0x01010101) for byte, shift, mask in pieces(bits, index)]
    (a, a_shift, a_mask), (b, b_shift, b_mask), (c, c_shift, c_mask) = found + found[:1] * (3 - len(found))

    @gpu.device
    def read(words: Pointer, at: int, run: int) -> Any:
        first, second, third = words[at + a * run], words[at + b * run], words[at + c * run]
        return first >> a_shift & a_mask | second >> b_shift & b_mask | third >> c_shift & c_mask

    return read


@cache
def _period_reader(bits: int, last: int) -> Callable[[Pointer, int, int, int], int]:
    """The same for any index up to `last`, and without a branch."""
    own = _number_reader(bits, last)
    if not last:
        return gpu.device(lambda words, at, run, index: own(words, at, run))
    earlier = _period_reader(bits, last - 1)

    @gpu.device
    def read(words: Pointer, at: int, run: int, index: int) -> int:
        mine, other = own(words, at, run), earlier(words, at, run, index)
        return mine if index == last else other

    return read


@cache
def _look_up(table: tuple[int, ...]) -> Callable[[int], int]:
    if not table:
        return gpu.device(lambda codes: codes)
    a, b, c, d = np.array(table, np.int8).view(np.int32).tolist()

    @gpu.device
    def look_up(codes: int) -> Any:
        nibbles = gpu.pick_bytes(codes | codes >> 4, 0, 0x20)
        low, high = gpu.pick_bytes(a, b, nibbles & 0x7777), gpu.pick_bytes(c, d, nibbles & 0x7777)
        return gpu.pick_bytes(low, high, 0x3210 | (nibbles & 0x8888) >> 1)

    return look_up


@cache
def _word_loader(format: Scaled) -> Callable[[Pointer, int, int, int, int], tuple[int, int, int, int]]:
    """Four rows' stored words, from a run of a step of the block that starts at word `block`."""
    bits, start, aligned = format.bits, format.codes_start // 4, format.codes_start % 16 == 0

    @gpu.device
    def load(matrix: Pointer, block: int, step: int, run: int, quad: int) -> Any:
        at = block + start + (step * bits + run) * PANEL_ROWS + 4 * quad
        return gpu.load_four(matrix, at) if aligned else (matrix[at], matrix[at + 1], matrix[at + 2], matrix[at + 3])

    return load


@cache
def code_reader(format: Scaled) -> Callable[[Pointer, int, int, int, Pointer], None]:
    """Fills `codes` with (4 rows, 8 words) of signed bytes, from a step of the block that starts at word `block`."""
    bits, numbers, load = format.bits, period(format.bits), _word_loader(format)
    stored_words, runs = 4 * bits, numbers * bits // 8
    number, look_up = _period_reader(bits, numbers - 1), _look_up(format.table)

    @gpu.device
    def read(matrix: Pointer, block: int, step: int, quad: int, codes: Pointer) -> None:
        stored = gpu.local_ints(stored_words)
        for run in range(bits):
            four = load(matrix, block, step, run, quad)
            stored[4 * run], stored[4 * run + 1], stored[4 * run + 2], stored[4 * run + 3] = four
        for word in range(STEP_WORDS):
            for row in range(4):
                codes[row * STEP_WORDS + word] = look_up(
                    number(stored, word // numbers * runs * 4 + row, 4, word % numbers)
                )

    return read


@cache
def word_reader(format: Scaled, half: int) -> Callable[[Pointer, int, int, int, int, Pointer], None]:
    """Like `code_reader`, but for one of the four words of half a step, and less the zero. `codes` is (4 rows,)."""
    bits, load, look_up = format.bits, _word_loader(format), _look_up(format.table)
    found = [
        [(periods * period(bits) * bits // 8 + byte, shift, mask) for byte, shift, mask in pieces(bits, index)]
        for periods, index in (divmod(4 * half + word, period(bits)) for word in range(4))
    ]
    # For each of up to three pieces, three numbers with a byte for each word: its run, its shift and its mask.
    count, table = max(map(len, found)), np.array([(each * 3)[:3] for each in found], np.uint8)
    runs, shifts, masks = (tuple(each) for each in table.T.copy().view(np.uint32)[..., 0].tolist())
    bias = 0x01010101 * (128 - format.zero) if format.zero else 0

    @gpu.device
    def read(matrix: Pointer, block: int, step: int, quad: int, word: int, codes: Pointer) -> None:
        for row in range(4):
            codes[row] = 0
        for piece in range(count):
            four = load(matrix, block, step, runs[piece] >> 8 * word & 255, quad)
            shift, mask = shifts[piece] >> 8 * word & 7, (masks[piece] >> 8 * word & 255) * 0x01010101
            for row in range(4):
                codes[row] |= gpu.shift_right(four[row], shift) & mask
        for row in range(4):
            codes[row] = (look_up(codes[row]) + bias) ^ (0x80808080 if bias else 0)  # so that no byte borrows

    return read


@gpu.device
def _halves(matrix: Pointer, quad: int, block: int) -> tuple[Float, Float, Float, Float]:
    low, high = matrix[block + 2 * quad], matrix[block + 2 * quad + 1]
    return gpu.from_half(low), gpu.from_half(low >> 16), gpu.from_half(high), gpu.from_half(high >> 16)


@gpu.device
def _power(exponent: int) -> Float:
    return gpu.as_float((exponent & 255) << 23) * float32(0.5)


@gpu.device
def _powers(matrix: Pointer, quad: int, block: int) -> tuple[Float, Float, Float, Float]:
    four = matrix[block + quad]
    return _power(four), _power(four >> 8), _power(four >> 16), _power(four >> 24)


@cache
def term_reader(format: Scaled) -> Callable[[Pointer, int, int, int, int], tuple[Float, Float, Float, Float]]:
    """Four rows' scales (term 0) or minimums (term 1), for a group of the block that starts at word `block`."""
    bits, terms, zero = format.multiplier_bits, format.terms, format.multiplier_zero
    head, head_words = {1: _powers, 2: _halves}[format.scale_bytes], QUADS * format.scale_bytes
    if not bits:
        return gpu.device(lambda matrix, block, group, term, quad: head(matrix, quad, block + term * head_words))
    start, run, number = (
        format.multipliers_start // 4,
        format.multiplier_run // 4,
        _period_reader(bits, period(bits) - 1),
    )

    @gpu.device
    def multiplier(byte: int) -> Float:
        return float32(int32((byte & 255) - zero))

    @gpu.device
    def read(matrix: Pointer, block: int, group: int, term: int, quad: int) -> tuple[Float, Float, Float, Float]:
        a, b, c, d = head(matrix, quad, block + term * head_words)
        at = (group * terms + term) * QUADS + quad
        four = number(matrix, block + start + at % run, run, at // run)
        return a * multiplier(four), b * multiplier(four >> 8), c * multiplier(four >> 16), d * multiplier(four >> 24)

    return read
