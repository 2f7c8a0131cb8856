"""The all-reduce among the workers of a stage."""

import os
from collections import deque
from collections.abc import Callable, Mapping
from functools import reduce
from select import select
from time import perf_counter, sleep
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarm.wire.link import Link, LinkError
from swarm.wire.routes import Hop, Route
from swarm_kernels.backend import Silent

SPIN_SECONDS = 0.003  # a wake-up costs more than most waits take
_NOTHING = memoryview(b"")
_NAP_SECONDS = 0.25  # a thread that waits wakes this often, so that it can be told from one that is frozen
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: sleep(0))


class Mesh:
    def __init__(
        self, rank: int, peers: Mapping[int, Link], root: Link | None = None, spin_seconds: float = SPIN_SECONDS
    ) -> None:
        """A failure of the `root` link ends any wait too."""
        self._rank, self._peers, self._watched, self.exchanges = rank, peers, [root] if root else [], 0
        self._routes = deque[Route](maxlen=2)  # the halves of a step have one each
        self._unfinished: dict[Link, memoryview] = {}
        self._napped_at = 0.0
        self._held: dict[Link, bytes] = {}
        self._spin_seconds, self.devices = spin_seconds, len(peers) + 1
        self.waiting_seconds = 0.0  # for sums that had not yet arrived, in all exchanges so far

    @property
    def awaited(self) -> tuple[int, ...]:
        """The ranks that it is waiting for. Any thread may ask."""
        awake = perf_counter() - self._napped_at < 4 * _NAP_SECONDS
        return tuple(rank for rank, link in self._peers.items() if awake and link in self._unfinished)

    @property
    def moved_bytes(self) -> int:
        return sum(link.moved_bytes for link in self._peers.values())

    def gather(self, parts: NDArray[Any], silent: Silent, aside: bool = False) -> int:
        """See `swarm_kernels.backend.Gather`. Both kinds of `Route` add in rank order and round once.

        A part that is not finite is never sent, so the worker that made it is the only one to raise.
        `aside` is for another thread than the one that computes: it does not spin, and its waiting is not the worker's.
        """
        route = self._route(parts)
        if not route.is_finite():
            raise FloatingPointError("a partial sum is nan or infinite")
        hops = route.hops(silent)
        self._exchange(hops[0], aside)
        if len(hops) == 1:
            return len(parts)
        route.summed[0] = _sum(route.summed)
        self._exchange(hops[1], aside)
        return 1

    def _route(self, parts: NDArray[Any]) -> Route:
        for route in self._routes:
            if route.parts is parts:
                return route
        self._routes.appendleft(Route(parts, self._rank, self._peers))
        return self._routes[0]

    def _exchange(self, hop: Hop, aside: bool) -> None:
        number = self.exchanges = self.exchanges + 1
        unfinished = {}
        for link, frame, data in hop.sent:
            frame.fill(number, data)
            link.post(self._held.pop(link) + frame.view if link in self._held else frame.view)
            if link.sending:
                unfinished[link] = _NOTHING
        for link, frame, data in hop.held:
            frame.fill(number, data)
            self._held[link] = self._held.get(link, b"") + frame.view
        for link, frame, _ in hop.received:  # a failed read is costly
            if space := link.read_into(frame.view) if self._spin_seconds or link.buffered else frame.view:
                unfinished[link] = space
        if unfinished:
            self._finish(hop, unfinished, aside)
        for link, frame, data in hop.received:
            if not frame.belongs_to(number):
                raise LinkError(link, "is out of step")
            data[:] = frame.data
        for part in hop.zeros:
            part.fill(0)

    def _finish(self, hop: Hop, unfinished: dict[Link, memoryview], aside: bool) -> None:
        """Reads while it writes, or two large frames would wait for each other."""
        started = perf_counter()
        while unfinished:
            if perf_counter() - started < self._spin_seconds and not aside:
                _yield_core()
            else:
                self._sleep(hop, unfinished)
            for link, space in list(unfinished.items()):
                link.write()
                unfinished[link] = link.read_into(space)
                if not (unfinished[link] or link.sending):
                    del unfinished[link]
        if not aside:
            self.waiting_seconds += perf_counter() - started

    def _sleep(self, hop: Hop, unfinished: dict[Link, memoryview]) -> None:
        for link, frame, _ in hop.received:  # the rest of a frame of another size may never come
            if link in unfinished and not frame.belongs_to(self.exchanges, len(unfinished[link])):
                raise LinkError(link, "is out of step")
        sending = [link for link in unfinished if link.sending]
        self._unfinished, self._napped_at = unfinished, perf_counter()
        readable, writable, _ = select([*unfinished, *self._watched], sending, (), _NAP_SECONDS)  # it has few files
        for link in readable:
            if link not in unfinished:
                link.read()
        while self._held and not (readable or writable):  # or a peer that waits for this worker would seem cut off
            Link.post(*self._held.popitem())


def _sum(parts: NDArray[Any]) -> NDArray[Any]:
    """In order, and rounded to nearest even. ml_dtypes would do the bfloat16, but takes 0.7 s to import."""
    exact = parts.dtype == np.float32
    numbers = parts if exact else (parts.astype(np.uint32) << 16).view(np.float32)
    total: NDArray[Any] = reduce(np.add, numbers)
    bits = total.view(np.uint32)
    return total if exact else ((bits + (bits >> 16 & 1) + 0x7FFF) >> 16).astype(np.uint16)
