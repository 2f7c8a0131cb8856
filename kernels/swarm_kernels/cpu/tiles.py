"""The inner loops of every matrix product: a few rows of activations times one panel, in registers.

Whatever a tile's height, each output goes through the same roundings in the same order. That is why a row's result
does not depend on its neighbours.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, IntegerFormat, Scales, StepCodes, StepScales
from swarm_kernels.vector import F32, I32, Pointer, Value, Variable, constant, fma, local, loop, minimum

CHUNK_COLUMNS = 256


class Panel(Protocol):
    """Quantized weights, as a tile reads them."""

    def codes(self, block: Value) -> Iterator[StepCodes]: ...

    def scales(self, block: Value) -> Iterator[StepScales]: ...


def heights(tallest: int) -> list[int]:
    """Tile heights that cover any number of rows in few passes."""
    return [tallest, *range(min(tallest - 1, 4), 0, -1)]


def float_heights(isa: Isa, width: int) -> list[int]:
    return heights(max(1, min(12, isa.registers * 3 // 4 * isa.lanes // width)))


class Sums:
    """A (height, width) tile of float32 accumulators, in vectors of the CPU's own size."""

    def __init__(self, isa: Isa, height: int, width: int) -> None:
        self.isa, self.starts = isa, range(0, width, isa.lanes)
        self.rows = [[Variable(constant(0.0, F32, isa.lanes)) for _ in self.starts] for _ in range(height)]

    def load(self, rows: Sequence[Pointer]) -> None:
        for row, source in zip(self.rows, rows, strict=True):
            for start, part in zip(self.starts, row, strict=True):
                part.value = (source + start).load(self.isa.lanes)

    def store(self, rows: Sequence[Pointer]) -> None:
        for row, target in zip(self.rows, rows, strict=True):
            for start, part in zip(self.starts, row, strict=True):
                target[start] = part.value

    def add_outer_product(self, column: Sequence[Pointer], line: Pointer) -> None:
        """Adds one number for each row times a line of floats. The shorter side waits in registers."""
        lanes, parts = self.isa.lanes, range(len(self.starts))
        if len(column) < len(parts):
            numbers = [each[0].spread(lanes) for each in column]
            for part in parts:
                vector = self.isa.read(line + part * lanes, lanes)
                for row, number in zip(self.rows, numbers, strict=True):
                    row[part].value = fma(number, vector, row[part].value)
        else:
            vectors = [self.isa.read(line + start, lanes) for start in self.starts]
            for row, each in zip(self.rows, column, strict=True):
                for total, vector in zip(row, vectors, strict=True):
                    total.value = fma(each[0], vector, total.value)

    def add_blocks(self, x: Sequence[Pointer], panel: Panel, first: Value, end: Value, format: IntegerFormat) -> None:
        """Adds rows of quantized activations times some blocks of a panel.

        Each chunk is first multiplied, in integers, and then scaled. In one loop, the long chain from a product to its
        float would hold up the next products, and both kinds of sum would fight over the registers.
        """
        chunk_blocks, step_bytes = CHUNK_COLUMNS // format.block_columns, activations.block_bytes(format.group_columns)
        totals = local(I32, CHUNK_COLUMNS // format.group_columns * len(x) * PANEL_ROWS)

        def inputs(block: Value, step: Value) -> list[Pointer]:
            return [row + (block * format.block_steps + step) * step_bytes for row in x]

        def places(block: Value, step: Value, group: int) -> list[Pointer]:
            index = (block * format.block_steps + step) * format.step_groups + group
            return [totals + (index * len(x) + row) * PANEL_ROWS for row in range(len(x))]

        for start in loop(first, end, chunk_blocks):
            count = minimum(end - start, chunk_blocks)
            for block in loop(0, count):
                for step, words in panel.codes(start + block):
                    numbered = enumerate(words)
                    for group in range(format.step_groups):
                        some = islice(numbered, format.group_columns // 4)
                        self._multiply(inputs(start + block, step), some, places(block, step, group), format)
            for block in loop(0, count):
                for step, groups in panel.scales(start + block):
                    for group, scales in enumerate(groups):
                        self._scale(inputs(start + block, step), places(block, step, group), group, scales, format)

    def _multiply(
        self, x: list[Pointer], words: Iterator[tuple[int, Value]], places: list[Pointer], format: IntegerFormat
    ) -> None:
        isa, totals = self.isa, [[_GroupSum(self.isa, format) for _ in self.starts] for _ in x]
        for index, word in words:
            codes = [word[4 * start : 4 * (start + isa.lanes)] for start in self.starts]
            for source, row in zip(x, totals, strict=True):
                four = isa.word(source, index)
                for total, part in zip(row, codes, strict=True):
                    total.add(part, four)
        for place, row in zip(places, totals, strict=True):
            for start, total in zip(self.starts, row, strict=True):
                place[start] = total.take()

    def _scale(
        self, x: list[Pointer], places: list[Pointer], group: int, weights: Scales, format: IntegerFormat
    ) -> None:
        shifted = weights.minimum is None and activations.offset_factor(format, self.isa)
        for source, place, row in zip(x, places, self.rows, strict=True):
            tail = (source + BLOCK_COLUMNS).view(F32)
            scale, offset = tail[0], tail[1 + group]
            for start, sums in zip(self.starts, row, strict=True):
                lanes, products = slice(start, start + self.isa.lanes), (place + start).load(self.isa.lanes).to(F32)
                if weights.minimum is not None:
                    sums.value = fma(offset, weights.minimum[lanes], sums.value)
                scaled = fma(products, scale, offset) if shifted else products * scale
                sums.value = self.isa.pin(fma(scaled, weights.scale[lanes], sums.value))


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
