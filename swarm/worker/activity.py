"""What a session is doing. Its own thread writes it, at no cost to speak of, and the heartbeats' thread reads it."""

from collections.abc import Callable
from time import perf_counter, process_time, thread_time

from swarm.plan.survey import ROOT
from swarm.wire.link import Link
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Pulse

_FIRST_ROW_SECONDS = 1.0  # until a step has been timed


class Activity:
    def __init__(self, root: Link, used_bytes: Callable[[], int]) -> None:
        self.phase, self.mesh, self.threads, self._root, self.used_bytes = "idle", Mesh(0, {}), 1, root, used_bytes
        self._steps = self._rows = self._step_rows = 0
        self._computing_seconds = self._row_seconds = self._started = 0.0

    def begin_step(self, rows: int) -> None:
        self.phase, self._step_rows, self._started = "computing", rows, perf_counter() - self.mesh.waiting_seconds

    def end_step(self) -> None:
        seconds = perf_counter() - self.mesh.waiting_seconds - self._started
        self.phase, self._steps, self._rows = "idle", self._steps + 1, self._rows + self._step_rows
        self._computing_seconds += seconds
        self._row_seconds = max(self._row_seconds, seconds / (self._step_rows or 1))

    def pulse(self, paused: bool) -> Pulse:
        mesh, awaited = self.mesh, self.mesh.awaited
        return Pulse(
            "waiting" if awaited else self.phase,
            self._steps,
            self._rows,
            mesh.exchanges,
            awaited or (ROOT,) * self._root.awaited,
            self._root.moved_bytes + mesh.moved_bytes,
            process_time() - thread_time(),
            self.threads * self._step_rows * (self._row_seconds or _FIRST_ROW_SECONDS),
            self._computing_seconds,
            mesh.waiting_seconds,
            self.used_bytes(),
            paused,
        )
