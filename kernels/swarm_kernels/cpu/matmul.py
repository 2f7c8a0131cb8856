"""Activations times a packed matrix. A task's rows are activation rows, and its columns are panels.

A few rows are bound by memory, so they read each panel once, straight through. Many rows are bound by arithmetic,
so they work through a piece of the matrix that stays in cache, unpacked once for all of them.
"""

from collections.abc import Callable, Iterator

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.tiles import Sums, float_heights, heights
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Codes, IntegerFormat, Scales
from swarm_kernels.vector import F32, Pointer, Value, constant, loop, maximum, minimum, select, tiles, when

TASK_PANELS = 4
_CACHED_COLUMNS = 2048
_STAGING_ROWS = 24  # from here on, unpacking beforehand pays
_PREFETCH_BYTES = 2048
SCRATCH_BYTES = TASK_PANELS * _CACHED_COLUMNS * PANEL_ROWS * 2

AddBlock = Callable[[Sums, list[Value], Value, Value], None]  # (sums, rows, panel, block)


def integer_matmul(
    task: Task,
    x: Pointer,
    matrix: Pointer,
    out: Pointer,
    blocks: Value,
    out_width: Value,
    *,
    format: IntegerFormat,
    isa: Isa,
) -> None:
    x_block_bytes = activations.block_bytes(format.group_columns) * format.block_columns // BLOCK_COLUMNS

    def unpack(panel: Value, block: Value) -> Iterator[Codes | Scales]:
        packed = matrix + (panel * blocks + block) * format.block_bytes
        packed.prefetch(format.block_bytes, _PREFETCH_BYTES)
        return format.unpack(packed, isa.read)

    def adder(weights: Callable[[Value, Value], Iterator[Codes | Scales]]) -> AddBlock:
        return lambda sums, rows, panel, block: sums.add_block(
            [x + (row * blocks + block) * x_block_bytes for row in rows], weights(panel, block), format
        )

    many = (task.end_row - task.first_row >= _STAGING_ROWS) & (blocks > 0)
    with when(many.equals(0)):
        _sweep(task, out, out_width, constant(0), blocks, heights(isa.tile_rows), adder(unpack), isa)
    with when(many):
        piece = _CACHED_COLUMNS // format.block_columns
        for first in loop(0, blocks, piece):
            end = minimum(first + piece, blocks)
            _sweep(
                task, out, out_width, first, end, heights(isa.staged_rows), adder(_stage(task, first, end, unpack)), isa
            )


def float_matmul(
    task: Task, x: Pointer, matrix: Pointer, out: Pointer, blocks: Value, out_width: Value, *, isa: Isa
) -> None:
    def add_block(sums: Sums, rows: list[Value], panel: Value, block: Value) -> None:
        for first in loop(block * BLOCK_COLUMNS, (block + 1) * BLOCK_COLUMNS, 4):
            lines = matrix + (panel * blocks * BLOCK_COLUMNS + first) * PANEL_ROWS
            lines.prefetch(4 * PANEL_ROWS * (4 if matrix.kind == F32 else 2), _PREFETCH_BYTES)
            for i in range(4):
                sums.add_outer_product(
                    [x + row * blocks * BLOCK_COLUMNS + first + i for row in rows], lines + i * PANEL_ROWS
                )

    sizes, at_least_one = float_heights(isa, PANEL_ROWS), maximum(blocks, 1)
    piece = select(task.end_row - task.first_row > sizes[0], _CACHED_COLUMNS // 2 // BLOCK_COLUMNS, at_least_one)
    for first in loop(0, at_least_one, piece):
        _sweep(task, out, out_width, first, minimum(first + piece, blocks), sizes, add_block, isa)


def _sweep(
    task: Task, out: Pointer, out_width: Value, first: Value, end: Value, sizes: list[int], add: AddBlock, isa: Isa
) -> None:
    """Adds the product over some blocks to that over the blocks before them."""
    for top, height in tiles(task.first_row, task.end_row, sizes):
        rows = [top + each for each in range(height)]
        for panel in loop(task.first_column, task.end_column):
            sums, targets = Sums(isa, height, PANEL_ROWS), [out + row * out_width + panel * PANEL_ROWS for row in rows]
            with when(first > 0):
                sums.load(targets)
            for block in loop(first, end):
                add(sums, rows, panel, block)
            sums.store(targets)


def _stage(
    task: Task, first: Value, end: Value, unpack: Callable[[Value, Value], Iterator[Codes | Scales]]
) -> Callable[[Value, Value], Iterator[Codes | Scales]]:
    """Unpacks some blocks of the task's panels into scratch memory, and returns what reads them back."""

    def slots(panel: Value, block: Value) -> Iterator[Pointer]:
        count = sum(isinstance(field, Value) for item in items for field in item)
        start = task.scratch + ((panel - task.first_column) * (end - first) + block - first) * (64 * count)
        return (start + 64 * index for index in range(count))

    for panel in loop(task.first_column, task.end_column):
        for block in loop(first, end):
            items = list(unpack(panel, block))
            vectors = (field for item in items for field in item if isinstance(field, Value))
            for slot, vector in zip(slots(panel, block), vectors, strict=True):
                slot[0] = vector

    def read_back(panel: Value, block: Value) -> Iterator[Codes | Scales]:
        places = slots(panel, block)
        for item in items:
            yield item._make(next(places).view(f.kind).load(f.lanes) if isinstance(f, Value) else f for f in item)

    return read_back
