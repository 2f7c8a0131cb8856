"""Puts units on disk ahead of the plan that needs them, while a job may be running."""

from contextlib import closing

from swarm.errors import WorkerError
from swarm.wire.link import Link
from swarm.wire.messages import Loaded, Missing, Stock, Weights
from swarm.worker.store import UnitStore

_LARGEST_UNIT_BYTES = 1 << 28


def take_stock(root: Link, stock: Stock) -> None:
    keys, sizes = stock.unit_keys, stock.unit_bytes
    if len(keys) != len(sizes) or not all(0 <= size <= _LARGEST_UNIT_BYTES for size in sizes):
        raise WorkerError("got units of impossible sizes: install the same swarm on every device")
    with closing(UnitStore(stock.title)) as store:
        store.hold(keys)
        buffer = memoryview(bytearray(max(sizes, default=0)))
        missing = tuple(index for index, key in enumerate(keys) if not store.read(key, buffer[: sizes[index]]))
        store.make_room({keys[index]: sizes[index] for index in missing})
        root.send(Missing(missing))
        for index in missing:
            store.write(keys[index], receive_unit(root, sizes[index]))
    root.send(Loaded())


def receive_unit(root: Link, size_bytes: int) -> memoryview:
    data = bytearray()
    while len(data) < size_bytes:
        data += root.receive(Weights).data
    if len(data) > size_bytes:
        raise WorkerError(f"got {len(data)} bytes for a unit of {size_bytes}")
    return memoryview(data)
