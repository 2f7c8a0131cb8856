"""The back end that runs on one NVIDIA card. Matrices have the same layout as on a CPU."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import Capacity, MatrixShape
from swarm_kernels.cuda.card import Card, Region
from swarm_kernels.cuda.memory import CardMemory
from swarm_kernels.cuda.recorder import CudaRecorder
from swarm_kernels.matrices import Matrix, corner, lay_out


class CudaBackend:
    def __init__(self, card: Card, check_format: Callable[[str], None] = lambda _: None) -> None:
        self._card, self._memory, self._check_format = card, CardMemory(card), check_format

    @property
    def used_bytes(self) -> int:
        return self._memory.used_bytes

    def allocate(self, shapes: Sequence[MatrixShape]) -> list[Matrix]:
        for format in sorted({each.format for each in shapes}):
            self._check_format(format)
        return lay_out(shapes, self._memory.zeros)

    def place(self, matrix: Matrix, row: int, column: int, packed: NDArray[np.uint8]) -> None:
        data: Region = matrix.data
        (panel, block), (panels, blocks, block_bytes) = corner(matrix, row, column), data.shape
        if panel + packed.shape[0] > panels or block + packed.shape[1] > blocks or packed.shape[2] != block_bytes:
            raise ValueError("some weights lie outside their matrix")
        if packed.size:
            address, lines = data.address + (panel * blocks + block) * block_bytes, packed.reshape(len(packed), -1)
            self._card.upload_lines(address, blocks * block_bytes, np.ascontiguousarray(lines))

    def record(self, width: int, capacity: Capacity, rank: int, devices: int) -> CudaRecorder:
        return CudaRecorder(self._card, self._memory, width, capacity, rank, devices)

    def close(self) -> None:
        self._memory.close()
