"""Rows times up to three matrices, in one launch. Rows come in groups, one for each expert, as on the CPU.

A few rows are bound by memory, so a whole block shares out one panel's columns. With many, each thread keeps a tile
to itself over all columns. Unquantized weights then go to cuBLAS, a band at a time, widened to float32.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from swarm_kernels.cuda.card import BLOCK_THREADS, WARP, Call, Gemm, Launch, Most, Region
from swarm_kernels.cuda.lanes import ZERO, Float, Pointer, four_floats, gpu
from swarm_kernels.cuda.tiles import adder, pieces
from swarm_kernels.cuda.unpacking import QUADS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Format
from swarm_kernels.jobs import GROUP_WORDS, MATRICES

BAND_FLOATS = 32 << 20
TILED_ROWS, CUBLAS_ROWS = 128, 32  # from so many on
_SHORT, _TALL = 4, 8  # tile heights
_TILED_WARPS = 4
_WARP_QUADS = WARP // QUADS  # threads of a warp with the same quad

Part = tuple[Region, Region, int]  # a matrix, its result, and the panels of one expert


def launches(
    most: Most,
    used: Region,
    groups: Region,
    group_count: Region,
    x: Region,
    terms: Region,
    *parts: Part,
    format: Format,
    columns: int,
    experts: int,
    band: Region | None,
) -> Iterator[Call]:
    """`band` is the scratch memory for cuBLAS, if that can serve."""
    rows = most.rows
    if band and isinstance(format, Floating) and rows >= CUBLAS_ROWS:
        for part in parts:
            yield from _through_cublas(rows, x, part, band, format, columns)
        return
    steps, panels, most_groups = columns // BLOCK_COLUMNS, sum(part[2] for part in parts), min(experts, rows)
    spares = ((*parts[0][:2], 0),) * (MATRICES - len(parts))  # so that one kernel serves all
    arguments, usual_rows = (used, groups, group_count, x, terms, steps, parts + spares), -(-rows // most_groups)
    if usual_rows >= TILED_ROWS:
        blocks = -(-usual_rows // (_TALL * _TILED_WARPS)), -(-panels // _WARP_QUADS), most_groups
        yield Launch(_tiled, {"format": format}, blocks, _TILED_WARPS * WARP, arguments)
    else:
        height = 1 if usual_rows == 1 else _SHORT
        warps = min(BLOCK_THREADS // WARP, 1 + pieces(format, steps) // (2 * _WARP_QUADS))
        blocks, constants = (-(-usual_rows // height), panels, most_groups), {"format": format, "height": height}
        yield Launch(_shared_out, constants, blocks, warps * WARP, arguments, warps * height * PANEL_ROWS)


@gpu.device
def _find(parts: Any, panel: int) -> Any:
    """The part that a panel of the launch belongs to, and its number there."""
    part = parts[0]
    for index in range(1, MATRICES):
        if panel >= part[2]:
            panel, part = panel - part[2], parts[index]
    return part[0], part[1], part[2], panel


@gpu.device
def _group(used: Pointer, groups: Pointer, group_count: Pointer, index: int) -> tuple[int, int, int]:
    """The expert, and the bounds of its rows."""
    at, exists = index * GROUP_WORDS, index < group_count[0]
    expert, first, end = groups[at], groups[at + 1], min(groups[at + 2], used[0])
    return expert, first, end if exists else first


@gpu.device
def _sum_over_warp(a: Float, b: Float, c: Float, d: Float) -> Float:
    """Of the threads with this one's quad. Each exchange halves the rows that a thread cares for, down to row
    `thread // 4 % 4` of its quad."""
    odd, late = gpu.thread() & 4, gpu.thread() & 8
    low = (b if odd else a) + gpu.swap(a if odd else b, 4)
    high = (d if odd else c) + gpu.swap(c if odd else d, 4)
    total = (high if late else low) + gpu.swap(low if late else high, 8)
    return total + gpu.swap(total, 16)


@cache
def _shared_out(format: Format, height: int) -> Callable[..., None]:
    add, sum_count = adder(format, height), 4 * height

    def kernel(
        used: Pointer, groups: Pointer, group_count: Pointer, x: Pointer, terms: Pointer, steps: int, parts: Any
    ) -> None:
        (tile, number, group), me, shared = gpu.block(), gpu.thread(), gpu.shared_floats()
        matrix, out, panels, panel = _find(parts, number)
        expert, first, end = _group(used, groups, group_count, group)
        for top in range(first + tile * height, end, gpu.blocks()[0] * height):
            sums, rows = gpu.local_floats(sum_count), gpu.local_ints(height)
            for row in range(height):
                rows[row] = min(top + row, end - 1)
            add(sums, matrix, expert * panels + panel, me & 3, x, terms, rows, steps, me >> 2, gpu.threads() >> 2)
            for row in range(height):
                total = _sum_over_warp(sums[4 * row], sums[4 * row + 1], sums[4 * row + 2], sums[4 * row + 3])
                if me & 16 == 0:
                    shared[((me >> 5) * height + row) * PANEL_ROWS + 4 * (me & 3) + (me >> 2 & 3)] = total
            gpu.sync()
            for i in range(me, min(height, end - top) * PANEL_ROWS, gpu.threads()):
                total = ZERO
                for warp in range(gpu.threads() >> 5):
                    total += shared[warp * height * PANEL_ROWS + i]
                out[((top + (i >> 4)) * panels + panel) * PANEL_ROWS + (i & 15)] = total
            gpu.sync()

    return kernel


@cache
def _tiled(format: Format) -> Callable[..., None]:
    """A warp's threads share its rows, and a block's warps share eight panels, both through the cache."""
    add, sum_count = adder(format, _TALL), 4 * _TALL

    def kernel(
        used: Pointer, groups: Pointer, group_count: Pointer, x: Pointer, terms: Pointer, steps: int, parts: Any
    ) -> None:
        (tile, number, group), me = gpu.block(), gpu.thread()
        matrix, out, panels, panel = _find(parts, number * _WARP_QUADS + (me >> 2 & 7))
        expert, first, end = _group(used, groups, group_count, group)
        if panel >= panels:
            return
        for top in range(
            first + (tile * _TILED_WARPS + (me >> 5)) * _TALL, end, gpu.blocks()[0] * _TILED_WARPS * _TALL
        ):
            sums, rows = gpu.local_floats(sum_count), gpu.local_ints(_TALL)
            for row in range(_TALL):
                rows[row] = min(top + row, end - 1)
            add(sums, matrix, expert * panels + panel, me & 3, x, terms, rows, steps, 0, 1)
            for row in range(_TALL):
                if top + row < end:
                    for i in range(4):
                        out[((top + row) * panels + panel) * PANEL_ROWS + 4 * (me & 3) + i] = sums[4 * row + i]

    return kernel


def _through_cublas(rows: int, x: Region, part: Part, band: Region, format: Floating, columns: int) -> Iterator[Call]:
    matrix, out, panels = part
    most = band.shape[0] // (PANEL_ROWS * columns)
    for first in range(0, panels, most):
        count = min(most, panels - first)
        arguments = matrix[first * PANEL_ROWS * columns :], band, columns
        blocks = columns // BLOCK_COLUMNS, count, 1
        yield Launch(_widen, {"kind": format.dtype.name}, blocks, BLOCK_COLUMNS * QUADS, arguments)
        yield Gemm(x, band, out[first * PANEL_ROWS :], rows, columns, count * PANEL_ROWS, panels * PANEL_ROWS)


@cache
def _widen(kind: str) -> Callable[..., None]:
    load = four_floats(kind)

    def kernel(matrix: Pointer, band: Pointer, columns: int) -> None:
        """From (panels, columns, 16) to (columns, panels * 16)."""
        (step, panel, _), row = gpu.block(), 4 * (gpu.thread() & 3)
        column = step * BLOCK_COLUMNS + (gpu.thread() >> 2)
        at = (column * gpu.blocks()[1] + panel) * PANEL_ROWS + row
        band[at], band[at + 1], band[at + 2], band[at + 3] = load(matrix, (panel * columns + column) * PANEL_ROWS + row)

    return kernel
