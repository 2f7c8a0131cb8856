"""The inner loops of `tiles.py`, on tensor cores.

A piece is a step, and a whole warp takes the same ones. Each four of its threads have the same quad, and share out its
columns. Their results differ in the rows: from its own `top`, a thread has two of every eight.
"""

from collections.abc import Callable
from functools import cache

from numpy import float32, int32

from swarm_kernels.cuda.lanes import ZERO, Float, Pointer, four_floats, gpu
from swarm_kernels.cuda.tiles import Rows, known, locator
from swarm_kernels.cuda.unpacking import term_reader, word_reader
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, STEP_WORDS, Format
from swarm_kernels.formats.scaled import Scaled


@cache
def tensor_adder(format: Format, height: int) -> Callable[..., None]:
    if isinstance(format, Floating):
        return _float_adder(format, height)
    assert isinstance(format, Scaled)
    return _integer_adder(format, height)


def _integer_adder(format: Scaled, height: int) -> Callable[..., None]:
    locate, read_term, groups = locator(format), term_reader(format), format.step_groups
    read_early, read_late, has_minimum = word_reader(format, 0), word_reader(format, 1), format.zero is None

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        (x, terms, count, steps), word = known(rows), gpu.thread() & 3
        column = (gpu.thread() >> 2 & 7) - 2 * word
        for step in gpu.each(first, steps, stride):
            (block, part), early, late = locate(panel * steps + step), gpu.local_ints(4), gpu.local_ints(4)
            read_early(matrix, block, part, quad, word, early)
            read_late(matrix, block, part, quad, word, late)
            for group in range(groups):
                scales = read_term(matrix, block, part * groups + group, 0, quad)
                minimums = read_term(matrix, block, part * groups + group, 1, quad) if has_minimum else scales
                for row in range(0, height, 2):
                    at = step * count + top + 4 * row
                    a, b = x[(at + column) * STEP_WORDS + word], x[(at + column) * STEP_WORDS + word + 4]
                    factors, totals = (terms[4 * at], terms[4 * at + 4]), (ZERO, ZERO)
                    if has_minimum:
                        place = 4 * at + (3 if groups == 1 else 1 + group)
                        totals = terms[place], terms[place + 4]
                    for i in range(4):
                        dots = int32(0), int32(0)
                        if group == 0:
                            dots = gpu.byte_product((early[i],), (a,), dots)
                        if group == groups - 1:
                            dots = gpu.byte_product((late[i],), (b,), dots)
                        for j in range(2):
                            sums[4 * (row + j) + i] += float32(dots[j]) * factors[j] * scales[i]
                            if has_minimum:
                                sums[4 * (row + j) + i] += totals[j] * minimums[i]

    return add


@gpu.device
def _split(a: Float, b: Float) -> tuple[tuple[int, int], tuple[int, int]]:
    """Into the bits that a tensor core takes, and the rest."""
    high = gpu.as_int(a) & -8192, gpu.as_int(b) & -8192
    return high, (gpu.as_int(a - gpu.as_float(high[0])), gpu.as_int(b - gpu.as_float(high[1])))


def _float_adder(format: Floating, height: int) -> Callable[..., None]:
    """For 16-bit weights, which a tensor core takes whole. Its sums round down, so they are kept short."""
    load = four_floats(format.dtype.name)

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        (x, _, count, steps), place = known(rows), gpu.thread() & 3
        columns, given = steps * BLOCK_COLUMNS, top - 2 * place + (gpu.thread() >> 2 & 7)
        for step in gpu.each(first, steps, stride):
            column, weights = step * BLOCK_COLUMNS + 8 * place, gpu.local_ints(32)
            for k in range(8):
                four = load(matrix, (panel * columns + column + k) * PANEL_ROWS + 4 * quad)
                for i in range(4):
                    weights[8 * i + k] = gpu.as_int(four[i])
            for row in range(0, height, 2):
                at = min(given + 4 * row, count - 1) * columns + column
                eight = gpu.load_four(x, at) + gpu.load_four(x, at + 4)
                for i in range(0, 4, 2):
                    dots = ZERO, ZERO, ZERO, ZERO
                    for k in range(0, 8, 2):
                        own = 8 * i + k
                        left = weights[own], weights[own + 8], weights[own + 1], weights[own + 9]
                        high, low = _split(eight[k], eight[k + 1])
                        dots = gpu.float_product(left, high, gpu.float_product(left, low, dots))
                    for j in range(4):
                        sums[4 * (row + (j & 1)) + i + (j >> 1)] += dots[j]

    return add
