"""The back end that runs on a CPU's cores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import Capacity, MatrixShape
from swarm_kernels.cpu.compiler import Compiler
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.recorder import CpuRecorder
from swarm_kernels.matrices import Matrix, corner, lay_out
from swarm_kernels.memory import zeros


class CpuBackend:
    def __init__(self, threads: int, isa: Isa, cache_folder: Path) -> None:
        self._isa, self._compiler = isa, Compiler(cache_folder)
        self._pool = Pool(self._compiler, threads)

    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Matrix]:
        return lay_out(shapes, zeros)

    def place(self, matrix: Matrix, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        panel, block = corner(matrix, row, column)
        matrix.data[panel : panel + packed.shape[0], block : block + packed.shape[1]] = packed

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> CpuRecorder:
        return CpuRecorder(self._compiler, self._pool, self._isa, width, capacity, rank, devices)

    def close(self) -> None:
        self._pool.close()
