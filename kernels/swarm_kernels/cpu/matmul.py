"""Activations times a packed matrix. A task's rows are activation rows, and its column is a bundle of four panels.

A few rows are bound by memory, and a core reads fastest from several streams at once. So a bundle takes one panel from
each quarter of the matrix, and moves along them in strides, while it prefetches the next stride of all four evenly.
Bytes and floats take so little work that one row would catch up with the prefetches, so its strides are tiny.
With more rows arithmetic takes over, until it pays to unpack a long stride once for all rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.compiler import Task
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.staging import StagedPanel
from swarm_kernels.cpu.tiles import CHUNK_COLUMNS, Panel, Sums, float_heights, heights
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, IntegerFormat, StepCodes, StepScales
from swarm_kernels.vector import F32, I8, Pointer, Value, constant, loop, maximum, minimum, select, tiles, when

STREAMS = 4
_MANY_ROWS = 40
_LONG_STRIDE_COLUMNS = 2048  # a short one is a chunk
_LEAST_STRIDE_BYTES, _MOST_STRIDE_BYTES = 512, 32768  # of floats
_FLOAT_COLUMNS = 8  # the floats' block, to this file
_BUSY_FLOAT_ROWS, _BUSY_AHEAD_BYTES = 5, 2048  # a tile this tall is bound by arithmetic, and one stream feeds it
_SLACK_BYTES = 512  # prefetched beyond the next stride
SCRATCH_BYTES = STREAMS * _LONG_STRIDE_COLUMNS * PANEL_ROWS * 2

Count = TypeVar("Count", int, Value)


def bundles(panels: Count) -> Count:
    return (panels + STREAMS - 1) // STREAMS


class _Stride(NamedTuple):
    first: Value
    end: Value
    usual_blocks: Value | int  # a panel's last stride may have fewer


class _Bundle:
    def __init__(
        self, task: Task, matrix: Pointer, out: Pointer, panels: Value, blocks: Value, block_bytes: int, isa: Isa
    ) -> None:
        self._task, self._matrix, self._out, self._panels, self._blocks = task, matrix.view(I8), out, panels, blocks
        self._block_bytes, self._isa, self._quarter = block_bytes, isa, bundles(panels)
        self.streams = (panels - task.column + self._quarter - 1) // self._quarter
        self.rows = task.end_row - task.first_row

    def block(self, stream: Value | int, index: Value | int) -> Pointer:
        return self._matrix + (self._panel(stream) * self._blocks + index) * self._block_bytes

    def strides(self, blocks: Value | int) -> Iterator[_Stride]:
        """At least one, so that a matrix without columns gives zeros."""
        for first in loop(0, maximum(self._blocks, 1), blocks):
            yield _Stride(first, minimum(first + blocks, self._blocks), blocks)

    def tiles(self, stride: _Stride, sizes: list[int]) -> Iterator[tuple[Sums, list[Value], Value]]:
        """Each tile's sums over the earlier strides, with its rows and its stream. Stores what is added to them."""
        for top, height in tiles(self._task.first_row, self._task.end_row, sizes):
            rows = [top + each for each in range(height)]
            for stream in loop(0, self.streams):
                sums = Sums(self._isa, height, PANEL_ROWS)
                targets = [self._out + (row * self._panels + self._panel(stream)) * PANEL_ROWS for row in rows]
                with when(stride.first > 0):
                    sums.load(targets)
                yield sums, rows, stream
                sums.store(targets)

    def read_ahead(self, stride: _Stride, stream: Value, piece: Value, block_pieces: int) -> None:
        """On reading this piece of a stream, prefetches a quarter as much of each stream's next stride.

        In a bundle with fewer streams, each also fetches the quarters of its own that the absent ones would have.
        """
        quarter_bytes, pieces = self._block_bytes // block_pieces // STREAMS, (stride.end - stride.first) * block_pieces
        ahead_bytes = (piece - stride.first * block_pieces) * quarter_bytes + stride.usual_blocks * self._block_bytes
        for each in map(constant, range(STREAMS)):
            present = each < self.streams
            target, quarter = select(present, each, stream), select(present, stream, each)
            self.block(target, stride.first).prefetch(
                quarter_bytes, quarter * pieces * quarter_bytes + ahead_bytes + _SLACK_BYTES
            )

    def _panel(self, stream: Value | int) -> Value:
        return self._task.column + stream * self._quarter


@dataclass
class _PackedPanel:
    bundle: _Bundle
    format: IntegerFormat
    isa: Isa
    stride: _Stride
    stream: Value

    def codes(self, block: Value) -> Iterator[StepCodes]:
        steps = self.format.block_steps
        for step, words in self.format.unpack_codes(self.bundle.block(self.stream, block), self.isa):
            self.bundle.read_ahead(self.stride, self.stream, block * steps + step, steps)
            yield step, words

    def scales(self, block: Value) -> Iterator[StepScales]:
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
    packed = partial(_PackedPanel, bundle, format, isa)

    def sweep(stride: _Stride, tallest: int, panel: Callable[[Value], Panel]) -> None:
        for sums, rows, stream in bundle.tiles(stride, heights(tallest)):
            sums.add_blocks([x + row * row_bytes for row in rows], panel(stream), stride.first, stride.end, format)

    with when(bundle.rows < _MANY_ROWS):
        short = CHUNK_COLUMNS // format.block_columns
        for stride in bundle.strides(short if format.largest_code < 128 else minimum(bundle.rows * bundle.rows, short)):
            sweep(stride, isa.tile_rows, partial(packed, stride))
    with when(bundle.rows >= _MANY_ROWS):
        for stride in bundle.strides(_LONG_STRIDE_COLUMNS // format.block_columns):
            staged = partial(StagedPanel, task.scratch, format, stride.first, stride.end)
            for block in loop(stride.first, stride.end):
                for stream in loop(0, bundle.streams):
                    staged(stream).fill(packed(_Stride(block, block + 1, 1), stream), block)
            sweep(stride, isa.staged_rows, staged)


def float_matmul(
    task: Task, x: Pointer, matrix: Pointer, out: Pointer, panels: Value, blocks: Value, *, isa: Isa
) -> None:
    columns, block_bytes = blocks * BLOCK_COLUMNS, _FLOAT_COLUMNS * PANEL_ROWS * (4 if matrix.kind == F32 else 2)
    bundle = _Bundle(task, matrix, out, panels, columns // _FLOAT_COLUMNS, block_bytes, isa)
    stride_bytes = minimum(_LEAST_STRIDE_BYTES * bundle.rows * bundle.rows, _MOST_STRIDE_BYTES)
    for stride in bundle.strides(stride_bytes // block_bytes):
        for sums, rows, stream in bundle.tiles(stride, float_heights(isa, PANEL_ROWS)):
            for block in loop(stride.first, stride.end):
                lines = bundle.block(stream, block).view(matrix.kind)
                if len(rows) < _BUSY_FLOAT_ROWS:
                    bundle.read_ahead(stride, stream, block, 1)
                else:
                    lines.prefetch(block_bytes, _BUSY_AHEAD_BYTES)
                for column in range(_FLOAT_COLUMNS):
                    numbers = [x + row * columns + block * _FLOAT_COLUMNS + column for row in rows]
                    sums.add_outer_product(numbers, lines + column * PANEL_ROWS)
