"""Activations times a packed matrix. A task's rows are activation rows, and its column is a bundle of four panels.

A few rows are bound by memory. A core reads fastest from several streams at once, so a bundle takes one panel from
each quarter of the matrix, and the task moves along all four in short strides. With more rows arithmetic takes over
and the strides grow, until it pays to unpack each once for all rows.
"""

from collections.abc import Callable, Iterator

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.tiles import Sums, float_heights, heights
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Codes, IntegerFormat, Scales
from swarm_kernels.vector import F32, Pointer, Value, loop, maximum, minimum, tiles, when

STREAMS = 4
_SHORT_STRIDE_BYTES, _LONG_STRIDE_COLUMNS = 600, 2048
_MANY_ROWS = 24
_PREFETCH_BYTES = 1024
SCRATCH_BYTES = STREAMS * _LONG_STRIDE_COLUMNS * PANEL_ROWS * 2

Unpack = Callable[[Value, Value], Iterator[Codes | Scales]]  # (stream, block)
AddBlock = Callable[[Sums, list[Value], Value, Value], None]  # (sums, rows, stream, block)


def bundles(panels: int) -> int:
    """An odd number, or the streams would lie a large power of two apart and fight over the same cache sets."""
    return panels and -(-panels // STREAMS) | 1


class _Bundle:
    def __init__(self, task: Task, out: Pointer, panels: Value, blocks: Value, isa: Isa) -> None:
        self.task, self.out, self.panels, self.blocks, self.isa = task, out, panels, blocks, isa
        self.quarter = (panels + STREAMS - 1) // STREAMS | 1  # as in `bundles`
        self.streams = (panels - task.column + self.quarter - 1) // self.quarter
        self.rows = task.end_row - task.first_row

    def panel(self, stream: Value) -> Value:
        return self.task.column + stream * self.quarter

    def strides(self, blocks: Value | int) -> Iterator[tuple[Value, Value]]:
        """At least one, so that a matrix without columns gives zeros."""
        for first in loop(0, maximum(self.blocks, 1), blocks):
            yield first, minimum(first + blocks, self.blocks)

    def sweep(self, first: Value, end: Value, sizes: list[int], add: AddBlock) -> None:
        """Adds the product over some blocks to that over the blocks before them."""
        for top, height in tiles(self.task.first_row, self.task.end_row, sizes):
            rows = [top + each for each in range(height)]
            for stream in loop(0, self.streams):
                sums = Sums(self.isa, height, PANEL_ROWS)
                targets = [self.out + (row * self.panels + self.panel(stream)) * PANEL_ROWS for row in rows]
                with when(first > 0):
                    sums.load(targets)
                for block in loop(first, end):
                    add(sums, rows, stream, block)
                sums.store(targets)


def integer_matmul(
    task: Task,
    x: Pointer,
    matrix: Pointer,
    out: Pointer,
    panels: Value,
    blocks: Value,
    *,
    format: IntegerFormat,
    isa: Isa,
) -> None:
    blocks *= format.block_steps  # from here on, a block is 32 columns
    bundle, block_bytes = _Bundle(task, out, panels, blocks, isa), format.block_bytes // format.block_steps
    x_block_bytes = activations.block_bytes(format.group_columns)

    def unpack(stream: Value, block: Value) -> Iterator[Codes | Scales]:
        step = bundle.panel(stream) * blocks + block
        (matrix + step * block_bytes).prefetch(block_bytes, _PREFETCH_BYTES)
        return format.unpack(matrix, step, isa)

    def adder(weights: Unpack) -> AddBlock:
        return lambda sums, rows, stream, block: sums.add_block(
            [x + (row * blocks + block) * x_block_bytes for row in rows], weights(stream, block), format
        )

    stride_bytes = _SHORT_STRIDE_BYTES * min(format.block_steps, 2)  # wide blocks cost more to find one's place in
    staged = (bundle.rows >= _MANY_ROWS) & (format.largest_code < 128)  # whole bytes need no unpacking
    with when(staged.equals(0)):
        for first, end in bundle.strides(max(1, stride_bytes // block_bytes) * bundle.rows * bundle.rows):
            bundle.sweep(first, end, heights(isa.tile_rows), adder(unpack))
    with when(staged):
        for first, end in bundle.strides(_LONG_STRIDE_COLUMNS // BLOCK_COLUMNS):
            bundle.sweep(first, end, heights(isa.staged_rows), adder(_stage(bundle, first, end, unpack)))


def float_matmul(
    task: Task, x: Pointer, matrix: Pointer, out: Pointer, panels: Value, blocks: Value, *, isa: Isa
) -> None:
    bundle, columns = _Bundle(task, out, panels, blocks, isa), blocks * BLOCK_COLUMNS

    def add_block(sums: Sums, rows: list[Value], stream: Value, block: Value) -> None:
        for first in loop(block * BLOCK_COLUMNS, (block + 1) * BLOCK_COLUMNS, 4):
            lines = matrix + (bundle.panel(stream) * columns + first) * PANEL_ROWS
            lines.prefetch(4 * PANEL_ROWS * (4 if matrix.kind == F32 else 2), _PREFETCH_BYTES)
            for i in range(4):
                sums.add_outer_product([x + row * columns + first + i for row in rows], lines + i * PANEL_ROWS)

    for first, end in bundle.strides(minimum(bundle.rows * bundle.rows, _LONG_STRIDE_COLUMNS // 2 // BLOCK_COLUMNS)):
        bundle.sweep(first, end, float_heights(isa, PANEL_ROWS), add_block)


def _stage(bundle: _Bundle, first: Value, end: Value, unpack: Unpack) -> Unpack:
    """Unpacks some blocks of the bundle into scratch memory, and returns what reads them back."""

    def slots(stream: Value, block: Value) -> Iterator[Pointer]:
        count = sum(isinstance(field, Value) for item in items for field in item)
        start = bundle.task.scratch + (stream * (end - first) + block - first) * (64 * count)
        return (start + 64 * index for index in range(count))

    for block in loop(first, end):
        for stream in loop(0, bundle.streams):
            items = list(unpack(stream, block))
            vectors = (field for item in items for field in item if isinstance(field, Value))
            for slot, vector in zip(slots(stream, block), vectors, strict=True):
                slot[0] = vector

    def read_back(stream: Value, block: Value) -> Iterator[Codes | Scales]:
        places = slots(stream, block)

        def load(like: Value) -> Value:
            return next(places).view(like.kind).load(like.lanes)

        for item in items:
            if isinstance(item, Codes):
                yield Codes(item.word, load(item.codes))
            else:
                yield Scales(*(load(each) for each in item if each is not None))

    return read_back
