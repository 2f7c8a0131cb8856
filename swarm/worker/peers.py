"""Connects the workers of a stage to each other."""

from contextlib import ExitStack
from queue import Empty, SimpleQueue
from time import monotonic

from swarm.errors import WorkerError
from swarm.wire.address import Address
from swarm.wire.link import HANDSHAKE_SECONDS, Link, UnreachableError
from swarm.wire.messages import Load, Peer, PeerHello
from swarm.wire.networks import nearest
from swarm.wire.tls import Tls

DIAL_SECONDS = 4.0  # the peer has just answered the root

Arrivals = SimpleQueue[tuple[int, Link]]  # peers that have dialled this worker, with their ranks


class PeerError(WorkerError):
    def __init__(self, peer: Peer, problem: object) -> None:
        super().__init__(f"cannot link to {peer.name} ({problem})")
        self.peer = peer


def peer_address(peer: Peer) -> Address:
    """The root may reach a device over a cable of its own, which this worker is not on."""
    return (nearest(map(Address.parse, peer.routes)) if peer.routes else None) or Address.parse(peer.address)


def connect_peers(load: Load, root: Link, tls: Tls, arrivals: Arrivals, cleanup: ExitStack) -> dict[int, Link]:
    peers: dict[int, Link] = {}
    for rank in load.dial:
        try:
            link = peers[rank] = Link.dial(peer_address(load.peers[rank]), tls, DIAL_SECONDS)
            cleanup.callback(link.close)
            link.name = load.peers[rank].name
            link.send(PeerHello(load.epoch, load.rank))
            if link.receive(PeerHello, DIAL_SECONDS) != PeerHello(load.epoch, rank):
                raise WorkerError("another worker answers there")
        except WorkerError as error:
            raise PeerError(load.peers[rank], error.cause if isinstance(error, UnreachableError) else error) from None
    deadline = monotonic() + 3 * HANDSHAKE_SECONDS
    while absent := set(range(len(load.peers))) - {load.rank, *peers}:
        if monotonic() > deadline:
            raise PeerError(load.peers[min(absent)], "it never called")
        root.read()  # raises if the root has given up
        try:
            rank, link = arrivals.get(timeout=0.1)
        except Empty:
            continue
        cleanup.callback(link.close)
        if rank not in absent:
            raise WorkerError(f"was called by a worker of rank {rank}, which it does not expect")
        link.name, peers[rank] = load.peers[rank].name, link
    return dict(sorted(peers.items()))
