"""A recorded forward pass, as words that the pool's threads replay."""

import numpy as np

from swarm_kernels.cpu.compiler import to_word
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.program import Recorded, RecordedProgram


class CpuProgram(RecordedProgram):
    def __init__(self, pool: Pool, recorded: Recorded) -> None:
        super().__init__(recorded)
        words = [each.grid.operation(each.kernel, list(map(to_word, each.arguments))) for each in self._operations]
        self._pool, self._words = pool, np.array(words, np.int64)
        self._address = to_word(self._words)

    def _replay(self, first: int, end: int) -> None:
        self._pool.replay(self._address, first, end)
