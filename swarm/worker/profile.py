"""A worker's speeds and its number of threads: measured when a root asks, and kept for a week."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import astuple, replace
from typing import Any

import xxhash

from swarm import cgroups, machine
from swarm.devices import CPU
from swarm.errors import WorkerError
from swarm.notes import Notes
from swarm.plan.survey import Speed
from swarm.worker.hardware import open_hardware
from swarm.worker.settings import WorkerSettings
from swarm.worker.timing import time_kernels
from swarm_kernels.cpu.compiler import fingerprint
from swarm_kernels.cpu.isa import Isa
from swarm_kernels.formats import FORMATS
from swarm_kernels.formats.layout import PANEL_ROWS

_LONGEST_SECONDS = 60
_WORTHWHILE = 1.1  # how much faster another number of threads must be than one for each core


class Profile:
    def __init__(self, settings: WorkerSettings, isa: Isa) -> None:
        self._settings, self._kernels = settings, fingerprint()
        self.hardware = open_hardware(settings.device, isa)
        self._given_threads = settings.threads if settings.device == CPU else 1
        self._unsaved: dict[tuple[str, ...], Any] = {}  # in case the disk is full or read-only

    @property
    def kind(self) -> str:
        return _digest(self._kernels, self.hardware.description, cgroups.cpu_quota())

    @property
    def setup(self) -> str:
        """An affinity mask or a quota may change while the worker runs."""
        return _digest(self.kind, self._given_threads, machine.affinity())

    @property
    def _notes(self) -> Notes:
        return Notes(f"speeds/{self.setup}", version=1, lifetime_seconds=7 * 24 * 3600)

    @property
    def threads(self) -> int:
        return self._given_threads or self._recall("threads") or machine.cores()

    @property
    def duty(self) -> float:
        return min(1.0, cgroups.cpu_quota() / self.threads)

    def speeds(self, formats: Sequence[str], company: str) -> dict[str, Speed]:
        return {format: Speed(*known) for format in formats if (known := self._recall(format, company))}

    def measure(self, formats: Sequence[str], company: str, seconds: float) -> None:
        if not (set(formats) <= FORMATS.keys() and 0 < seconds <= _LONGEST_SECONDS):
            raise WorkerError("cannot time what it was asked to: install the same swarm on every device")
        for format in formats:
            if company or self._given_threads or self._recall("threads"):
                speed = self._time(self.threads, format, seconds)
            else:
                speed = self._pick_threads(format, seconds)
            earlier = self._recall(format, company) or (0, 0)  # a disturbance can only have slowed either
            self._keep(list(map(max, astuple(speed), earlier)), format, company)

    def forget(self) -> None:
        self._notes.clear()
        self._unsaved.clear()

    def _pick_threads(self, format: str, seconds: float) -> Speed:
        """Sibling threads help some CPUs, and efficiency cores hold others back."""
        cores, layout = machine.cores(), FORMATS[format]
        counts = {cores, machine.hardware_threads(), cores // 2 if cores >= 4 else cores}
        speeds = {count: self._time(count, format, seconds) for count in counts}

        def cost(count: int) -> float:
            block_seconds = speeds[count].job_seconds(layout.block_bytes, PANEL_ROWS * layout.block_columns)
            return block_seconds * (1 if count == cores else _WORTHWHILE)

        self._keep(best := min(counts, key=cost), "threads")
        return speeds[best]

    def _time(self, threads: int, format: str, seconds: float) -> Speed:
        trial, spare = self.hardware.trial, [pool.free_bytes for pool in self.hardware.pools()]
        if self._settings.memory_bytes:
            spare.append(self._settings.memory_bytes - self.hardware.used_bytes())
        trial = replace(trial, weight_bytes=min(trial.weight_bytes, min(spare) // 2))
        with closing(self.hardware.backend(threads)) as backend:
            return time_kernels(backend, format, trial, seconds)

    def _recall(self, *key: str) -> Any:
        return self._notes.read(*key) or self._unsaved.get((self.setup, *key))

    def _keep(self, value: object, *key: str) -> None:
        self._notes.write(value, *key)
        if self._notes.read(*key) is None:
            self._unsaved[self.setup, *key] = value


def _digest(*facts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(facts).encode())
