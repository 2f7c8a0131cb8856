"""A worker's listening socket. Each connection gets a thread, and the one that brings a job computes it."""

import gc
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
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
    Message,
    Missing,
    PeerHello,
    Ping,
    Ready,
    Speeds,
    Stock,
    Watch,
    Welcome,
)
from swarm.wire.probe import answer_exchange, time_link
from swarm.wire.tls import Tls
from swarm.worker import machine
from swarm.worker.activity import Activity
from swarm.worker.checks import check_load
from swarm.worker.peers import DIAL_SECONDS, Arrivals, PeerError, connect_peers, peer_address
from swarm.worker.profile import Profile
from swarm.worker.settings import WorkerSettings, chosen_isa
from swarm.worker.stepper import Stepper
from swarm.worker.stock import take_stock
from swarm.worker.store import UnitStore
from swarm.worker.weights import ShareWeights

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0  # a root that sends no heartbeat for so long loses its session
_HANDOVER_SECONDS = 2  # for the last job to end, once its root has left


class _Session(NamedTuple):
    root: Link
    hello: Hello
    activity: Activity


class _Job(NamedTuple):
    session: _Session
    epoch: int
    rank: int
    arrivals: Arrivals


class Worker:
    def __init__(self, settings: WorkerSettings, key: bytes, paused: Callable[[], bool] = lambda: False) -> None:
        self.settings, self.paused, self._tls = settings, paused, Tls(key)
        self.profile = Profile(settings, chosen_isa())
        self._process, self._free = secrets.randbits(63), threading.Lock()
        self._job: _Job | None = None
        self._sessions: dict[int, _Session] = {}

    def busy_with(self, asker: int | None = None) -> str:
        """The root that it works for, if there is one and it is not the asker."""
        session = job.session if (job := self._job) else None
        return session.root.name if session and session.hello.root != asker and not session.root.hung_up else ""

    def serve(self, listener: socket.socket) -> NoReturn:
        gc.freeze()  # the collection after each job is part of a recovery's pause, and need not visit the libraries
        Door(self._tls, self._converse).serve(listener)

    def _converse(self, link: Link) -> None:
        with _reporting_to(link):
            settle([link], [link], seconds=HANDSHAKE_SECONDS)
            match link.inbox[0]:
                case PeerHello():
                    self._admit_peer(link, link.take(PeerHello))
                    return
                case Watch():
                    self._beat(link, link.take(Watch))
                case _:
                    self._hold_session(
                        _Session(link, link.take(Hello), Activity(link, self.profile.hardware.used_bytes))
                    )
        link.close()

    def _beat(self, link: Link, watch: Watch) -> NoReturn:
        if not (session := self._sessions.get(watch.session)):
            raise WorkerError("has no such session")
        try:
            link.receive(Ping)  # the root may still be waiting for other workers to start
            while True:
                link.send(session.activity.pulse(self.paused()))
                link.receive(Ping, LEASE_SECONDS)
        finally:
            session.root.hang_up()

    def _hold_session(self, session: _Session) -> None:
        root, hello, activity = session
        root.name = f"{hello.name} at {root.name}"
        if hello.takes_over:
            self._end_job_of(hello.root)
        self._sessions[number := secrets.randbits(63)] = session
        try:
            root.send(Welcome(self._describe(), self._process, number, self.busy_with(hello.root), self.paused()))
            while not isinstance(message := root.receive_any(), Load):
                activity.phase = "loading" if isinstance(message, Stock) else "measuring"
                self._answer(root, message)
                activity.phase = "idle"
            self._take_job(session, message)
        finally:
            del self._sessions[number]

    def _answer(self, root: Link, message: Message) -> None:
        match message:
            case AskSpeeds():
                root.send(self._speeds(message))
            case AskLink():
                root.send(LinkReport(self._time_link(message)))
            case Exchange():
                answer_exchange(root, message, self._spin_seconds(gently=bool(self._job)))
            case Stock():
                take_stock(root, message)
            case _:
                raise LinkError(root, f"sent {type(message).__name__} out of turn")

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
            with closing(Link.dial(peer_address(ask.peer), self._tls, DIAL_SECONDS)) as peer:
                peer.send(Hello(self.settings.name))
                peer.receive(Welcome, DIAL_SECONDS)
                return time_link(peer, ask.gently, self._spin_seconds(ask.gently))
        except WorkerError as error:
            log.warning("Cannot time a link: %s", error)
            return UNREACHABLE

    def _spin_seconds(self, gently: bool = False) -> float:
        """Under a quota, time spent spinning is taken from computing."""
        return 0.0 if gently or self.profile.throttled else SPIN_SECONDS

    def _describe(self) -> Device:
        if (job := self._job) and job.session.root.hung_up and self._free.acquire(timeout=_HANDOVER_SECONDS):
            self._free.release()  # so that job's memory counts as free
        return Device(
            self.settings.name,
            "",
            machine.identity(),
            self.profile.threads,
            self.profile.hardware.pools(),
            self.settings.memory_bytes,
            self.profile.hardware.held_bytes(),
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

    def _end_job_of(self, root: int) -> None:
        if (job := self._job) and job.session.hello.root == root:
            job.session.root.hang_up()

    def _take_job(self, session: _Session, load: Load) -> None:
        check_load(load)
        root, _, activity = session
        activity.phase = "finishing"
        while not self._free.acquire(timeout=_HANDOVER_SECONDS):
            root.read()  # raises if the root has given up
            if other := self.busy_with():
                raise WorkerError(f"is busy with {other}: stop that root, or leave this worker out")
        try:
            job = self._job = _Job(session, load.epoch, load.rank, Arrivals())
            log.info("Working for %s", root.name)
            # The peers' links close only after the root has heard of a failure. So no peer takes this worker for lost.
            with ExitStack() as links, _reporting_to(root):
                self._work(job, load, links)
        finally:
            gc.collect()  # the weights go back to the system now
            self._job = None
            self._free.release()
            log.info("Finished with %s", root.name)

    def _work(self, job: _Job, load: Load, links: ExitStack) -> None:
        root, _, activity = job.session
        activity.phase, activity.threads = "loading", self.profile.threads
        with closing(self.profile.hardware.backend(self.profile.threads)) as backend:
            weights = ShareWeights(load, backend, links.enter_context(closing(UnitStore(load.title))))
            missing = weights.read_cached(self.profile.threads)
            root.send(Missing(missing))
            weights.receive(root, missing)
            activity.phase = "compiling"
            ops = backend.record(load.model.width, load.capacity, load.rank, len(load.peers))
            forward = ForwardPass(ops, load.model, weights.matrices, load.vectors, load.capacity.context)
            program = ops.finish(forward(load.share))
            activity.phase = "connecting"
            root.send(Loaded())
            root.receive(Connect)
            peers = connect_peers(load, root, self._tls, job.arrivals, links)
            activity.mesh, activity.phase = Mesh(load.rank, peers, root, self._spin_seconds()), "idle"
            root.send(Ready())
            Stepper(load, program, activity).serve(root)


@contextmanager
def _reporting_to(link: Link) -> Iterator[None]:
    """Turns an error into a Failure for the other side, and waits for it to hang up."""
    try:
        yield
    except Exception as error:
        with suppress(LinkError):
            link.post(encode(_failure(link, error)))
            settle([link], [link], seconds=HANDSHAKE_SECONDS)


def _failure(link: Link, error: Exception) -> Failure:
    match error:
        case LinkError() if error.link is link:
            return Failure(f"says that {error}")
        case LinkError():
            failure = Failure(f"says that {error}", peer=error.link.name)
        case PeerError():
            failure = Failure(str(error), peer=error.peer.name)
        case FloatingPointError():
            failure = Failure(f"found that {error}", non_finite=True)
        case SwarmError():
            failure = Failure(str(error))
        case _:
            log.exception("Stopped working for %s", link.name)
            return Failure(f"failed: {error!r}")
    log.warning("Told %s that this worker %s", link.name, failure.reason)
    return failure
