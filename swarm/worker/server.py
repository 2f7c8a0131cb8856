"""A worker's listening socket. Each connection gets a thread, and the one that brings a job computes it."""

import gc
import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple, NoReturn

from swarm.errors import SwarmError, WorkerError
from swarm.home import cache_folder
from swarm.model.forward import ForwardPass
from swarm.plan.plan import Device
from swarm.plan.survey import UNREACHABLE, LinkSpeed
from swarm.wire.codec import encode
from swarm.wire.door import Door
from swarm.wire.link import HANDSHAKE_SECONDS, Link, LinkError, settle
from swarm.wire.mesh import SPIN_SECONDS, Mesh
from swarm.wire.messages import (
    AskLink,
    AskSpeeds,
    Connect,
    Exchange,
    Failure,
    Hello,
    LinkReport,
    Load,
    Loaded,
    Missing,
    PeerHello,
    Ready,
    Speeds,
    Welcome,
)
from swarm.wire.probe import answer_exchange, time_link
from swarm.wire.tls import Tls
from swarm.worker import machine
from swarm.worker.checks import check_load
from swarm.worker.peers import Arrivals, connect_peers, peer_address
from swarm.worker.profile import Profile
from swarm.worker.settings import WorkerSettings, chosen_isa
from swarm.worker.stepper import Stepper
from swarm.worker.store import UnitStore
from swarm.worker.weights import ShareWeights
from swarm_kernels.cpu.backend import CpuBackend

log = logging.getLogger(__name__)

_PROBE_DIAL_SECONDS = 3
_HANDOVER_SECONDS = 2  # for the last job to end, once its root has left


class _Job(NamedTuple):
    root: Link
    epoch: int
    rank: int
    arrivals: Arrivals


class Worker:
    def __init__(self, settings: WorkerSettings, key: bytes) -> None:
        self.settings, self.isa, self._tls = settings, chosen_isa(), Tls(key)
        self.profile = Profile(settings, self.isa)
        self._process, self._free = secrets.randbits(63), threading.Lock()
        self._job: _Job | None = None

    @property
    def busy_with(self) -> str:
        """The root that it works for, if any."""
        return job.root.name if (job := self._job) and not job.root.hung_up else ""

    def serve(self, listener: socket.socket) -> NoReturn:
        Door(self._tls, self._converse).serve(listener)

    def _converse(self, link: Link) -> None:
        with _reporting_to(link):
            settle([link], [link], seconds=HANDSHAKE_SECONDS)
            if isinstance(link.inbox[0], PeerHello):
                self._admit_peer(link, link.take(PeerHello))
                return
            link.name = f"{link.take(Hello).name} at {link.name}"
            link.send(Welcome(self._describe(), self._process))
            self._answer_survey(link)
            self._take_job(link, link.take(Load))
        link.close()

    def _answer_survey(self, link: Link) -> None:
        """Returns at the first message that is no part of it."""
        while True:
            settle([link], [link])
            match link.inbox[0]:
                case AskSpeeds():
                    link.send(self._speeds(link.take(AskSpeeds)))
                case AskLink():
                    link.send(LinkReport(self._time_link(link.take(AskLink))))
                case Exchange():
                    answer_exchange(link, link.take(Exchange), self._spin_seconds(gently=bool(self._job)))
                case _:
                    return

    def _speeds(self, ask: AskSpeeds) -> Speeds:
        """A job is never disturbed: its worker tells only what it measured before."""
        if ask.seconds and not self._job and self._free.acquire(timeout=_HANDOVER_SECONDS):
            try:
                if ask.afresh:
                    self.profile.forget()
                self.profile.measure(ask.formats, ask.company, ask.seconds)
            finally:
                self._free.release()
        return Speeds(self.profile.threads, self.profile.speeds(ask.formats, ask.company))

    def _time_link(self, ask: AskLink) -> LinkSpeed:
        try:
            with closing(Link.dial(peer_address(ask.peer), self._tls, _PROBE_DIAL_SECONDS)) as peer:
                peer.send(Hello(self.settings.name))
                peer.receive(Welcome, HANDSHAKE_SECONDS)
                return time_link(peer, ask.gently, self._spin_seconds(ask.gently))
        except WorkerError as error:
            log.warning("Cannot time a link: %s", error)
            return UNREACHABLE

    def _spin_seconds(self, gently: bool = False) -> float:
        """Under a quota, time spent spinning is taken from computing."""
        return 0.0 if gently or self.profile.throttled else SPIN_SECONDS

    def _describe(self) -> Device:
        if (job := self._job) and job.root.hung_up and self._free.acquire(timeout=_HANDOVER_SECONDS):
            self._free.release()  # so that job's memory counts as free
        return Device(
            self.settings.name,
            "",
            machine.identity(),
            self.profile.threads,
            machine.pools(),
            self.settings.memory_bytes,
            machine.held_bytes(),
            machine.free_disk_bytes(cache_folder("units")),
            self.profile.setup,
            bool(self._job),
            self.profile.throttled,
        )

    def _admit_peer(self, link: Link, hello: PeerHello) -> None:
        job = self._job
        if not job or hello.epoch != job.epoch:
            raise WorkerError("is not part of this plan")
        link.send(PeerHello(job.epoch, job.rank))
        job.arrivals.put((hello.rank, link))

    def _take_job(self, root: Link, load: Load) -> None:
        check_load(load)
        while not self._free.acquire(timeout=_HANDOVER_SECONDS):
            if (other := self._job) and not other.root.hung_up:
                raise WorkerError(f"is busy with {other.root.name}: stop that root, or leave this worker out")
        try:
            job = self._job = _Job(root, load.epoch, load.rank, Arrivals())
            log.info("Working for %s", root.name)
            # The peers' links close only after the root has heard of a failure. So no peer takes this worker for lost.
            with ExitStack() as links, _reporting_to(root):
                self._work(job, load, links)
        finally:
            gc.collect()  # the weights go back to the system now
            self._job = None
            self._free.release()

    def _work(self, job: _Job, load: Load, links: ExitStack) -> None:
        root = job.root
        with closing(CpuBackend(self.profile.threads, self.isa, cache_folder("kernels"))) as backend:
            weights = ShareWeights(load, backend, links.enter_context(closing(UnitStore(load.title))))
            missing = weights.read_cached(self.profile.threads)
            root.send(Missing(missing))
            weights.receive(root, missing)
            ops = backend.record(load.model.width, load.capacity, load.rank, len(load.peers))
            forward = ForwardPass(ops, load.model, weights.matrices, load.vectors, load.capacity.context)
            program = ops.finish(forward(load.share))
            root.send(Loaded())
            root.receive(Connect)
            peers = connect_peers(load, root, self._tls, job.arrivals, links)
            mesh = Mesh(load.rank, peers, root, self._spin_seconds())
            root.send(Ready())
            Stepper(load, program, mesh).serve(root)


@contextmanager
def _reporting_to(link: Link) -> Iterator[None]:
    """Turns an error into a Failure for the other side, and waits for it to hang up."""
    try:
        yield
    except Exception as error:
        if isinstance(error, LinkError):
            reason = f"says that {error}"
            log.info("Finished with %s" if error.link is link else "Stopped working for %s: a peer is gone", link.name)
        elif isinstance(error, SwarmError):
            reason = str(error)
            log.warning("Told %s that this worker %s", link.name, reason)
        else:
            reason = f"failed: {error!r}"
            log.exception("Stopped working for %s", link.name)
        with suppress(LinkError):
            link.post(encode(Failure(reason)))
            settle([link], [link], seconds=HANDSHAKE_SECONDS)
