"""The inner loops of every matrix product: a few rows of activations times four rows of a panel, in registers.

`add(sums, matrix, panel, quad, x, terms, rows, steps, first, stride)` adds to `sums`, which is (height, 4), every
`stride`th piece of the columns from the `first` on. Eight threads with consecutive pieces read consecutive memory.
"""

from collections.abc import Callable
from functools import cache

from numpy import float32, int32

from swarm_kernels.cuda.lanes import Pointer, four_floats, gpu
from swarm_kernels.cuda.unpacking import code_reader, term_reader
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, STEP_WORDS, Format
from swarm_kernels.formats.scaled import Scaled

_FLOAT_PIECES = 8  # of a step


def pieces(format: Format, steps: int) -> int:
    return steps * _FLOAT_PIECES if isinstance(format, Floating) else steps


@cache
def adder(format: Format, height: int) -> Callable[..., None]:
    if isinstance(format, Floating):
        return _float_adder(format, height)
    assert isinstance(format, Scaled)
    return _integer_adder(format, height)


def _float_adder(format: Floating, height: int) -> Callable[..., None]:
    """A piece is every eighth column of a step."""
    load = four_floats(format.dtype.name)

    @gpu.device
    def add(
        sums: Pointer,
        matrix: Pointer,
        panel: int,
        quad: int,
        x: Pointer,
        _terms: Pointer,
        rows: Pointer,
        steps: int,
        first: int,
        stride: int,
    ) -> None:
        columns = steps * BLOCK_COLUMNS
        for piece in range(first, steps * _FLOAT_PIECES, stride):
            for part in range(BLOCK_COLUMNS // _FLOAT_PIECES):
                column = (piece >> 3) * BLOCK_COLUMNS + part * _FLOAT_PIECES + (piece & 7)
                weights = load(matrix, (panel * columns + column) * PANEL_ROWS + 4 * quad)
                for row in range(height):
                    for i in range(4):
                        sums[4 * row + i] += weights[i] * x[rows[row] * columns + column]

    return add


def _integer_adder(format: Scaled, height: int) -> Callable[..., None]:
    """A piece is a step. `x` and `terms` are as `rowwise.quantize` leaves them."""
    read_codes, read_term = code_reader(format), term_reader(format)
    groups, block_words, code_words = format.step_groups, format.block_bytes // 4, 4 * STEP_WORDS
    shift, halves = format.block_steps.bit_length() - 1, 2 // groups
    has_minimum, offset = format.zero is None, float32(-(format.zero or 0))

    @gpu.device
    def add(
        sums: Pointer,
        matrix: Pointer,
        panel: int,
        quad: int,
        x: Pointer,
        terms: Pointer,
        rows: Pointer,
        steps: int,
        first: int,
        stride: int,
    ) -> None:
        for step in range(first, steps, stride):
            block, part = ((panel * steps + step) >> shift) * block_words, step & (1 << shift) - 1
            codes = gpu.local_ints(code_words)
            read_codes(matrix, block, part, quad, codes)
            for group in range(groups):
                scales = read_term(matrix, block, part * groups + group, 0, quad)
                minimums = read_term(matrix, block, part * groups + group, 1, quad) if has_minimum else scales
                for row in range(height):
                    at, dots = rows[row] * steps + step, gpu.local_ints(4)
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
