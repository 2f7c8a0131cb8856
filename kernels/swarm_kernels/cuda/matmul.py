"""Rows times up to three matrices, in one launch. Rows come in groups, one for each expert, as on the CPU.

A few rows are bound by memory, so a whole block shares out one panel's columns. With more, a warp keeps a tile of
results, on tensor cores if the card has some for that format. If not, unquantized prompts go to cuBLAS.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from swarm_kernels.cuda.card import BYTE_TENSORS, FLOAT_TENSORS, WARP, Argument, Call, Capability, Launch, Most, Region
from swarm_kernels.cuda.cublas import CUBLAS_ROWS, through_cublas
from swarm_kernels.cuda.lanes import ZERO, Float, Pointer, begin, gpu, natural
from swarm_kernels.cuda.tensor_tiles import tensor_adder
from swarm_kernels.cuda.tiles import Rows, adder, pieces
from swarm_kernels.cuda.unpacking import QUADS
from swarm_kernels.formats.floating import Floating
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Format
from swarm_kernels.jobs import GROUP_WORDS, MATRICES

TALLEST = 64  # the most rows that a warp takes
_SHORT = 4
_MOST_WARPS = 16  # in a block
_BUSY_WARPS = 2048  # they keep the largest card busy, unless they mostly wait for its memory
_WARP_QUADS = WARP // QUADS  # threads of a warp with the same quad

Part = tuple[Region, Region, int]  # a matrix, its result, and the panels of one expert


def has_tensor_cores(capability: Capability, format: Format) -> bool:
    return format.name != "f32" and capability >= (FLOAT_TENSORS if isinstance(format, Floating) else BYTE_TENSORS)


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
    tensor_cores: bool,
    band: Region | None,
) -> Iterator[Call]:
    """`band` is the scratch memory for cuBLAS, if that can serve."""
    rows, is_float = most.rows, isinstance(format, Floating)
    if band and isinstance(format, Floating) and rows >= CUBLAS_ROWS:
        for part in parts:
            yield from through_cublas(rows, x, *part, band, format, columns)
        return
    steps, panels, most_groups = columns // BLOCK_COLUMNS, sum(part[2] for part in parts), min(experts, rows)
    spares = ((*parts[0][:2], 0),) * (MATRICES - len(parts))  # so that one kernel serves all
    arguments = (int(most.routed), used, groups, group_count), (x, terms, rows, steps), parts + spares
    size = _Size(-(-rows // most_groups), panels, most_groups, steps)
    if size.rows > (16 if not tensor_cores else 1 if is_float else _SHORT):
        yield _in_tiles(size, format, tensor_cores, arguments)
    else:
        yield _by_panel(size, format, arguments)


class _Size(NamedTuple):
    rows: int  # of a usual group. Blocks go on to any further ones
    panels: int
    groups: int
    steps: int


def _by_panel(size: _Size, format: Format, arguments: tuple[Argument, ...]) -> Launch:
    height, wanted, most = (1, 16 * _BUSY_WARPS, _MOST_WARPS) if size.rows == 1 else (_SHORT, _BUSY_WARPS, 8)
    warps = _warps_each(size.panels * size.groups, wanted, min(most, 1 + pieces(format, size.steps) // _WARP_QUADS))
    blocks, constants = (-(-size.rows // height), size.panels, size.groups), {"format": format, "height": height}
    return Launch(_shared_out, constants, blocks, warps * WARP, arguments, warps * height * PANEL_ROWS, 2)


def _in_tiles(size: _Size, format: Format, tensor_cores: bool, arguments: tuple[Argument, ...]) -> Launch:
    height = 8 if not tensor_cores else 2 if size.rows <= 8 else 4 if size.rows <= 32 else TALLEST // 4
    tiles, pairs = -(-size.rows // (4 * height)), size.panels // 2
    warps = min(_MOST_WARPS if height < 8 else 8, 1 << size.steps.bit_length())
    splits = _warps_each(tiles * pairs * size.groups, _BUSY_WARPS, warps)
    blocks, threads = (tiles, -(-pairs * splits // warps), size.groups), warps * WARP
    constants = {"format": format, "height": height, "tensor_cores": tensor_cores}
    return Launch(_tiled, constants, blocks, threads, (*arguments, splits), 2 * height * threads)


def _warps_each(tasks: int, wanted: int, most: int) -> int:
    """The power of two that gives the card more than the `wanted` warps in all, or else the `most`."""
    return min(most, 1 << (wanted // tasks).bit_length())


@gpu.device
def _find(parts: Any, panel: int) -> Any:
    """The part that a panel of the launch belongs to, and its number there."""
    part = parts[0]
    for index in range(1, MATRICES):
        if panel >= part[2]:
            panel, part = panel - part[2], parts[index]
    return gpu.on_card(part[0]), gpu.on_card(part[1]), natural(part[2]), natural(panel)


@gpu.device
def _begin(grouping: Any) -> tuple[int, int, int]:
    """This block's expert, and the bounds of its rows."""
    (routed, used, groups, group_count), index = grouping, gpu.block()[2]
    begin(routed)
    at, exists = index * GROUP_WORDS, index < group_count[0]
    expert, first, end = groups[at], groups[at + 1], min(groups[at + 2], used[0])
    return natural(expert), natural(first), natural(end if exists else first)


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

    def kernel(grouping: Any, rows: Rows, parts: Any) -> None:
        (tile, number, _), me, shared = gpu.block(), gpu.thread(), gpu.shared_floats()
        (matrix, out, panels, panel), (expert, first, end) = _find(parts, number), _begin(grouping)
        for top in gpu.each(first + tile * height, end, gpu.blocks()[0] * height):
            sums = gpu.local_floats(sum_count)
            add(sums, matrix, expert * panels + panel, me & 3, rows, top, me >> 2, gpu.threads() >> 2)
            gpu.await_earlier()
            for row in range(height):
                total = _sum_over_warp(sums[4 * row], sums[4 * row + 1], sums[4 * row + 2], sums[4 * row + 3])
                if me & 16 == 0:
                    shared[((me >> 5) * height + row) * PANEL_ROWS + 4 * (me & 3) + (me >> 2 & 3)] = total
            gpu.sync()
            for i in gpu.each(me, min(height, end - top) * PANEL_ROWS, gpu.threads()):
                total = ZERO
                for warp in range(_MOST_WARPS):
                    total += shared[warp * height * PANEL_ROWS + i] if warp < gpu.threads() >> 5 else ZERO
                out[((top + (i >> 4)) * panels + panel) * PANEL_ROWS + (i & 15)] = total
            gpu.sync()

    return kernel


