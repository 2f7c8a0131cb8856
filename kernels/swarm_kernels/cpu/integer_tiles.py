"""The inner loops for quantized weights: a step of 32 columns is multiplied in integers, and then scaled."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.tiles import Sums
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, IntegerFormat, Scales, StepScales
from swarm_kernels.vector import F32, I32, Pointer, Value, fma, local, loop, minimum

_CHUNK_COLUMNS = 256


class Panel(Protocol):
    """Quantized weights, as a tile reads them."""

    def codes(self, block: Value, step: Value) -> Iterator[Value]: ...

    def scales(self, block: Value) -> StepScales: ...


def add_blocks(
    tiles: Sequence[tuple[Sums, Panel]], x: Sequence[Pointer], first: Value, end: Value, format: IntegerFormat
) -> None:
    """Adds to each tile the rows of quantized activations times some blocks of its panel."""
    if len(tiles) == 1:
        _add_in_chunks(*tiles[0], x, first, end, format)
    else:
        _add_in_turns(tiles, x, first, end, format)


def _add_in_turns(
    tiles: Sequence[tuple[Sums, Panel]], x: Sequence[Pointer], first: Value, end: Value, format: IntegerFormat
) -> None:
    """Short tiles are bound by memory. They take a step each, so that their panels flow in together and evenly."""
    products = [_Products(sums, x, panel, format, 1) for sums, panel in tiles]
    for block in loop(first, end):
        scales = [panel.scales(block) for _, panel in tiles]
        for step in loop(0, format.block_steps):
            for each, of_step in zip(products, scales, strict=True):
                each.multiply(block, step, 0)
                each.scale(block, step, 0, of_step(step))


def _add_in_chunks(
    sums: Sums, panel: Panel, x: Sequence[Pointer], first: Value, end: Value, format: IntegerFormat
) -> None:
    """A tall tile multiplies several steps before it scales them.

    In one loop, the long chain from a product to its float would hold up the next products, and both kinds of sum would
    fight over the registers.
    """
    products = _Products(sums, x, panel, format, _CHUNK_COLUMNS // BLOCK_COLUMNS)
    chunk_blocks, steps = _CHUNK_COLUMNS // format.block_columns, format.block_steps
    for start in loop(first, end, chunk_blocks):
        count = minimum(end - start, chunk_blocks)
        for block in loop(0, count):
            for step in loop(0, steps):
                products.multiply(start + block, step, block * steps + step)
        for block in loop(0, count):
            of_step = panel.scales(start + block)
            for step in loop(0, steps):
                products.scale(start + block, step, block * steps + step, of_step(step))


class _Products:
    """A tile's integer products, which wait to be scaled in a slot for each step."""

    def __init__(self, sums: Sums, x: Sequence[Pointer], panel: Panel, format: IntegerFormat, slots: int) -> None:
        self._sums, self._x, self._panel, self._format = sums, x, panel, format
        self._totals = local(I32, slots * format.step_groups * len(x) * PANEL_ROWS)

    def multiply(self, block: Value, step: Value, slot: Value | int) -> None:
        isa, starts, format = self._sums.isa, self._sums.starts, self._format
        x, words = self._inputs(block, step), enumerate(self._panel.codes(block, step))
        for group in range(format.step_groups):
            totals = [[_GroupSum(isa, format) for _ in starts] for _ in x]
            for index, word in islice(words, format.group_columns // 4):
                codes = [word[4 * start : 4 * (start + isa.lanes)] for start in starts]
                for source, row in zip(x, totals, strict=True):
                    four = isa.word(source, index)
                    for total, part in zip(row, codes, strict=True):
                        total.add(part, four)
            for place, row in zip(self._places(slot, group), totals, strict=True):
                for start, total in zip(starts, row, strict=True):
                    place[start] = total.take()

    def scale(self, block: Value, step: Value, slot: Value | int, groups: list[Scales]) -> None:
        isa, x = self._sums.isa, self._inputs(block, step)
        for group, weights in enumerate(groups):
            shifted = weights.minimum is None and activations.offset_factor(self._format, isa)
            for source, place, row in zip(x, self._places(slot, group), self._sums.rows, strict=True):
                tail = (source + BLOCK_COLUMNS).view(F32)
                scale, offset = tail[0], tail[1 + group]
                for start, sums in zip(self._sums.starts, row, strict=True):
                    lanes, products = slice(start, start + isa.lanes), (place + start).load(isa.lanes).to(F32)
                    if weights.minimum is not None:
                        sums.value = fma(offset, weights.minimum[lanes], sums.value)
                    scaled = fma(products, scale, offset) if shifted else products * scale
                    sums.value = isa.accumulate(sums.value, scaled, weights.scale[lanes])

    def _inputs(self, block: Value, step: Value) -> list[Pointer]:
        index = block * self._format.block_steps + step
        return [row + index * activations.block_bytes(self._format.group_columns) for row in self._x]

    def _places(self, slot: Value | int, group: int) -> list[Pointer]:
        index, rows = slot * self._format.step_groups + group, len(self._x)
        return [self._totals + (index * rows + row) * PANEL_ROWS for row in range(rows)]


class _GroupSum:
    """The exact integer sum of a group's products. It is widened just before its narrow lanes could overflow."""

    def __init__(self, isa: Isa, format: IntegerFormat) -> None:
        self._isa, self._most_steps, self._steps = isa, isa.steps(format), 0
        self._narrow: Value | None = None
        self._wide: Value | None = None

    def add(self, codes: Value, word: Value) -> None:
        self._narrow = self._isa.dot(self._narrow, codes, word)
        self._steps += 1
        if self._steps == self._most_steps:
            self._widen()

    def take(self) -> Value:
        self._widen()
        assert self._wide is not None
        return self._wide

    def _widen(self) -> None:
        if self._narrow is not None:
            wide = self._isa.widen(self._narrow)
            self._wide = wide if self._wide is None else self._isa.pin(self._wide + wide)
            self._narrow, self._steps = None, 0
