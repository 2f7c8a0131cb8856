"""Times a link with the all-reduce that steps use, so that TLS and Python are in the figures."""

from statistics import median
from time import perf_counter

import numpy as np

from swarm.errors import WorkerError
from swarm.plan.survey import LinkSpeed
from swarm.wire.link import Link
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Exchange
from swarm_kernels.backend import Silent

_SMALL = Exchange(size_bytes=256, count=24)
_LARGE = [Exchange(size_bytes=1 << bits, count=3) for bits in (15, 17, 19, 21)]
_COLD_CACHES = 2.5  # a message costs this much more in a step, where weights have just swept through the caches
_LONG_ENOUGH_SECONDS = 0.008  # beyond the latency


def time_link(link: Link, gently: bool, spin_seconds: float = 0.0) -> LinkSpeed:
    """`gently` sends little, for when an end has a job to do. A fast link's bandwidth then comes out low."""

    def run(exchange: Exchange) -> tuple[list[float], list[float]]:
        link.send(exchange)
        return _run(Mesh(0, {1: link}, None, spin_seconds), exchange)

    seconds, working = run(_SMALL)
    # Both ends send at once, so two exchanges take a round trip however unevenly they share it.
    round_trip = median(map(sum, zip(seconds[::2], seconds[1::2], strict=True)))
    for exchange in _LARGE[: 2 if gently else None]:
        both = sum(run(exchange)[0][1:])  # the first opens TCP's window
        carrying = max(both - round_trip, both / 10) / 2
        if carrying > _LONG_ENOUGH_SECONDS:
            break
    return LinkSpeed(round_trip, _COLD_CACHES * median(working), exchange.size_bytes / carrying)


def answer_exchange(link: Link, exchange: Exchange, spin_seconds: float) -> None:
    if exchange not in (_SMALL, *_LARGE):
        raise WorkerError("got a link test of an unknown size: install the same swarm on every device")
    _run(Mesh(1, {0: link}, None, spin_seconds), exchange)


def _run(mesh: Mesh, exchange: Exchange) -> tuple[list[float], list[float]]:
    """The seconds of each exchange, and of the part of each that was not waiting."""
    parts, seconds, working = np.zeros((2, exchange.size_bytes // 4), np.float32), [], []
    for _ in range(exchange.count):
        started, waited = perf_counter(), mesh.waiting_seconds
        mesh.gather(parts, Silent())
        seconds.append(perf_counter() - started)
        working.append(seconds[-1] - (mesh.waiting_seconds - waited))
    return seconds, working
