"""The workers that have answered one call, and their heartbeats. A team lasts until its first fault."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from time import perf_counter
from typing import NamedTuple

from swarm.plan.plan import Plan, Share
from swarm.root.members import Launched, Member
from swarm.root.vitals import BEAT_SECONDS, Vitals, judge
from swarm.wire.codec import encode
from swarm.wire.link import Link, LinkError, sleep_on
from swarm.wire.messages import Failure, Ping, Pulse, Welcome


class Fault(NamedTuple):
    member: Member
    text: str
    may_be_back: bool = False  # its link closed, which is all that a restart or a long sleep of the root's does
    failure: Failure | None = None  # if it reported the fault itself

    @property
    def is_non_finite(self) -> bool:
        return bool(self.failure and self.failure.non_finite)


@dataclass(eq=False)
class Seat:
    member: Member
    link: Link
    heart: Link  # a link of their own, so that heartbeats never queue behind weights or wait for a step
    welcome: Welcome
    share: Share | None = None
    weight_bytes: int = 0
    vitals: Vitals = field(default_factory=Vitals)
    round_trip_seconds: float = 0.0
    pinged_at: float | None = None  # while the answer is outstanding

    def hang_up(self) -> None:
        self.link.hang_up()
        self.heart.hang_up()

    def close(self) -> None:
        self.link.close()
        self.heart.close()


class Team:
    def __init__(self, seats: Sequence[Seat]) -> None:
        self.seats, self.links = seats, [seat.link for seat in seats]
        self.devices = [seat.welcome.device for seat in seats]
        self.fault: Fault | None = None
        self.on_fault: Callable[[], None] = lambda: None
        self.is_over, self._lock = False, threading.RLock()
        self._stages = [[seat] for seat in seats]
        self._thread = threading.Thread(target=self._watch, name="swarm heartbeats", daemon=True)
        self._thread.start()

    @property
    def working(self) -> list[Seat]:
        return [seat for stage in self._stages for seat in stage]

    def arrange(self, plan: Plan, weight_bytes: Mapping[int, int]) -> None:
        """Lets go of those that the plan leaves out."""
        for share in plan.shares:
            self.seats[share.device].share, self.seats[share.device].weight_bytes = share, weight_bytes[share.device]
        self._stages = [[self.seats[share.device] for share in stage.shares] for stage in plan.stages]
        for index, seat in enumerate(self.seats):
            if not seat.share:
                seat.member.standing.reason = plan.forecast.devices[index].reason if plan.forecast else ""
                seat.hang_up()

    def paused(self) -> bool:
        """Whether the owner of a working device wants it back."""
        return any(seat.vitals.pulse.paused for seat in self.working)

    def accuse(self, error: LinkError) -> None:
        """Takes the error as its fault, if it is the first and one of its own links raised it."""
        for seat in self.working:
            if error.link is seat.heart or (error.link is seat.link and not error.failure):
                self._end(Fault(seat.member, str(error), may_be_back=True))
            elif error.link is seat.link and error.failure:
                culprit = next((each for each in self.seats if each.link.name == error.failure.peer), seat)
                self._end(Fault(culprit.member, str(error), failure=error.failure if culprit is seat else None))

    def hang_up(self) -> None:
        """Every wait on its links ends at once, here and on the workers. Any thread may call this."""
        with self._lock:
            self.is_over = True
            for seat in self.seats:
                seat.hang_up()

    def close(self) -> None:
        """Once nothing uses its links any more."""
        self.hang_up()
        if threading.current_thread() is not self._thread:  # garbage collection may close the swarm on any thread
            self._thread.join()
        with self._lock:
            for seat in self.seats:
                seat.close()

    def _end(self, fault: Fault) -> None:
        with self._lock:
            if self.is_over:
                return
            self.fault = fault
            self.hang_up()
        self.on_fault()

    def _watch(self) -> None:
        while self.seats and not self.is_over:
            try:
                self._beat()
            except LinkError as error:
                self.accuse(error)

    def _beat(self) -> None:
        stages, seats = self._stages, self.working
        pulses = _listen(seats)
        for seat in seats:
            if pulse := pulses.get(seat):
                seat.member.computing_seconds += pulse.computing_seconds - seat.vitals.pulse.computing_seconds
                seat.member.waiting_seconds += pulse.waiting_seconds - seat.vitals.pulse.waiting_seconds
            seat.vitals.beat(pulse, seat.link.moved_bytes, seat.link.awaited)
        for stage in stages:
            worth = [inf if isinstance(seat.member, Launched) else seat.weight_bytes for seat in stage]
            if verdict := judge([seat.vitals for seat in stage], worth):
                seat, other = stage[verdict.rank], "" if verdict.other is None else f" {stage[verdict.other].link.name}"
                self._end(Fault(seat.member, f"{seat.link.name} {verdict.problem}{other}"))


def _listen(seats: Sequence[Seat]) -> dict[Seat, Pulse]:
    """Pings them, and returns what they say within one beat."""
    by_heart, pulses, end = {seat.heart: seat for seat in seats}, {}, perf_counter() + BEAT_SECONDS
    for seat in seats:
        if seat.pinged_at is None:
            seat.pinged_at = perf_counter()
            seat.heart.post(encode(Ping()))
    while (left := end - perf_counter()) > 0:
        for heart in sleep_on(list(by_heart), left):
            heart.write()
            heart.read()
            while heart.inbox:
                seat, now = by_heart[heart], perf_counter()
                pulses[seat] = heart.take(Pulse)
                seat.round_trip_seconds, seat.pinged_at = now - (seat.pinged_at or now), None
    return pulses
