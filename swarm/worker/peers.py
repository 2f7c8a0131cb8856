"""Connects the workers of a stage to each other."""

from contextlib import ExitStack
from queue import Empty, SimpleQueue

from swarm.errors import WorkerError
from swarm.wire.address import Address
from swarm.wire.link import HANDSHAKE_SECONDS, Link
from swarm.wire.messages import Load, PeerHello
from swarm.wire.tls import Tls

Arrivals = SimpleQueue[tuple[int, Link]]  # peers that have dialled this worker, with their ranks


def connect_peers(load: Load, tls: Tls, arrivals: Arrivals, cleanup: ExitStack) -> dict[int, Link]:
    peers: dict[int, Link] = {}
    for rank in load.dial:
        link = peers[rank] = Link.dial(Address.parse(load.peers[rank]), tls)
        cleanup.callback(link.close)
        link.send(PeerHello(load.epoch, load.rank))
        if link.receive(PeerHello, HANDSHAKE_SECONDS) != PeerHello(load.epoch, rank):
            raise WorkerError(f"found another worker than the root's at {load.peers[rank]}")
    while absent := set(range(len(load.peers))) - {load.rank, *peers}:
        try:
            rank, link = arrivals.get(timeout=3 * HANDSHAKE_SECONDS)
        except Empty:
            raise WorkerError(f"was not called by worker {load.peers[min(absent)]}: check the firewall") from None
        cleanup.callback(link.close)
        if rank not in absent:
            raise WorkerError(f"was called by a worker of rank {rank}, which it does not expect")
        link.name, peers[rank] = f"worker {load.peers[rank]}", link
    return dict(sorted(peers.items()))
