"""The inner loops of every matrix product: a few rows of activations times four rows of a panel, in registers.

`add(sums, matrix, panel, quad, rows, top, first, stride)` adds to `sums`, which is (height, 4), every `stride`th piece
of the columns from the `first` on, for the rows from `top`. Sums for rows beyond the last are rubbish.
It awaits the earlier launches only once it has asked for its first weights.
"""

from collections.abc import Callable
from functools import cache

from numpy import float32, int32

from swarm_kernels.cuda.lanes import Pointer, four_floats, gpu, natural
from swarm_kernels.cuda.unpacking import code_reader, term_reader
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, STEP_WORDS, Format
from swarm_kernels.formats.scaled import Scaled

_FLOAT_PIECES = 8  # of a step

Rows = tuple[Pointer, Pointer, int, int]  # floats, or the codes and terms of `rowwise.quantize`; how many; their steps


def pieces(format: Format, steps: int) -> int:
    return steps * _FLOAT_PIECES if isinstance(format, Floating) else steps


@cache
def adder(format: Format, height: int) -> Callable[..., None]:
    if isinstance(format, Floating):
        return _float_adder(format, height)
    assert isinstance(format, Scaled)
    return _integer_adder(format, height)


@gpu.device
def known(rows: Rows) -> Rows:
    return rows[0], rows[1], natural(rows[2]), natural(rows[3])


def _float_adder(format: Floating, height: int) -> Callable[..., None]:
    """A piece is every eighth column of a step, so that eight threads read consecutive memory."""
    load = four_floats(format.dtype.name)

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        x, _, count, steps = known(rows)
        columns = steps * BLOCK_COLUMNS
        for piece in gpu.each(first, steps * _FLOAT_PIECES, stride):
            start, weights = (piece >> 3) * BLOCK_COLUMNS + (piece & 7), gpu.local_floats(16)
            for k in range(4):
                four = load(matrix, (panel * columns + start + k * _FLOAT_PIECES) * PANEL_ROWS + 4 * quad)
                weights[4 * k], weights[4 * k + 1], weights[4 * k + 2], weights[4 * k + 3] = four
            gpu.await_earlier()
            for k in range(4):
                for row in range(height):
                    given = x[min(top + row, count - 1) * columns + start + k * _FLOAT_PIECES]
                    for i in range(4):
                        sums[4 * row + i] += weights[4 * k + i] * given

    return add


@cache
def locator(format: Scaled) -> Callable[[int], tuple[int, int]]:
    """From a step of the whole matrix to the first word of its block, and its number in there."""
    shift, block_words = format.block_steps.bit_length() - 1, format.block_bytes // 4
    return gpu.device(lambda step: ((step >> shift) * block_words, step & (1 << shift) - 1))


def _integer_adder(format: Scaled, height: int) -> Callable[..., None]:
    """A piece is a step."""
    locate, read_codes, read_term = locator(format), code_reader(format), term_reader(format)
    groups, halves, code_words = format.step_groups, 2 // format.step_groups, 4 * STEP_WORDS
    has_minimum, offset = format.zero is None, float32(-(format.zero or 0))

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        x, terms, count, steps = known(rows)
        for step in gpu.each(first, steps, stride):
            (block, part), codes = locate(panel * steps + step), gpu.local_ints(code_words)
            read_codes(matrix, block, part, quad, codes)
            for group in range(groups):
                scales = read_term(matrix, block, part * groups + group, 0, quad)
                minimums = read_term(matrix, block, part * groups + group, 1, quad) if has_minimum else scales
                gpu.await_earlier()
                for row in range(height):
                    at, dots = step * count + top + row, gpu.local_ints(4)
                    for half in range(halves):
                        word = 4 * (group + half)
                        a, b, c, d = gpu.load_four(x, at * STEP_WORDS + word)
                        for i in range(4):
                            own = i * STEP_WORDS + word
                            early = gpu.dp4a(codes[own + 1], b, gpu.dp4a(codes[own], a, dots[i]))
                            dots[i] = gpu.dp4a(codes[own + 3], d, gpu.dp4a(codes[own + 2], c, early))
                    scale, low, high, whole = gpu.load_four(terms, 4 * at)
                    total = whole if groups == 1 else high if group else low
                    for i in range(4):
                        product = float32(int32(dots[i])) * scale
                        if has_minimum:
                            sums[4 * row + i] += product * scales[i] + total * minimums[i]
                        else:
                            sums[4 * row + i] += (product + total * offset) * scales[i]

    return add
