"""The inner loops of every matrix product: a few rows of activations times one panel, in registers.

Whatever a tile's height, each output goes through the same roundings in the same order. That is why a row's result
does not depend on its neighbours.
"""

from collections.abc import Iterable, Sequence

from swarm_kernels.cpu import activations
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.formats.layout import BLOCK_COLUMNS, PANEL_ROWS, Codes, IntegerFormat, Scales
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
        """Adds quantized activations, one run of blocks for each row, times one block of a panel."""
        isa, size = self.isa, activations.block_bytes(format.group_columns)
        cells = [(row, part) for row in range(len(blocks)) for part in range(PANEL_ROWS // isa.lanes)]
        narrow: dict[tuple[int, int], Value] = {}
        wide: dict[tuple[int, int], Value] = {}
        steps = 0
        for item in weights:
            if isinstance(item, Codes):
                block, word = divmod(item.word, BLOCK_COLUMNS // 4)
                for row, part in cells:
                    codes = item.codes[4 * isa.lanes * part : 4 * isa.lanes * (part + 1)]
                    four = isa.word(blocks[row] + block * size, word)
                    narrow[row, part] = isa.dot(narrow.get((row, part)), codes, four, format)
                    if (steps + 1) % isa.steps(format) == 0 and (steps + 1) * 4 < format.group_columns:
                        wide[row, part] = self._widen(narrow.pop((row, part)), wide.get((row, part)))
                steps += 1
                continue
            for row, part in cells:
                total = self._widen(narrow.pop((row, part)), wide.pop((row, part), None)).to(F32)
                tail = (blocks[row] + block * size + BLOCK_COLUMNS).view(F32)
                self._add_group(row, part, total, tail[0], tail[1 + 4 * word // format.group_columns], item, format)
            steps = 0

    def _widen(self, narrow: Value, wide: Value | None) -> Value:
        return self.isa.widen(narrow) if wide is None else self.isa.pin(wide + self.isa.widen(narrow))

    def _add_group(
        self, row: int, part: int, total: Value, scale: Value, offset: Value, weights: Scales, format: IntegerFormat
    ) -> None:
        sums, lanes = self.rows[row][part], slice(self.isa.lanes * part, self.isa.lanes * (part + 1))
        if weights.minimum is not None:
            sums.value = fma(offset, weights.minimum[lanes], sums.value)
        shifted = weights.minimum is None and activations.offset_factor(format, self.isa)
        sums.value = fma(fma(total, scale, offset) if shifted else total * scale, weights.scale[lanes], sums.value)
