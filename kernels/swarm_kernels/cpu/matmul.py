"""Activations times a packed matrix. A task's rows are activation rows, and its column is a bundle of four panels.

A row or two are bound by memory, and a core reads fastest from several streams at once. So a bundle takes one panel
from each quarter of the matrix, and short tiles move along as many of those together as the registers allow.
With more rows arithmetic takes over, until it pays to unpack a stride of columns once for all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.integer_tiles import add_blocks
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.staging import StagedPanel
from swarm_kernels.cpu.tiles import Sums, float_heights, heights
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, IntegerFormat, StepScales
from swarm_kernels.vector import F32, I8, Pointer, Value, constant, loop, maximum, minimum, tiles, when

STREAMS = 4
_MANY_ROWS = 40
_STRIDE_COLUMNS, _FLOAT_STRIDE_BYTES = 2048, 32768  # of a panel: it stays in the cache for all the tiles
_FLOAT_BLOCK_BYTES = 256  # the floats' block, to this file
_AHEAD_BYTES = 3584  # prefetched, by all the streams that are read together
_FIRST_ACTIVATION_BYTES = 1024  # prefetched too, since another core may have written them
SCRATCH_BYTES = STREAMS * _STRIDE_COLUMNS * PANEL_ROWS * 2

Count = TypeVar("Count", int, Value)


def bundles(panels: Count) -> Count:
    return (panels + STREAMS - 1) // STREAMS


def streams_together(height: int, room: int) -> int:
    """For tiles of this height, if the registers have room for the sums of so many rows."""
    return next((count for count in (STREAMS, STREAMS // 2) if count * height <= room), 1)


class _Bundle:
    def __init__(
        self, task: Task, matrix: Pointer, out: Pointer, panels: Value, blocks: Value, block_bytes: int, isa: Isa
    ) -> None:
        self._task, self._matrix, self._out, self._panels, self._blocks = task, matrix.view(I8), out, panels, blocks
        self._block_bytes, self._isa, self._quarter = block_bytes, isa, bundles(panels)
        self.streams = (panels - task.column + self._quarter - 1) // self._quarter
        self.rows = task.end_row - task.first_row
        for stream in loop(0, self.streams):  # all at once, in case no earlier task has run on into them
            self.block(stream, constant(0)).prefetch(_AHEAD_BYTES // STREAMS, keep=isa.keeps_weights)

    def block(self, stream: Value, index: Value) -> Pointer:
        return self._matrix + (self._panel(stream) * self._blocks + index) * self._block_bytes

    def strides(self, blocks: int) -> Iterator[tuple[Value, Value]]:
        """Each one's first block and its end. There is at least one, so that a matrix without columns gives zeros."""
        for first in loop(0, maximum(self._blocks, 1), blocks):
            yield first, minimum(first + blocks, self._blocks)

    def tiles(
        self, first_block: Value, sizes: list[int], room: int = 0
    ) -> Iterator[tuple[list[Value], list[tuple[Sums, Value]]]]:
        """Some rows, with their sums so far for each stream that is read together. Stores what is added to them.

        Where the bundle has too few streams, its last is computed twice.
        """
        for top, height in tiles(self._task.first_row, self._task.end_row, sizes):
            rows, together = [top + each for each in range(height)], streams_together(height, room)
            for first in loop(0, self.streams, together):
                streams = [first, *(minimum(first + each, self.streams - 1) for each in range(1, together))]
                parts = [(Sums(self._isa, height, PANEL_ROWS), stream) for stream in streams]
                with when(first_block > 0):
                    for sums, stream in parts:
                        sums.load(self._targets(rows, stream))
                yield rows, parts
                for sums, stream in parts:
                    sums.store(self._targets(rows, stream))

    def _targets(self, rows: list[Value], stream: Value) -> list[Pointer]:
        return [self._out + (row * self._panels + self._panel(stream)) * PANEL_ROWS for row in rows]

    def _panel(self, stream: Value) -> Value:
        return self._task.column + stream * self._quarter


@dataclass
class _PackedPanel:
    """Its prefetches run on into the next panel, which is the next bundle's."""

    bundle: _Bundle
    format: IntegerFormat
    isa: Isa
    stream: Value
    together: int

    def codes(self, block: Value, step: Value) -> Iterator[Value]:
        start, step_bytes = self.bundle.block(self.stream, block), self.format.block_bytes // self.format.block_steps
        start.prefetch(step_bytes, step * step_bytes + _AHEAD_BYTES // self.together, keep=self.isa.keeps_weights)
        return self.format.unpack_codes(start, step, self.isa)

    def scales(self, block: Value) -> StepScales:
        return self.format.unpack_scales(self.bundle.block(self.stream, block), self.isa)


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
    bundle = _Bundle(task, matrix, out, panels, blocks, format.block_bytes, isa)
    row_bytes = blocks * format.block_steps * activations.block_bytes(format.group_columns)
    (x + task.first_row * row_bytes).prefetch(_FIRST_ACTIVATION_BYTES)
    packed = partial(_PackedPanel, bundle, format, isa)
    room = isa.turn_rows if format.block_steps == 1 else isa.turn_rows // 2  # a wide block's scales take registers too
    for first, end in bundle.strides(_STRIDE_COLUMNS // format.block_columns):
        with when(bundle.rows < _MANY_ROWS):
            for rows, parts in bundle.tiles(first, heights(isa.tile_rows), room):
                sources = [(sums, packed(stream, len(parts))) for sums, stream in parts]
                add_blocks(sources, [x + row * row_bytes for row in rows], first, end, format)
        with when(bundle.rows >= _MANY_ROWS):
            staged = partial(StagedPanel, task.scratch, format, first, end)
            for block in loop(first, end):
                for stream in loop(0, bundle.streams):
                    staged(stream).fill(packed(stream, STREAMS), block)
            for rows, [(sums, stream)] in bundle.tiles(first, heights(isa.staged_rows)):
                add_blocks([(sums, staged(stream))], [x + row * row_bytes for row in rows], first, end, format)


def float_matmul(
    task: Task, x: Pointer, matrix: Pointer, out: Pointer, panels: Value, blocks: Value, *, isa: Isa
) -> None:
    line_bytes = PANEL_ROWS * (4 if matrix.kind == F32 else 2)
    columns, block_columns = blocks * BLOCK_COLUMNS, _FLOAT_BLOCK_BYTES // line_bytes
    bundle = _Bundle(task, matrix, out, panels, columns // block_columns, _FLOAT_BLOCK_BYTES, isa)
    sizes = float_heights(isa, PANEL_ROWS)
    for first, end in bundle.strides(_FLOAT_STRIDE_BYTES // _FLOAT_BLOCK_BYTES):
        for rows, parts in bundle.tiles(first, sizes, sizes[0]):
            for block in loop(first, end):
                for sums, stream in parts:
                    lines = bundle.block(stream, block).view(matrix.kind)
                    lines.prefetch(_FLOAT_BLOCK_BYTES, _AHEAD_BYTES // len(parts), keep=isa.keeps_weights)
                    for column in range(block_columns):
                        numbers = [x + row * columns + block * block_columns + column for row in rows]
                        sums.add_outer_product(numbers, lines + column * PANEL_ROWS)
