"""A model on its workers: planned and loaded at first, and again whenever they change."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from time import monotonic

from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.open import open_checkpoint, outline_before_download
from swarm.errors import InputError, SwarmError, WorkerError
from swarm.options import Options
from swarm.plan.plan import Plan
from swarm.plan.planner import NoRoomError
from swarm.plan.survey import ROOT, UNREACHABLE, Speed, Survey
from swarm.root.crew import Crew
from swarm.root.members import Member
from swarm.root.observer import Observer
from swarm.root.pace import Pace
from swarm.root.pipeline import Tally
from swarm.root.placement import Placement
from swarm.root.planning import Planning
from swarm.root.team import Team
from swarm.root.vitals import BEAT_SECONDS
from swarm.text.load import load_text
from swarm.wire.link import LinkError

WAIT_SECONDS = 60  # for a device without which the model does not fit


class ClosedError(SwarmError):
    def __init__(self) -> None:
        super().__init__("this Swarm is closed: make a new one")


class LoadedModel:
    def __init__(self, model: str | os.PathLike[str], options: Options, observer: Observer, cleanup: ExitStack) -> None:
        _check_room(model, options)
        self.crew = Crew(options, observer.note, cleanup)  # first, so that workers start up while the model is read
        self.checkpoint = open_checkpoint(model, observer.note)
        if options.lora is not None:
            self.checkpoint = with_adapter(self.checkpoint, options.lora)
        self.tally, self._planning, self._observer = Tally(), Planning(self.checkpoint, options), observer
        self._profile, self._has_run, self._closed = bool(options.profile), False, threading.Event()
        self.crew.call()
        self.text = load_text(self.checkpoint.text_source)
        self.load()

    def load(self, proposal: Placement | None = None, least_context: int = 0) -> None:
        """On whichever workers last through it. Raises WorkerError if too few are left and none returns in time."""
        beats = iter(range(round(WAIT_SECONDS / BEAT_SECONDS)))
        while True:
            team = self.team = proposal.team if proposal else self._gather(takes_over=True)
            try:
                self._start(proposal or self._place(team, self._survey(team), least_context))
                return
            except LinkError as error:
                if not self._has_run and error.failure and not error.failure.peer:
                    raise  # a refusal, which the user should hear of
                team.accuse(error)
                self.dismiss(team)
            except NoRoomError as error:
                if not self._is_making_do:
                    raise
                self.dismiss(team)
                if not self._await_device(error, beats):
                    if not least_context:
                        raise self._gone(error) from None
                    least_context = 0  # the shorter requests may yet fit
            proposal = None

    def dismiss(self, team: Team) -> None:
        """Once nothing uses its links any more."""
        team.close()
        if team.fault and not self._closed.is_set():
            self._observer.note(f"Planning again, since {team.fault.text}")
            self.crew.blame(team.fault)

    def close(self) -> None:
        """Makes whatever it is doing on another thread end soon."""
        self._closed.set()
        self.crew.hang_up()

    def follow_paces(self) -> bool:
        """Says whether a device's speed is to be reckoned otherwise from now on."""
        now, working = monotonic(), self.team.working
        lags = self._pace.follow([seat.vitals.pulse for seat in working]) if self._pace else {}
        changed = [working[index].member for index in lags if working[index].member.standing.paced(now, *lags[index])]
        for member in changed:
            self._observer.note(f"{member.name} now runs at {1 / member.standing.slowdown:.0%} of its measured speed")
        resting = set(self.crew.members) - {seat.member for seat in working}
        return bool(changed + [member for member in resting if member.standing.paced(now)])

    def propose(self, joiners: Sequence[Member], least_context: int) -> Placement | None:
        """A better plan than the running one, if there is one, with its weights already on their devices."""
        team = self._gather(takes_over=False)
        try:
            survey = self._survey(team)
            self._check_links(team, survey, joiners)
            proposal = self._place(team, survey, least_context)
            if _shares(proposal) != _shares(self.placement):
                proposal.prepare(self._profile)
                return proposal
            self.reject(team)
        except (WorkerError, InputError) as error:
            self.reject(team, joiners, str(error))
        return None

    def reject(self, team: Team, joiners: Sequence[Member] = (), obstacle: str = "") -> None:
        """The running plan stays. These joiners are tried again later."""
        team.close()
        for member in () if self.team.is_over else joiners:
            member.standing.strike(monotonic(), f"{member.name} could not be taken in, since {obstacle}")
        self.crew.keep(self.team)

    @property
    def _is_making_do(self) -> bool:
        return self._has_run or any(member.standing.strikes for member in self.crew.members)

    def _gather(self, takes_over: bool) -> Team:
        if not self._closed.is_set():
            self.crew.call(takes_over)
            team = self.crew.wait()
            if not self._closed.is_set():
                return team
        raise ClosedError

    def _survey(self, team: Team) -> Survey:
        survey = self._planning.measure(team.links, team.devices, self._observer.note)
        slowdowns = (seat.member.standing.slowdown for seat in team.seats)
        return replace(survey, speeds=tuple(map(_slowed, survey.speeds, slowdowns)))

    def _check_links(self, team: Team, survey: Survey, joiners: Sequence[Member]) -> None:
        """One that was lost must not come back to the same broken link."""
        working = {seat.member for seat in self.team.working}
        for ends in (ends for ends, link in survey.links.items() if link == UNREACHABLE and ROOT not in ends):
            one, other = pair = [team.seats[end].member for end in ends]
            if working.intersection(pair) and any(each in joiners and each.standing.strikes for each in pair):
                raise WorkerError(f"{one.name} cannot reach {other.name}")

    def _place(self, team: Team, survey: Survey, least_context: int) -> Placement:
        plan = self._planning.to_run(survey, self._is_making_do, least_context)
        return Placement(team, plan, self.checkpoint, self._planning.packer, self._observer, self.tally)

    def _start(self, placement: Placement) -> None:
        self.crew.keep(placement.team)
        self._observer.planned(placement.plan)
        self.pipelines = placement.start(self._profile)
        self.placement, self._pace, self._has_run = placement, _pace(placement.team, placement.plan), True

    def _await_device(self, lack: NoRoomError, beats: Iterator[int]) -> bool:
        for count, _ in enumerate(beats):
            if not count:
                self._observer.note(f"Waiting up to {WAIT_SECONDS} s for a device, since {lack}")
            if self._closed.wait(BEAT_SECONDS) or self.crew.scout.look(needed=True):
                return True
        return False

    def _gone(self, lack: NoRoomError) -> WorkerError:
        gone = "".join(f"{each.standing.reason}; " for each in self.crew.members if each.standing.absence)
        return WorkerError(f"{gone}after a wait of {WAIT_SECONDS} s, {lack}")


def _slowed(speed: Speed, factor: float) -> Speed:
    return Speed(speed.read_bytes_per_second / factor, speed.macs_per_second / factor)


def _shares(placement: Placement) -> dict[Member, object]:
    return {placement.team.seats[each.device].member: replace(each, device=0) for each in placement.plan.shares}


def _pace(team: Team, plan: Plan) -> Pace | None:
    if not plan.forecast:
        return None
    forecasts = [plan.forecast.devices[share.device] for share in plan.shares]
    return Pace(forecasts, [seat.member.standing.slowdown for seat in team.working])


def _check_room(model: str | os.PathLike[str], options: Options) -> None:
    """Refuses a model that will not fit, before its weights are downloaded."""
    if checkpoint := outline_before_download(model):
        with ExitStack() as cleanup:
            crew = Crew(options, Observer().note, cleanup)
            crew.call()
            Planning(checkpoint, options).imagined(Survey.of_equals(crew.wait().devices))
