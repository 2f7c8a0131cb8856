"""Who is out, judged from heartbeats. It counts beats and reads no clock, since the root may be the one that paused."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.plan.survey import ROOT
from swarm.wire.messages import Pulse

BEAT_SECONDS = 0.5
PATIENCE = 7  # beats
LONG_PATIENCE = 60  # outside a step, where a disk may be waking up or a dial timing out

_IDLE_CPU_SECONDS, _IDLE_CPU_SECONDS_A_BEAT = 0.02, 0.002  # what a process uses while its compute thread stands still
_SPIN_CPU_SECONDS, _SPIN_FACTOR = 3.0, 100  # a step may use so much, and so many times what it usually does


class Vitals:
    """One worker's heartbeats. Each count is of the latest beats in a row."""

    def __init__(self) -> None:
        self.pulse = Pulse()
        self.missed = 0
        self.inert = 0  # it had work, yet moved no byte and used no CPU
        self.stalled = 0  # it was waiting, and no byte moved
        self.owed = 0  # the root was waiting for it, and no byte moved
        self._moved_bytes, self._cpu_when_moved, self._cpu_when_lively = 0, 0.0, 0.0

    def beat(self, pulse: Pulse | None, root_moved_bytes: int = 0, is_awaited: bool = False) -> None:
        """`pulse` came during this beat, if any did. The rest is of the root's own end of the worker's link."""
        if not pulse:
            self.missed += 1
            return
        still = pulse.moved_bytes + root_moved_bytes == self._moved_bytes
        has_work = pulse.phase != "idle" and not pulse.awaited
        lively = pulse.cpu_seconds - self._cpu_when_lively > _IDLE_CPU_SECONDS + _IDLE_CPU_SECONDS_A_BEAT * self.inert
        lively &= pulse.phase != "finishing"  # that CPU time is the last job's, whose thread may be spinning
        self.pulse, self.missed, self._moved_bytes = pulse, 0, pulse.moved_bytes + root_moved_bytes
        self.inert = self.inert + 1 if still and has_work and not lively else 0
        self.stalled = self.stalled + 1 if still and not has_work else 0
        self.owed = self.owed + 1 if still and is_awaited else 0
        if not still:
            self._cpu_when_moved = pulse.cpu_seconds
        if not self.inert:
            self._cpu_when_lively = pulse.cpu_seconds

    @property
    def is_stuck(self) -> bool:
        """A slow or throttled worker goes on using some CPU, and needs no more of it for a step than a fast one."""
        if self.pulse.phase != "computing":
            return self.inert >= LONG_PATIENCE
        burnt = self.pulse.cpu_seconds - self._cpu_when_moved
        return self.inert >= PATIENCE or burnt > _SPIN_CPU_SECONDS + _SPIN_FACTOR * self.pulse.usual_cpu_seconds

    @property
    def awaited_peers(self) -> list[int]:
        return [rank for rank in self.pulse.awaited if rank != ROOT]


class Verdict(NamedTuple):
    rank: int
    problem: str
    other: int | None = None  # the far end, if the problem is a link


def judge(stage: Sequence[Vitals], worth: Sequence[float]) -> Verdict | None:
    """Both are by rank. Of a broken link's two ends, the one of less worth goes."""
    for rank, each in enumerate(stage):
        if each.missed >= PATIENCE:
            return Verdict(rank, "has gone silent")
        if each.is_stuck:
            return Verdict(rank, f"is stuck while {each.pulse.phase}")
    ranks = range(len(stage))
    owing = max(ranks, key=lambda rank: stage[rank].owed)
    if stage[owing].owed < PATIENCE or any(each.stalled < PATIENCE or each.missed for each in stage):
        return None
    waits = [(each.pulse.exchanges, rank, peer) for rank, each in enumerate(stage) for peer in each.awaited_peers]
    if not (waits := [wait for wait in waits if wait[2] in ranks]):
        return Verdict(owing, "has stopped answering")
    _, waiter, peer = min(waits)  # those further on wait only for what this one is lacking
    out, other = (waiter, peer) if stage[peer].awaited_peers and worth[waiter] < worth[peer] else (peer, waiter)
    return Verdict(out, "is cut off from", other)
