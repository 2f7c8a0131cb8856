"""Tiles: the sums of a few rows of activations times one panel, in registers.

Whatever a tile's height, each output goes through the same roundings in the same order. That is why a row's result
does not depend on its neighbours.
"""

from collections.abc import Sequence

from swarm_kernels.cpu.isa import Isa
from swarm_kernels.vector import F32, Pointer, Variable, constant, fma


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
