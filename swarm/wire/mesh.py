"""The all-reduce among the workers of a stage."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from select import select
from time import perf_counter, sleep
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarm.wire.codec import PartialFrame
from swarm.wire.link import Link, LinkError
from swarm_kernels.backend import Silent

SPIN_SECONDS = 0.003  # a wake-up costs more than most waits take
ONE_HOP_BYTES = 1 << 16
_HELD_BYTES = 1 << 14  # a larger part would delay the one that it waits for by more than a message costs
_NOTHING = memoryview(b"")
_NAP_SECONDS = 0.25  # a thread that waits wakes this often, so that it can be told from one that is frozen
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: sleep(0))


class _Part(NamedTuple):
    """One that goes to a peer, or comes from it."""

    link: Link
    frame: PartialFrame
    data: memoryview


class _Hop(NamedTuple):
    sent: list[_Part]
    received: list[_Part]
    held: Sequence[_Part] = ()  # until the next hop
    zeros: Sequence[NDArray[Any]] = ()  # the parts of silent peers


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
        self._hops: Callable[[Silent], list[_Hop]]
        self._held: dict[Link, bytes] = {}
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

    def gather(self, parts: NDArray[Any], silent: Silent) -> int:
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
        hops = self._hops(silent)
        self._exchange(hops[0])
        if len(hops) == 1:
            return len(parts)
        self._summed[0] = _sum(self._summed)
        self._exchange(hops[1])
        return 1

    def _route(self, parts: NDArray[Any]) -> None:
        self._parts, mine, devices = parts, parts[self._rank], len(parts)
        self._signed, self._unsigned = mine.view(f"i{mine.itemsize}"), mine.view(f"u{mine.itemsize}")
        self._infinity, self._minus_infinity = (bits << 8 * (mine.itemsize - 2) for bits in (0x7F80, 0xFF80))
        if devices < 3 or mine.nbytes <= ONE_HOP_BYTES:
            self._hops = cache(partial(self._one_hop, self._hop([mine] * devices, list(parts))))
            return
        pieces = [slice(*ends) for ends in pairwise(len(mine) * rank // devices for rank in range(devices + 1))]
        self._summed = parts[:, pieces[self._rank]]
        hops = [
            self._hop([mine[piece] for piece in pieces], list(self._summed)),
            self._hop([self._summed[0]] * devices, [parts[0, piece] for piece in pieces]),
        ]
        self._hops = lambda _: hops

    def _hop(self, sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]]) -> _Hop:
        def parts(arrays: Sequence[NDArray[Any]]) -> list[_Part]:
            views = ((link, arrays[rank].data.cast("B")) for rank, link in self._peers.items())
            return [_Part(link, PartialFrame(len(view)), view) for link, view in views]

        return _Hop(parts(sources), parts(targets))

    def _one_hop(self, whole: _Hop, silent: Silent) -> list[_Hop]:
        """A silent rank sends nothing, and nobody waits for it.

        One that will be silent next has no work until that all-reduce ends, so it gets both parts in one message.
        """
        mute, idle = ({self._peers[rank] for rank in ranks if rank != self._rank} for ranks in silent)
        if self._rank in silent.next or self._parts[self._rank].nbytes > _HELD_BYTES:
            idle = set()
        outgoing = [] if self._rank in silent.now else whole.sent
        sent, held = ([part for part in outgoing if (part.link in idle) == later] for later in (False, True))
        received = [part for part in whole.received if part.link not in mute]
        return [_Hop(sent, received, held, [self._parts[rank] for rank in silent.now])]

    def _exchange(self, hop: _Hop) -> None:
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
            self._finish(hop, unfinished)
        for link, frame, data in hop.received:
            if not frame.belongs_to(number):
                raise LinkError(link, "is out of step")
            data[:] = frame.data
        for part in hop.zeros:
            part.fill(0)

    def _finish(self, hop: _Hop, unfinished: dict[Link, memoryview]) -> None:
        """Reads while it writes, or two large frames would wait for each other."""
        started = perf_counter()
        while unfinished:
            if perf_counter() - started < self._spin_seconds:
                _yield_core()
            else:
                self._sleep(hop, unfinished)
            for link, space in list(unfinished.items()):
                link.write()
                unfinished[link] = link.read_into(space)
                if not (unfinished[link] or link.sending):
                    del unfinished[link]
        self.waiting_seconds += perf_counter() - started

    def _sleep(self, hop: _Hop, unfinished: dict[Link, memoryview]) -> None:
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
