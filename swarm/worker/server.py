"""A worker's listening socket. Each connection gets a thread, and the one that brings a job computes it."""

import gc
import logging
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

from swarm import machine
from swarm.errors import WorkerError
from swarm.home import cache_folder
from swarm.plan.plan import Device
from swarm.plan.survey import UNREACHABLE, LinkSpeed
from swarm.wire.door import Door
from swarm.wire.link import HANDSHAKE_SECONDS, Link, LinkError, settle
from swarm.wire.mesh import SPIN_SECONDS
from swarm.wire.messages import (
    AskLink,
    AskSpeeds,
    Exchange,
    Hello,
    LinkReport,
    Load,
    Message,
    PeerHello,
    Ping,
    Speeds,
    Stock,
    Watch,
    Welcome,
)
from swarm.wire.probe import answer_exchange, time_link
from swarm.wire.tls import Tls
from swarm.worker.activity import Activity
from swarm.worker.checks import check_load
from swarm.worker.job import Job, Session
from swarm.worker.peers import DIAL_SECONDS, peer_address
from swarm.worker.profile import Profile
from swarm.worker.reporting import reporting_to
from swarm.worker.settings import WorkerSettings, chosen_isa
from swarm.worker.stock import take_stock

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0  # a root that sends no heartbeat for so long loses its session
_HANDOVER_SECONDS = 2  # for the last job to end, once its root has left


class Worker:
    def __init__(self, settings: WorkerSettings, key: bytes, paused: Callable[[], bool] = lambda: False) -> None:
        self.settings, self.paused, self._tls = settings, paused, Tls(key)
        self.profile = Profile(settings, chosen_isa())
        self._process, self._free = secrets.randbits(63), threading.Lock()
        self._job: Job | None = None
        self._sessions: dict[int, Session] = {}

    def busy_with(self, asker: int | None = None) -> str:
        """The root that it works for, if there is one and it is not the asker."""
        session = job.session if (job := self._job) else None
        return session.root.name if session and session.hello.root != asker and not session.root.hung_up else ""

    def serve(self, listener: socket.socket) -> NoReturn:
        gc.freeze()  # the collection after each job is part of a recovery's pause, and need not visit the libraries
        Door(self._tls, self._converse).serve(listener)

    def _converse(self, link: Link) -> None:
        with reporting_to(link):
            settle([link], [link], seconds=HANDSHAKE_SECONDS)
            match link.inbox[0]:
                case PeerHello():
                    self._admit_peer(link, link.take(PeerHello))
                    return
                case Watch():
                    self._beat(link, link.take(Watch))
                case _:
                    self._hold_session(link, link.take(Hello))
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

    def _hold_session(self, root: Link, hello: Hello) -> None:
        session = Session(root, hello, activity := Activity(root, self.profile.hardware.used_bytes))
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
        return 0.0 if gently or self.profile.duty < 1 else SPIN_SECONDS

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
            self.profile.duty,
            self.profile.kind,
        )

    def _admit_peer(self, link: Link, hello: PeerHello) -> None:
        job = self._job
        if not job or hello.epoch != job.load.epoch:
            raise WorkerError("is not part of this plan")
        link.send(PeerHello(job.load.epoch, job.load.rank))
        job.arrivals.put((hello.rank, link))

    def _end_job_of(self, root: int) -> None:
        if (job := self._job) and job.session.hello.root == root:
            job.session.root.hang_up()

    def _take_job(self, session: Session, load: Load) -> None:
        check_load(load)
        root, _, activity = session
        activity.phase = "finishing"
        while not self._free.acquire(timeout=_HANDOVER_SECONDS):
            root.read()  # raises if the root has given up
            if other := self.busy_with():
                raise WorkerError(f"is busy with {other}: stop that root, or leave this worker out")
        try:
            job = self._job = Job(session, load)
            log.info("Working for %s", root.name)
            job.run(self.profile, self._tls, self._spin_seconds())
        finally:
            gc.collect()  # the weights go back to the system now
            self._job = None
            self._free.release()
            log.info("Finished with %s", root.name)
