"""Whether a device is to be counted on, and for how much of its speed. It reads no clock: callers pass the time."""

import math

from swarm.root.status import DeviceState

PROBATION_SECONDS = 2.5  # a device must answer for so long before it is taken in, and twice as long for each fault
SLOW_SECONDS = 300.0  # a slow device keeps its smaller share for so long, and twice as long each time
_LONGEST_PROBATION_SECONDS = 600.0
_MEMORY_SECONDS = 1200.0  # faults are forgotten after so long without one
_PROBE_SECONDS = 1.0, 30.0  # between calls to an absent device: a tenth of its absence, within these
_SLOWER, _FASTER = 1.5, 1.3  # a smaller change of pace is noise


class Standing:
    def __init__(self) -> None:
        self.absence: DeviceState | None = None
        self.reason, self.strikes, self.slowdown = "", 0, 1.0
        self._left_at = self._probed_at = self._struck_at = self._slow_until = -math.inf
        self._answering_since, self._times_slow = math.inf, 0

    def admit(self) -> None:
        self.absence, self.reason = None, ""

    def leave(self, now: float, state: DeviceState, reason: str) -> None:
        """Also what a probe found, if that was an obstacle. One that is still lost keeps the first reason."""
        if not self.absence:
            self._left_at = now
        if not self.absence == state == "lost":
            self.absence, self.reason = state, reason
        self._probed_at, self._answering_since = now, math.inf

    def strike(self, now: float, reason: str, may_be_back: bool = False) -> None:
        """One that `may_be_back` already is called again at once, but only after its first fault."""
        self.strikes = self.strikes + 1 if now - self._struck_at < _MEMORY_SECONDS else 1
        self._struck_at = now
        if self.strikes > 1 or not may_be_back:
            self.leave(now, "lost", reason)

    def answered(self, now: float) -> None:
        self.absence, self._probed_at, self._answering_since = "joining", now, min(now, self._answering_since)

    def wants_probe(self, now: float) -> bool:
        least, most = _PROBE_SECONDS
        interval = min(max((now - self._left_at) / 10, least), most)
        return self.absence not in (None, "left out") and now - self._probed_at >= interval

    def is_due(self, now: float, needed: bool = False) -> bool:
        """One that is `needed`, since nothing can run without it, serves no probation."""
        probation = min(PROBATION_SECONDS * 2 ** min(self.strikes, 16), _LONGEST_PROBATION_SECONDS)
        return self.absence == "joining" and (needed or now - self._answering_since >= probation)

    def paced(self, now: float, least: float = 1.0, most: float = 1.0) -> bool:
        """Given how many times slower than measured it has lately been. Says whether `slowdown` changed."""
        if least >= _SLOWER * self.slowdown:
            self.slowdown, self._slow_until = least, now + SLOW_SECONDS * 2**self._times_slow
            self._times_slow = min(self._times_slow + 1, 4)
            return True
        if most * _FASTER <= self.slowdown and most < least * _FASTER and now >= self._slow_until:
            self.slowdown = most
            return True
        return False
