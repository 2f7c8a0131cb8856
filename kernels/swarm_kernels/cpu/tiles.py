"""The inner loops of every matrix product: a few rows of activations times one panel, in registers.

Whatever a tile's height, each output goes through the same roundings in the same order. That is why a row's result
does not depend on its neighbours.
"""

from collections.abc import Iterable, Sequence

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.formats.layout import BLOCK_COLUMNS, Codes, IntegerFormat, Scales
from swarm_kernels.vector import F32, Pointer, Value, Variable, constant, fma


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

    def add_block(self, blocks: Sequence[Pointer], weights: Iterable[Codes | Scales], format: IntegerFormat) -> None:
        """Adds quantized activations, one block for each row, times one step of a panel."""
        isa = self.isa
        totals = [[_GroupSum(isa, format) for _ in self.starts] for _ in blocks]
        for item in weights:
            if isinstance(item, Codes):
                word = item.word
                codes = [item.codes[4 * start : 4 * (start + isa.lanes)] for start in self.starts]
                for source, row in zip(blocks, totals, strict=True):
                    four = isa.word(source, word)
                    for total, part in zip(row, codes, strict=True):
                        total.add(part, four)
            else:
                for source, sums, row in zip(blocks, self.rows, totals, strict=True):
                    tail = (source + BLOCK_COLUMNS).view(F32)
                    self._add_group(sums, row, tail[0], tail[1 + 4 * word // format.group_columns], item, format)

    def _add_group(
        self,
        row: list[Variable],
        totals: list["_GroupSum"],
        scale: Value,
        offset: Value,
        weights: Scales,
        format: IntegerFormat,
    ) -> None:
        shifted = weights.minimum is None and activations.offset_factor(format, self.isa)
        for start, sums, total in zip(self.starts, row, totals, strict=True):
            lanes, products = slice(start, start + self.isa.lanes), total.take().to(F32)
            if weights.minimum is not None:
                sums.value = fma(offset, weights.minimum[lanes], sums.value)
            scaled = fma(products, scale, offset) if shifted else products * scale
            sums.value = fma(scaled, weights.scale[lanes], sums.value)


class _GroupSum:
    """The exact integer sum of a group's products. It is widened just before its narrow lanes could overflow."""

    def __init__(self, isa: Isa, format: IntegerFormat) -> None:
        self._isa, self._format, self._steps = isa, format, 0
        self._narrow: Value | None = None
        self._wide: Value | None = None

    def add(self, codes: Value, word: Value) -> None:
        self._narrow = self._isa.dot(self._narrow, codes, word, self._format)
        self._steps += 1
        if self._steps == self._isa.steps(self._format):
            self._widen()

    def take(self) -> Value:
        self._widen()
        total, self._wide = self._wide, None
        assert total is not None
        return total

    def _widen(self) -> None:
        if self._narrow is not None:
            wide = self._isa.widen(self._narrow)
            self._wide = wide if self._wide is None else self._isa.pin(self._wide + wide)
            self._narrow, self._steps = None, 0
