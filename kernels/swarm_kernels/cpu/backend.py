"""The back end that runs on a CPU's cores."""

import math
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import Capacity, MatrixShape, padded
from swarm_kernels.cpu.compiler import Compiler
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.memory import LINE_BYTES, zeros
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.recorder import CpuRecorder, Matrix
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.layout import PANEL_ROWS


class CpuBackend:
    def __init__(self, threads: int, isa: Isa, cache_folder: Path) -> None:
        self._isa, self._compiler = isa, Compiler(cache_folder)
        self._pool = Pool(self._compiler, threads)

    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Matrix]:
        """One run of memory for all, so that small matrices get huge pages too."""
        packed = [FORMATS[each.format].shape(padded(each.rows), each.columns) for each in shapes]
        starts = [0, *accumulate(math.prod(shape) + -math.prod(shape) % LINE_BYTES for shape in packed)]
        memory = zeros((starts.pop(),), np.uint8)
        return [
            Matrix(FORMATS[each.format], memory[start : start + math.prod(shape)].reshape(shape))
            for each, shape, start in zip(shapes, packed, starts, strict=True)
        ]

    def place(self, matrix: Matrix, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        panel, block = row // PANEL_ROWS, column // matrix.format.block_columns
        matrix.data[panel : panel + packed.shape[0], block : block + packed.shape[1]] = packed

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> CpuRecorder:
        return CpuRecorder(self._compiler, self._pool, self._isa, width, capacity, rank, devices)

    def close(self) -> None:
        self._pool.close()
