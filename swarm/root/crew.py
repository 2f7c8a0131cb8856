"""All the workers that a root knows of. A call makes a team of those that are present."""

import secrets
import socket
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import ExitStack
from functools import cached_property, partial
from time import monotonic

from swarm.errors import InputError, WorkerError
from swarm.options import Options
from swarm.root.members import Launched, Member, UnwillingError, absence_for
from swarm.root.recruiting import find_daemon, recruit
from swarm.root.scout import Scout
from swarm.root.status import DeviceStatus
from swarm.root.team import Fault, Seat, Team
from swarm.root.threads import in_background
from swarm.stored import load_stored
from swarm.wire.address import Address
from swarm.wire.key import load_key, random_key
from swarm.wire.link import Link
from swarm.wire.messages import Hello, Watch, Welcome
from swarm.wire.tls import Tls
from swarm.worker.settings import chosen_isa

_HEART_DIAL_SECONDS = 3


class Crew:
    """A worker that was asked for must answer the first call. Any other that cannot serve is left out, with a note."""

    def __init__(
        self, options: Options, note: Callable[[str], None], cleanup: ExitStack, *, busy_too: bool = False
    ) -> None:
        """Starts this machine's workers, and the search. `busy_too` is for roots that only look, and load nothing."""
        chosen_isa()  # a bad SWARM_ISA is reported here, not by a worker as it dies
        self._key = random_key() if options.ray else load_key()  # a cluster never learns the stored one
        self._note, self._busy_too, self._root = note, busy_too, secrets.randbits(63)
        self._is_first_call, self._teams = True, list[Team]()
        self._calls, self.members = dict[Member, Future[Seat]](), list[Member]()
        cleanup.callback(self.close)
        paired = not (options.local or options.ray) and load_stored().paired
        self.scout = Scout(self.members, self._probe, self._key if paired and options.workers is None else None)
        daemon = find_daemon(options, self._key, note, busy_too) if paired else None
        self.members += recruit(options, self._key, daemon, note, cleanup)

    def call(self, takes_over: bool = True) -> None:
        """Those that are present, all at once. It comes after any download, so that their memory is told afresh."""
        present = [each for each in self.members if not each.standing.absence and each not in self._calls]
        self._calls |= {each: in_background(partial(self._seat, each, self._tls, takes_over)) for each in present}

    def wait(self) -> Team:
        """Those that answered the call."""
        if self._is_first_call:
            self._complete_first_call()
        seats = dict[int, Seat]()
        for member, call in list(self._calls.items()):
            try:
                seat = call.result()
            except WorkerError as error:
                self._leave_out(member, error)
                continue
            if (twin := seats.setdefault(seat.welcome.process, seat)) is not seat:
                if member.wanted and self._is_first_call:
                    raise InputError(f"{twin.member.address} and {member.address} are the same worker: name it once")
                seat.close()
                self.members.remove(member)
        if self._is_first_call and not seats and not self._busy_too:
            raise WorkerError(self.members[0].standing.reason)
        self._calls, self._is_first_call = {}, False
        self._teams = [*(team for team in self._teams if not team.is_over), Team(list(seats.values()))]
        return self._teams[-1]

    def blame(self, fault: Fault) -> None:
        fault.member.release()
        restarts = isinstance(fault.member, Launched) and not fault.failure
        fault.member.standing.strike(monotonic(), fault.text, fault.may_be_back or restarts)

    def keep(self, team: Team) -> None:
        """It is the one to run the model."""
        working = [seat.member for seat in team.working]
        for member in self.members:
            if member in working:
                member.standing.admit()
            elif not member.standing.absence:
                member.release()

    def status(self, team: Team) -> tuple[DeviceStatus, ...]:
        """`team` is the one that runs the model, or is about to."""
        seats = {seat.member: seat for seat in team.working}
        joining = {seat.member for each in self._teams if not each.is_over for seat in each.working}
        return tuple(_status(member, seats.get(member), member in joining) for member in self.members)

    def hang_up(self) -> None:
        for team in self._teams:
            team.hang_up()

    def close(self) -> None:
        for team in self._teams:
            team.close()
        for call in self._calls.values():
            call.add_done_callback(_close)

    @cached_property
    def _tls(self) -> Tls:
        return Tls(self._key)

    def _complete_first_call(self) -> None:
        """Adds those that the search found. Raises as soon as a worker that was asked for cannot be reached."""
        self.scout.finish_first_search(self._note)
        self.call()
        for call in as_completed(call for member, call in self._calls.items() if member.wanted):
            if (error := call.exception()) and absence_for(error) == "lost":
                raise error

    def _seat(self, member: Member, tls: Tls, takes_over: bool) -> Seat:
        link, welcome = member.call(tls, Hello(socket.gethostname(), self._root, takes_over))
        with ExitStack() as unless_seated:
            unless_seated.callback(link.close)
            if not self._busy_too:  # at first, one that was asked for is left to refuse the job, which says more
                _check_willing(link, welcome, busy_too=member.wanted and self._is_first_call)
            heart = Link.dial(Address.parse(member.address), tls, _HEART_DIAL_SECONDS)
            unless_seated.callback(heart.close)
            heart.name = link.name
            heart.send(Watch(welcome.session))
            unless_seated.pop_all()
        return Seat(member, link, heart, welcome)

    def _probe(self, member: Member) -> None:
        link, welcome = member.call(self._tls, Hello(socket.gethostname(), self._root, takes_over=True))
        link.close()
        _check_willing(link, welcome)
        if welcome.device.busy:
            raise WorkerError(f"{link.name} is still stuck in its last job")

    def _leave_out(self, member: Member, error: WorkerError) -> None:
        state, standing = absence_for(error), member.standing
        self._note(f"Leaving out {member.name}: {error}")
        if self._is_first_call and isinstance(member, Launched):
            state = "left out"  # a card that cannot be used
        if state == "lost" and not self._is_first_call:
            standing.strike(monotonic(), str(error))
        else:
            standing.leave(monotonic(), state, str(error))


def _check_willing(link: Link, welcome: Welcome, busy_too: bool = False) -> None:
    if welcome.paused:
        raise UnwillingError("paused", f"{link.name} is paused: run `swarm-worker resume` there")
    if welcome.busy_with and not busy_too:
        raise UnwillingError("busy", f"{link.name} is busy with {welcome.busy_with}")


def _status(member: Member, seat: Seat | None, joining: bool) -> DeviceStatus:
    state = member.standing.absence or ("working" if seat else "joining" if joining else "left out")
    who, seconds = (member.name, member.address), (member.computing_seconds, member.waiting_seconds)
    if not seat or state != "working":
        return DeviceStatus(*who, state, member.standing.reason, "", None, 0, 0, *seconds)
    pulse, held = seat.vitals.pulse, (seat.share, seat.weight_bytes)
    return DeviceStatus(*who, state, "", pulse.phase, *held, pulse.memory_bytes, *seconds, seat.round_trip_seconds)


def _close(call: Future[Seat]) -> None:
    if not call.exception():
        call.result().close()