@cache
def _tiled(format: Format, height: int, tensor_cores: bool) -> Callable[..., None]:
    """A warp takes two panels and `4 * height` rows. A team of `splits` warps shares out their columns."""
    add, sum_count = (tensor_adder if tensor_cores else adder)(format, height), 4 * height

    @gpu.device
    def merge(sums: Pointer, split: int, splits: int) -> None:
        """Into the first warp of each team: again and again, the later half hands its sums to the earlier."""
        shared, team, half = gpu.shared_floats(), gpu.thread() // WARP // natural(splits), splits >> 1
        while half:
            place = (team * half + (split & half - 1)) * WARP * sum_count + gpu.thread() % WARP
            if half <= split < 2 * half:
                for i in range(sum_count):
                    shared[place + i * WARP] = sums[i]
            gpu.sync()
            if split < half:
                for i in range(sum_count):
                    sums[i] += shared[place + i * WARP]
            gpu.sync()
            half >>= 1

    def kernel(grouping: Any, rows: Rows, parts: Any, splits: int) -> None:
        (tile, number, _), me = gpu.block(), gpu.thread()
        (team, split), quad = divmod(natural(number * gpu.threads() + me) >> 5, natural(splits)), me >> 2 & 3
        (matrix, out, panels, pair), (expert, first, end) = _find(parts, 2 * team), _begin(grouping)
        panel = pair + (me >> 4 & 1)
        gpu.await_earlier()
        for top in gpu.each(first + tile * 4 * height, end, gpu.blocks()[0] * 4 * height):
            sums, own = gpu.local_floats(sum_count), top + (me & 3) * (2 if tensor_cores else height)
            if pair < panels:
                add(sums, matrix, expert * panels + panel, quad, rows, own, split, splits)
            merge(sums, split, splits)
            for row in range(height):
                at = own + (4 * (row & -2) + (row & 1) if tensor_cores else row)
                if split == 0 and pair < panels and at < end:
                    for i in range(4):
                        out[(at * panels + panel) * PANEL_ROWS + 4 * quad + i] = sums[4 * row + i]

    return kernel
