"""Which bytes of an all-reduce go to which peer, and in which hop."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from numpy.typing import NDArray

from swarm.wire.codec import PartialFrame
from swarm.wire.link import Link
from swarm_kernels.backend import Silent

ONE_HOP_BYTES = 1 << 16
LEAST_HALVED_ROWS = 96  # smaller halves would run on slower tiles
_HELD_BYTES = 1 << 14  # a larger part would delay the one that it waits for by more than a message costs


def is_halved(devices: int, rows: float) -> bool:
    """Whether a stage runs a step of this size as two halves, which take turns on the wire."""
    return devices > 1 and rows >= LEAST_HALVED_ROWS


def is_one_hop(devices: int, part_bytes: float) -> bool:
    return devices < 3 or part_bytes <= ONE_HOP_BYTES


class Transfer(NamedTuple):
    """A part that goes to a peer, or comes from it."""

    link: Link
    frame: PartialFrame
    data: memoryview


class Hop(NamedTuple):
    sent: list[Transfer]
    received: list[Transfer]
    held: Sequence[Transfer] = ()  # until the next hop
    zeros: Sequence[NDArray[Any]] = ()  # the parts of silent ranks


class Route:
    """For one array of (devices, elements), which is float32, or bfloat16 carried as uint16.

    Small parts go to everyone in one hop. Large ones take two hops and far fewer bytes: each worker sums one piece,
    and shares the result.
    """

    def __init__(self, parts: NDArray[Any], rank: int, peers: Mapping[int, Link]) -> None:
        self.parts, self._rank, self._peers, mine, devices = parts, rank, peers, parts[rank], len(parts)
        self._signed, self._unsigned = mine.view(f"i{mine.itemsize}"), mine.view(f"u{mine.itemsize}")
        self._infinity, self._minus_infinity = (bits << 8 * (mine.itemsize - 2) for bits in (0x7F80, 0xFF80))
        self._by_silence: dict[Silent, list[Hop]] = {}
        pieces = [slice(*ends) for ends in pairwise(len(mine) * each // devices for each in range(devices + 1))]
        self.summed = parts[:, pieces[rank]]  # between two hops
        if is_one_hop(devices, mine.nbytes):
            self._whole = [self._between([mine] * devices, list(parts))]
        else:
            self._whole = [
                self._between([mine[piece] for piece in pieces], list(self.summed)),
                self._between([self.summed[0]] * devices, [parts[0, piece] for piece in pieces]),
            ]

    def is_finite(self) -> bool:
        """Of this worker's part. As integers, infinities and NaNs are the largest of a sign."""
        highest, lowest = self._signed.item(self._signed.argmax()), self._unsigned.item(self._unsigned.argmax())
        return bool(highest < self._infinity and lowest < self._minus_infinity)

    def hops(self, silent: Silent) -> list[Hop]:
        if not (hops := self._by_silence.get(silent)):
            whole = self._whole
            hops = self._by_silence[silent] = [self._thinned(whole[0], silent)] if len(whole) == 1 else whole
        return hops

    def _between(self, sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]]) -> Hop:
        def transfers(arrays: Sequence[NDArray[Any]]) -> list[Transfer]:
            views = ((link, arrays[rank].data.cast("B")) for rank, link in self._peers.items())
            return [Transfer(link, PartialFrame(len(view)), view) for link, view in views]

        return Hop(transfers(sources), transfers(targets))

    def _thinned(self, whole: Hop, silent: Silent) -> Hop:
        """A silent rank sends nothing, and nobody waits for it.

        One that will be silent next has no work until that all-reduce ends, so it gets both parts in one message.
        """
        mute, idle = ({self._peers[rank] for rank in ranks if rank != self._rank} for ranks in silent)
        if self._rank in silent.next or self.parts[self._rank].nbytes > _HELD_BYTES:
            idle = set()
        outgoing = [] if self._rank in silent.now else whole.sent
        sent, held = ([part for part in outgoing if (part.link in idle) == later] for later in (False, True))
        received = [part for part in whole.received if part.link not in mute]
        return Hop(sent, received, held, [self.parts[rank] for rank in silent.now])
