"""A recorded forward pass, and what running it is on every kind of device."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, zip_longest
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm_kernels.backend import Batch, Gather, Routing, Running, Silent
from swarm_kernels.step import StepBuffers


class Routes(NamedTuple):
    """Where a step's rows went, in buffers that the kernels fill."""

    routing: Routing
    rows: NDArray[np.int64]  # one word: how many rows chose
    weights: NDArray[np.float32]  # of each pick
    places: NDArray[np.int64]  # of each pick's copy
    owners: NDArray[np.int64]  # each copy's expert
    groups: NDArray[np.int64]
    group_count: NDArray[np.int64]


class Rows(NamedTuple):
    data: NDArray[np.float32]  # (capacity, width padded to a multiple of 32)
    used: NDArray[np.int64]  # one word: how many rows this step fills
    routes: Routes | None = None  # if the rows are copies, sorted by expert

    @property
    def width(self) -> int:
        return int(self.data.shape[1])


class Pause(NamedTuple):
    """For the devices to exchange their partial sums."""

    rows: NDArray[np.int64]  # one word. With none, there is no exchange
    silent: tuple[int, ...]


@dataclass
class Operation:
    kind: str  # its column in a profile
    kernel: Any  # in the back end's own terms
    grid: Any  # likewise: how much work it is
    arguments: list[Any]
    gather_after: Pause | None = None


class Recorded(NamedTuple):
    operations: list[Operation]  # they keep their arrays alive
    step: StepBuffers
    inputs: Rows
    side_inputs: NDArray[np.float32]
    side_width: int  # how many of their columns a batch must bring
    result: Rows
    parts: NDArray[Any]  # (devices, elements) for the all-reduces
    rank: int


class RecordedProgram(ABC):
    def __init__(self, recorded: Recorded) -> None:
        self._recorded, self._operations, self._step = recorded, recorded.operations, recorded.step
        parts, width = recorded.parts, recorded.inputs.width
        self._parts = cache(lambda rows: parts[:, : rows * width])  # the same object, so that a route is kept
        self._part_count = self._step.parts.data  # memoryviews are quicker to index than arrays
        pauses = [(end, each.gather_after) for end, each in enumerate(self._operations, 1) if each.gather_after]
        self._pauses = [
            (end, this.rows.data, Silent(this.silent, after.silent if after and after.rows is this.rows else ()))
            for (end, this), after in zip_longest(pauses, (each for _, each in pauses[1:]))
        ]

    def run(self, batch: Batch, gather: Gather, seconds: dict[str, float] | None = None) -> NDArray[np.float32]:
        running = self.start(batch, seconds)
        try:
            pause = next(running)
            while True:
                pause = running.send(gather(*pause))
        except StopIteration as end:
            result: NDArray[np.float32] = end.value
            return result

    def start(self, batch: Batch, seconds: dict[str, float] | None = None) -> Running:
        self._load(batch)
        first = 0
        for end, used, silent in self._pauses:
            self._replay(first, end) if seconds is None else self._time(first, end, seconds)
            if rows := used[0]:
                yield from self._exchange(self._parts(rows), silent)
            first = end
        end = len(self._operations)
        self._replay(first, end) if seconds is None else self._time(first, end, seconds)
        return self._recorded.result.data[: self._recorded.result.used.item()]

    def _load(self, batch: Batch) -> None:
        self._step.load(batch)
        self._recorded.inputs.data[: len(batch.inputs), : batch.inputs.shape[1]] = batch.inputs
        if width := self._recorded.side_width:
            if (side := batch.side_inputs).ndim != 2 or len(side) != len(batch.inputs) or side.shape[1] < width:
                raise ValueError("a step lacks its side inputs")
            self._recorded.side_inputs[: len(side), :width] = side[:, :width]

    def _exchange(self, parts: NDArray[Any], silent: Silent) -> Generator[tuple[NDArray[Any], Silent], int, None]:
        self._part_count[0] = yield parts, silent

    def _time(self, first: int, end: int, seconds: dict[str, float]) -> None:
        for kind, alike in groupby(each.kind for each in self._operations[first:end]):
            end, started = first + len(list(alike)), perf_counter()
            self._replay(first, end)
            seconds[kind] = seconds.get(kind, 0.0) + perf_counter() - started
            first = end

    @abstractmethod
    def _replay(self, first: int, end: int) -> None:
        """Returns once these operations are done."""
