"""The all-reduce among the workers of a stage."""

from collections.abc import Mapping
from itertools import pairwise
from time import perf_counter
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from swarm.wire.codec import encode
from swarm.wire.link import Link, LinkError, settle
from swarm.wire.messages import Partial

SPIN_SECONDS = 0.003  # a wake-up costs more than most waits take
ONE_HOP_BYTES = 1 << 16


class Mesh:
    def __init__(self, rank: int, peers: Mapping[int, Link], root: Link | None = None) -> None:
        """A failure of the `root` link ends any wait too."""
        self._rank, self._peers, self._exchanges = rank, peers, 0
        self._links = list(peers.values())
        self._watched = [*self._links, root] if root else self._links
        self.waiting_seconds = 0.0  # for the others' sums to start arriving, in all exchanges so far

    def gather(self, parts: NDArray[Any]) -> int:
        """See `swarm_kernels.backend.Gather`. Parts are float32, or bfloat16 carried as uint16.

        Small parts go to everyone in one hop. Large ones take two hops and far fewer bytes: each worker sums one
        piece and shares the result. Both routes add in rank order and round once, so they give the same bits.
        """
        mine = parts[self._rank]
        if len(parts) < 3 or mine.nbytes <= ONE_HOP_BYTES:
            self._exchange(mine, parts)
            return len(parts)
        pieces = [slice(*ends) for ends in pairwise(len(mine) * rank // len(parts) for rank in range(len(parts) + 1))]
        summed = parts[:, pieces[self._rank]]
        self._exchange([mine[piece] for piece in pieces], summed)
        numbers = summed.view(ml_dtypes.bfloat16) if parts.dtype == np.uint16 else summed
        total = numbers[0].astype(np.float32)
        for part in numbers[1:]:
            total += part.astype(np.float32)
        numbers[0] = total
        self._exchange(summed[0], [parts[0, piece] for piece in pieces])
        return 1

    def _exchange(
        self, outgoing: NDArray[Any] | list[NDArray[Any]], incoming: NDArray[Any] | list[NDArray[Any]]
    ) -> None:
        """Sends one array to all, or each its own from a list, and fills `incoming` by rank."""
        number = self._exchanges = self._exchanges + 1
        shared = None if isinstance(outgoing, list) else encode(Partial(number, outgoing.tobytes()))
        for rank, link in self._peers.items():
            link.post(shared or encode(Partial(number, outgoing[rank].tobytes())))
        started = perf_counter()
        settle(self._watched, self._links, spin_seconds=SPIN_SECONDS)
        self.waiting_seconds += perf_counter() - started
        for rank, link in self._peers.items():
            partial, target = link.take(Partial), incoming[rank].data.cast("B")
            if partial.exchange != number or len(partial.data) != len(target):
                raise LinkError(link, "is out of step")
            target[:] = partial.data
