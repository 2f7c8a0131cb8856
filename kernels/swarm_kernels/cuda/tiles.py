"""The inner loops of every matrix product: a few rows of activations times four rows of a panel, in registers.

`add(sums, matrix, panel, quad, rows, top, first, stride)` adds to `sums`, which is (height, 4), every `stride`th piece
of the columns from the `first` on, for the rows from `top`. Sums for rows beyond the last are rubbish.
Without tensor cores, it awaits the earlier launches only once it has asked for its first weights.
"""

from collections.abc import Callable
from functools import cache

from numpy import float32, int32

from swarm_kernels.cuda.lanes import ZERO, Float, Pointer, four_floats, gpu, natural
from swarm_kernels.cuda.unpacking import code_reader, term_reader, word_reader
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, STEP_WORDS, Format
from swarm_kernels.formats.scaled import Scaled

_FLOAT_PIECES = 8  # of a step

Rows = tuple[Pointer, Pointer, int, int]  # floats, or the codes and terms of `rowwise.quantize`; how many; their steps


def pieces(format: Format, steps: int) -> int:
    return steps * _FLOAT_PIECES if isinstance(format, Floating) else steps


@cache
def adder(format: Format, height: int, tensor_cores: bool = False) -> Callable[..., None]:
    if isinstance(format, Floating):
        return (_tensor_float_adder if tensor_cores else _float_adder)(format, height)
    assert isinstance(format, Scaled)
    return (_tensor_adder if tensor_cores else _integer_adder)(format, height)


@gpu.device
def _known(rows: Rows) -> Rows:
    return rows[0], rows[1], natural(rows[2]), natural(rows[3])


def _float_adder(format: Floating, height: int) -> Callable[..., None]:
    """A piece is every eighth column of a step, so that eight threads read consecutive memory."""
    load = four_floats(format.dtype.name)

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        x, _, count, steps = _known(rows)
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
def _locator(format: Scaled) -> Callable[[int], tuple[int, int]]:
    """From a step of the whole matrix to the first word of its block, and its number in there."""
    shift, block_words = format.block_steps.bit_length() - 1, format.block_bytes // 4
    return gpu.device(lambda step: ((step >> shift) * block_words, step & (1 << shift) - 1))


def _integer_adder(format: Scaled, height: int) -> Callable[..., None]:
    """A piece is a step."""
    locate, read_codes, read_term = _locator(format), code_reader(format), term_reader(format)
    groups, halves, code_words = format.step_groups, 2 // format.step_groups, 4 * STEP_WORDS
    has_minimum, offset = format.zero is None, float32(-(format.zero or 0))

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        x, terms, count, steps = _known(rows)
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


def _tensor_adder(format: Scaled, height: int) -> Callable[..., None]:
    """A piece is a step, and a whole warp takes the same ones. Each four of its threads have the same quad, and their
    rows come in pairs: thread `n` has those from `n % 4 * 2`, and then every eighth pair's."""
    locate, read_term, groups = _locator(format), term_reader(format), format.step_groups
    read_early, read_late, has_minimum = word_reader(format, 0), word_reader(format, 1), format.zero is None

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        (x, terms, count, steps), word = _known(rows), gpu.thread() & 3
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


def _tensor_float_adder(format: Floating, height: int) -> Callable[..., None]:
    """Likewise, for 16-bit weights, which a tensor core takes whole. Its sums round down, so they are kept short."""
    load = four_floats(format.dtype.name)

    @gpu.device
    def add(
        sums: Pointer, matrix: Pointer, panel: int, quad: int, rows: Rows, top: int, first: int, stride: int
    ) -> None:
        (x, _, count, steps), place = _known(rows), gpu.thread() & 3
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
