"""A recorded forward pass, as a graph from each all-reduce to the next.

A graph's launches have fixed sizes. So there are graphs for each power of two of rows, made when a step first needs
them, and their blocks beyond the step's own rows end at once.
"""

from collections.abc import Callable, Generator, Iterator
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from swarm_kernels.backend import Batch, Capacity, Running, Silent
from swarm_kernels.cuda.card import Call, Card, Gemm, Most
from swarm_kernels.cuda.memory import CardMemory, whole
from swarm_kernels.program import Recorded, RecordedProgram

_KEPT_SIZES = 16
_MOST_JOBS = 32


class Size(NamedTuple):
    """The most that a graph takes."""

    rows: int
    output_rows: int
    jobs: int


class CudaProgram(RecordedProgram):
    """An operation's grid is its rows. Its kernel gives its calls, from a `Most` and its arguments."""

    def __init__(self, card: Card, memory: CardMemory, capacity: Capacity, recorded: Recorded) -> None:
        super().__init__(recorded)
        self._card, self._memory, self._capacity = card, memory, capacity
        self._arguments: list[Any] = [memory.twin(each.arguments) for each in self._operations]
        self._numbers = list({id(whole(a)): whole(a) for a in self._step.arrays() if memory.has_twin(a)}.values())
        self._graphs_for = lru_cache(_KEPT_SIZES)(lambda size: cache(partial(self._capture, size)))
        for bit in range(capacity.rows.bit_length() + 1):  # now, so that no step waits for the compiler
            card.prepare(self._calls(self._size(1 << bit, 1 << bit, 1), 0, len(self._operations)))

    def start(self, batch: Batch, seconds: dict[str, float] | None = None) -> Running:
        result = yield from super().start(batch, seconds)
        self._memory.fetch(result)
        return result

    def _load(self, batch: Batch) -> None:
        super()._load(batch)
        rows, recorded = len(batch.inputs), self._recorded
        for array in *self._numbers, recorded.inputs.data[:rows], recorded.side_inputs[: recorded.side_width and rows]:
            self._memory.send(array)
        jobs = max(each.job_count.item() for each in self._step.caches.values())
        self._graphs = self._graphs_for(self._size(rows, len(batch.output_rows), jobs))

    def _exchange(self, parts: NDArray[Any], silent: Silent) -> Generator[tuple[NDArray[Any], Silent], int, None]:
        self._memory.fetch(parts[self._recorded.rank])
        yield from super()._exchange(parts, silent)
        for array in *parts[: self._part_count[0]], self._step.parts:
            self._memory.send(array)

    def _replay(self, first: int, end: int) -> None:
        self._graphs(first, end)()
        self._card.wait()

    def _size(self, *counts: int) -> Size:
        limits = self._capacity.rows, self._capacity.output_rows, _MOST_JOBS
        return Size(*map(min, (count and 1 << (count - 1).bit_length() for count in counts), limits))

    def _capture(self, size: Size, first: int, end: int) -> Callable[[], None]:
        calls = list(self._calls(size, first, end))
        return self._card.graph(calls) if calls else lambda: None

    def _calls(self, size: Size, first: int, end: int) -> Iterator[Call]:
        for operation, arguments in zip(self._operations[first:end], self._arguments[first:end], strict=True):
            routes = operation.grid.routes
            used, copies = (routes.rows, routes.routing.chosen) if routes else (operation.grid.used, 1)
            if rows := copies * (size.output_rows if used is self._step.output_rows else size.rows):
                calls = operation.kernel(Most(rows, size.jobs, bool(routes)), *arguments)
                yield from (each for each in calls if isinstance(each, Gemm) or all(each.blocks))
