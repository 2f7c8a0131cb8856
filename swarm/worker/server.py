"""A worker's listening socket. Each connection gets a thread, and the one that brings a job computes it."""

import gc
import logging
import socket
import threading
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, NoReturn

from swarm.errors import SwarmError, WorkerError
from swarm.home import cache_folder
from swarm.model.forward import ForwardPass
from swarm.plan.plan import Device
from swarm.wire.link import HANDSHAKE_SECONDS, Link, LinkError, settle
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Connect, Failure, Hello, Load, Loaded, Missing, PeerHello, Ready, Welcome
from swarm.wire.tls import Tls
from swarm.worker import machine
from swarm.worker.peers import Arrivals, connect_peers
from swarm.worker.settings import WorkerSettings, chosen_isa
from swarm.worker.stepper import Stepper
from swarm.worker.store import UnitStore
from swarm.worker.weights import ShareWeights
from swarm_kernels.cpu.backend import CpuBackend

log = logging.getLogger(__name__)

_MAX_CONNECTIONS = 256
_HANDOVER_SECONDS = 15  # for the last root's job to notice that it has left


class _Job(NamedTuple):
    root: str
    epoch: int
    rank: int
    arrivals: Arrivals


class Worker:
    def __init__(self, settings: WorkerSettings, key: bytes) -> None:
        self.settings, self.isa, self._tls = settings, chosen_isa(), Tls(key)
        self._free, self._job = threading.Lock(), _Job("", -1, 0, Arrivals())
        self._connections = threading.Semaphore(_MAX_CONNECTIONS)

    def serve(self, listener: socket.socket) -> NoReturn:
        listener.settimeout(None)
        while True:
            self._connections.acquire()
            try:
                threading.Thread(target=self._greet, args=listener.accept(), daemon=True).start()
            except ConnectionError:
                self._connections.release()

    def _greet(self, connection: socket.socket, origin: tuple[str, int]) -> None:
        try:
            connection.settimeout(HANDSHAKE_SECONDS)
            link = Link(self._tls.server.wrap_socket(connection, server_side=True), origin[0])
        except OSError as error:
            log.info("Refused %s, which may have another key: %s", origin[0], error)
        else:
            self._converse(link)
            gc.collect()  # a finished job's weights go back to the system now
        finally:
            self._connections.release()

    def _converse(self, link: Link) -> None:
        try:
            settle([link], [link], seconds=HANDSHAKE_SECONDS)
            if isinstance(link.inbox[0], PeerHello):
                return self._admit_peer(link, link.take(PeerHello))
            link.name = f"{link.take(Hello).name} at {link.name}"
            link.send(Welcome(self._describe()))
            self._take_job(link, link.receive(Load))
        except Exception as error:
            _report(link, error)
        link.close()

    def _describe(self) -> Device:
        settings = self.settings
        limit = machine.limit_bytes(settings.memory_bytes)
        return Device(settings.name, "", socket.gethostname(), settings.threads, machine.free_bytes(), limit)

    def _admit_peer(self, link: Link, hello: PeerHello) -> None:
        job = self._job
        if hello.epoch != job.epoch:
            raise WorkerError("is not part of this plan")
        link.send(PeerHello(job.epoch, job.rank))
        job.arrivals.put((hello.rank, link))

    def _take_job(self, root: Link, load: Load) -> None:
        if not self._free.acquire(timeout=_HANDOVER_SECONDS):
            raise WorkerError(f"is busy with {self._job.root}: stop that root, or leave this worker out")
        try:
            self._job = _Job(root.name, load.epoch, load.rank, Arrivals())
            log.info("Working for %s", root.name)
            self._work(root, load)
        finally:
            self._job = _Job("", -1, 0, Arrivals())
            self._free.release()

    def _work(self, root: Link, load: Load) -> None:
        with (
            closing(CpuBackend(self.settings.threads, self.isa, cache_folder("kernels"))) as backend,
            ExitStack() as links,
        ):
            weights = ShareWeights(load, backend, UnitStore(cache_folder("units")))
            missing = weights.read_cached(self.settings.threads)
            root.send(Missing(missing))
            weights.receive(root, missing)
            ops = backend.record(load.model.width, load.capacity, load.rank, len(load.peers))
            program = ops.finish(ForwardPass(ops, load.model, weights.matrices, load.gains)(load.share))
            root.send(Loaded())
            root.receive(Connect)
            mesh = Mesh(load.rank, connect_peers(load, self._tls, self._job.arrivals, links), root)
            root.send(Ready())
            Stepper(load, program, mesh).serve(root)


def _report(link: Link, error: Exception) -> None:
    """Tells the other side why its connection ends, if it is still there."""
    if isinstance(error, LinkError):
        ours = error.link is link
        failure = Failure(f"says that {error}", peer_lost=not ours)
        log.info("Finished with %s" if ours else "Stopped working for %s, as a peer was lost", link.name)
    else:
        failure = Failure(str(error) if isinstance(error, SwarmError) else f"failed: {error!r}")
        log.warning("Stopped working for %s: %s", link.name, error, exc_info=not isinstance(error, SwarmError))
    with suppress(LinkError):
        link.send(failure)
