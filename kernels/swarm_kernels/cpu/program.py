"""A recorded forward pass, ready to replay."""

from dataclasses import dataclass
from functools import cache
from itertools import groupby
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import Batch, Gather
from swarm_kernels.cpu.compiler import Argument, to_word
from swarm_kernels.cpu.experts import Routes
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.replay import Grid
from swarm_kernels.cpu.step import StepBuffers


class Rows(NamedTuple):
    data: NDArray[np.float32]  # (capacity, width padded to a multiple of 32)
    used: NDArray[np.int64]  # one word: how many rows this step fills
    routes: Routes | None = None  # if the rows are copies, sorted by expert

    @property
    def width(self) -> int:
        return int(self.data.shape[1])


@dataclass
class Operation:
    kind: str  # its column in a profile
    address: int
    grid: Grid
    arguments: list[Argument]
    gather_after: Rows | None = None  # the partial sums that the devices exchange once this is done


class CpuProgram:
    def __init__(
        self,
        pool: Pool,
        operations: list[Operation],
        step: StepBuffers,
        inputs: Rows,
        side_inputs: NDArray[np.float32],
        result: Rows,
        parts: NDArray[Any],
    ) -> None:
        self._pool, self._operations, self._step = pool, operations, step  # the operations keep their arrays alive
        self._inputs, self._side_inputs, self._result = inputs, side_inputs, result
        self._parts = cache(lambda rows: parts[:, : rows * inputs.width])  # the same object, so that a route is kept
        words = [each.grid.operation(each.address, list(map(to_word, each.arguments))) for each in operations]
        self._words = np.array(words, np.int64)
        self._part_count = step.parts.data  # memoryviews are quicker to index than arrays
        self._address = to_word(self._words)
        self._pauses = [
            (index + 1, each.gather_after.used.data) for index, each in enumerate(operations) if each.gather_after
        ]

    def run(self, batch: Batch, gather: Gather, seconds: dict[str, float] | None = None) -> NDArray[np.float32]:
        self._step.load(batch)
        self._inputs.data[: len(batch.inputs), : batch.inputs.shape[1]] = batch.inputs
        if width := self._side_inputs.shape[1]:
            if (side := batch.side_inputs).ndim != 2 or len(side) != len(batch.inputs) or side.shape[1] < width:
                raise ValueError("a step lacks its side inputs")
            self._side_inputs[: len(side)] = side[:, :width]
        first = 0
        for end, used in self._pauses:
            self._replay(first, end, seconds)
            if rows := used[0]:
                self._part_count[0] = gather(self._parts(rows))
            first = end
        self._replay(first, len(self._operations), seconds)
        return self._result.data[: self._result.used.item()]

    def _replay(self, first: int, end: int, seconds: dict[str, float] | None) -> None:
        if seconds is None:
            self._pool.replay(self._address, first, end)
            return
        for kind, alike in groupby(each.kind for each in self._operations[first:end]):
            end, started = first + len(list(alike)), perf_counter()
            self._pool.replay(self._address, first, end)
            seconds[kind] = seconds.get(kind, 0.0) + perf_counter() - started
            first = end
