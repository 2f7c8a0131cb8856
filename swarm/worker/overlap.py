"""Hides a large step's all-reduces: its halves take turns, and the sums of one travel while the other is computed."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from swarm.wire.mesh import Mesh
from swarm.wire.routes import is_halved
from swarm.worker.halves import halve
from swarm_kernels.backend import Batch, Gather, Program, Running, Silent


class Overlap:
    """Its two programs share their KV cache and states. Every worker of a stage takes the same turns."""

    def __init__(self, first: Program, second: Program, window: int, mesh: Mesh) -> None:
        self._programs, self._window, self._mesh = (first, second), window, mesh

    def run(self, batch: Batch, gather: Gather, seconds: dict[str, float] | None = None) -> NDArray[np.float32]:
        if not is_halved(self._mesh.devices, len(batch.inputs)):
            return self._programs[0].run(batch, gather, seconds)
        batches = halve(batch, self._window)
        halves = [program.start(half, seconds) for program, half in zip(self._programs, batches, strict=True)]
        turns, results = deque[tuple[Running, Future[int] | None]]((half, None) for half in halves), {}
        with ThreadPoolExecutor(1) as wire:
            while turns:
                half, own = turns.popleft()
                try:
                    parts, silent = half.send(self._await(own, seconds)) if own else next(half)
                except StopIteration as end:
                    results[half] = end.value
                    continue
                # One at a time, or after a failure this half's sums would go out in the other's place.
                if turns and (other := turns[0][1]):
                    self._await(other, seconds)
                silent = Silent(silent.now)  # the next all-reduce is the other half's
                turns.append((half, wire.submit(self._mesh.gather, parts, silent, aside=True)))
        return np.vstack([results[half] for half in halves])

    def _await(self, exchange: Future[int], seconds: dict[str, float] | None) -> int:
        started = perf_counter()
        count, waited = exchange.result(), perf_counter() - started
        self._mesh.waiting_seconds += waited
        if seconds is not None:
            seconds["wire"] += waited
        return count
