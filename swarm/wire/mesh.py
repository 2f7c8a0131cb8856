"""The all-reduce among the workers of a stage."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from select import select
from time import perf_counter, sleep
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm.wire.codec import PartialFrame
from swarm.wire.link import Link, LinkError

SPIN_SECONDS = 0.003  # a wake-up costs more than most waits take
ONE_HOP_BYTES = 1 << 16
_NAP_SECONDS = 0.25  # a thread that waits wakes this often, so that it can be told from one that is frozen
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: sleep(0))


class _Swap(NamedTuple):
    """What goes to one peer in a hop, and where its answer belongs."""

    link: Link
    source: memoryview
    outgoing: PartialFrame
    incoming: PartialFrame
    target: memoryview


class Mesh:
    def __init__(
        self, rank: int, peers: Mapping[int, Link], root: Link | None = None, spin_seconds: float = SPIN_SECONDS
    ) -> None:
        """A failure of the `root` link ends any wait too."""
        self._rank, self._peers, self._watched, self.exchanges = rank, peers, [root] if root else [], 0
        self._parts = self._summed = self._signed = self._unsigned = np.empty(0)
        self._infinity = self._minus_infinity = 0
        self._unfinished: dict[Link, memoryview] = {}
        self._napped_at = 0.0
        self._hops: list[list[_Swap]] = []
        self._spin_seconds = spin_seconds
        self.waiting_seconds = 0.0  # for sums that had not yet arrived, in all exchanges so far

    @property
    def awaited(self) -> tuple[int, ...]:
        """The ranks that it is waiting for. Any thread may ask."""
        awake = perf_counter() - self._napped_at < 4 * _NAP_SECONDS
        return tuple(rank for rank, link in self._peers.items() if awake and link in self._unfinished)

    @property
    def moved_bytes(self) -> int:
        return sum(link.moved_bytes for link in self._peers.values())

    def gather(self, parts: NDArray[Any]) -> int:
        """See `swarm_kernels.backend.Gather`. Parts are float32, or bfloat16 carried as uint16.

        Small parts go to everyone in one hop. Large ones take two hops and far fewer bytes: each worker sums one
        piece and shares the result. Both routes add in rank order and round once, so they give the same bits.
        A part that is not finite is never sent, so the worker that made it is the only one to raise.
        """
        if parts is not self._parts:
            self._route(parts)
        signed, unsigned = self._signed, self._unsigned  # as integers, infinities and NaNs are the largest of a sign
        if signed.item(signed.argmax()) >= self._infinity or unsigned.item(unsigned.argmax()) >= self._minus_infinity:
            raise FloatingPointError("a partial sum is nan or infinite")
        self._exchange(self._hops[0])
        if len(self._hops) == 1:
            return len(parts)
        self._summed[0] = _sum(self._summed)
        self._exchange(self._hops[1])
        return 1

    def _route(self, parts: NDArray[Any]) -> None:
        self._parts, mine, devices = parts, parts[self._rank], len(parts)
        self._signed, self._unsigned = mine.view(f"i{mine.itemsize}"), mine.view(f"u{mine.itemsize}")
        self._infinity, self._minus_infinity = (bits << 8 * (mine.itemsize - 2) for bits in (0x7F80, 0xFF80))
        if devices < 3 or mine.nbytes <= ONE_HOP_BYTES:
            self._hops = [self._hop([mine] * devices, list(parts))]
            return
        pieces = [slice(*ends) for ends in pairwise(len(mine) * rank // devices for rank in range(devices + 1))]
        self._summed = parts[:, pieces[self._rank]]
        self._hops = [
            self._hop([mine[piece] for piece in pieces], list(self._summed)),
            self._hop([self._summed[0]] * devices, [parts[0, piece] for piece in pieces]),
        ]

    def _hop(self, sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]]) -> list[_Swap]:
        ends = (
            (link, sources[rank].data.cast("B"), targets[rank].data.cast("B")) for rank, link in self._peers.items()
        )
        return [_Swap(link, out, PartialFrame(len(out)), PartialFrame(len(into)), into) for link, out, into in ends]

    def _exchange(self, swaps: list[_Swap]) -> None:
        number = self.exchanges = self.exchanges + 1
        for link, source, outgoing, _, _ in swaps:
            outgoing.fill(number, source)
            link.post(outgoing.view)
        unfinished = {}
        for link, _, _, incoming, _ in swaps:
            space = link.read_into(incoming.view) if self._spin_seconds else incoming.view  # a failed read is costly
            if space or link.sending:
                unfinished[link] = space
        if unfinished:
            self._finish(swaps, unfinished)
        for link, _, _, incoming, target in swaps:
            if not incoming.belongs_to(number):
                raise LinkError(link, "is out of step")
            target[:] = incoming.data

    def _finish(self, swaps: list[_Swap], unfinished: dict[Link, memoryview]) -> None:
        """Reads while it writes, or two large frames would wait for each other."""
        started = perf_counter()
        while unfinished:
            if perf_counter() - started < self._spin_seconds:
                _yield_core()
            else:
                self._sleep(swaps, unfinished)
            for link, space in list(unfinished.items()):
                link.write()
                unfinished[link] = link.read_into(space)
                if not (unfinished[link] or link.sending):
                    del unfinished[link]
        self.waiting_seconds += perf_counter() - started

    def _sleep(self, swaps: list[_Swap], unfinished: dict[Link, memoryview]) -> None:
        for link, _, _, incoming, _ in swaps:  # the rest of a frame of another size may never come
            if link in unfinished and not incoming.belongs_to(self.exchanges, len(unfinished[link])):
                raise LinkError(link, "is out of step")
        sending = [link for link in unfinished if link.sending]
        self._unfinished, self._napped_at = unfinished, perf_counter()
        for link in select([*unfinished, *self._watched], sending, (), _NAP_SECONDS)[0]:  # a worker has few files
            if link not in unfinished:
                link.read()


def _sum(parts: NDArray[Any]) -> NDArray[Any]:
    """In order, and rounded to nearest even. ml_dtypes would do the bfloat16, but takes 0.7 s to import."""
    exact = parts.dtype == np.float32
    numbers = parts if exact else (parts.astype(np.uint32) << 16).view(np.float32)
    total: NDArray[Any] = reduce(np.add, numbers)
    bits = total.view(np.uint32)
    return total if exact else ((bits + (bits >> 16 & 1) + 0x7FFF) >> 16).astype(np.uint16)
