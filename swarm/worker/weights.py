"""Fills a share's matrices, from the disk cache and then from the root."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from swarm.errors import WorkerError
from swarm.plan.holdings import matrices
from swarm.plan.units import unit_bytes, units
from swarm.wire.link import Link
from swarm.wire.messages import Load
from swarm.worker.stock import receive_unit
from swarm.worker.store import UnitStore
from swarm_kernels.backend import Backend

_UNWRITTEN_UNITS = 8  # how far placing may lag behind the network


class ShareWeights:
    def __init__(self, load: Load, backend: Backend[Any, Any], store: UnitStore) -> None:
        self._backend, self._store, self._formats, self._keys = backend, store, load.formats, load.unit_keys
        self._units = list(islice(units(load.model, load.share), len(self._keys) + 1))
        if len(self._keys) != len(self._units):
            raise WorkerError(f"got {len(self._keys)} keys, which is not one for each unit of its share")
        self._sizes = [unit_bytes(unit, load.formats) for unit in self._units]
        shapes = matrices(load.model, load.share, load.formats)
        self.matrices = dict(zip(shapes, backend.allocate(list(shapes.values())), strict=True))

    def read_cached(self, threads: int) -> tuple[int, ...]:
        """Returns the units that are still missing."""

        def read(part: int) -> list[int]:
            buffer, missing = memoryview(bytearray(max(self._sizes, default=0))), []
            for index in range(len(self._units) * part // threads, len(self._units) * (part + 1) // threads):
                if self._store.read(self._keys[index], data := buffer[: self._sizes[index]]):
                    self._place(index, data)
                else:
                    missing.append(index)
            return missing

        self._store.hold(self._keys)
        with ThreadPoolExecutor(threads) as readers:
            return tuple(index for missing in readers.map(read, range(threads)) for index in missing)

    def receive(self, root: Link, missing: tuple[int, ...]) -> None:
        self._store.make_room({self._keys[index]: self._sizes[index] for index in missing})
        with ThreadPoolExecutor(1) as writer:
            pending: deque[Future[None]] = deque()
            for index in missing:
                pending.append(writer.submit(self._keep, index, receive_unit(root, self._sizes[index])))
                if len(pending) > _UNWRITTEN_UNITS:
                    pending.popleft().result()
            for each in pending:
                each.result()
        self._store.flush()

    def _keep(self, index: int, data: memoryview) -> None:
        self._place(index, data)
        self._store.write(self._keys[index], data)

    def _place(self, index: int, data: memoryview) -> None:
        for cut in self._units[index]:
            shape = cut.shape(self._formats)
            packed, data = np.frombuffer(data[: math.prod(shape)], np.uint8), data[math.prod(shape) :]
            self._backend.place(self.matrices[cut.matrix], cut.at_row, cut.at_column, packed.reshape(shape))
