"""A graphics card as a worker's hardware. It is opened when first asked about, and trusted only once checked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from swarm.errors import WorkerError
from swarm.home import cache_folder
from swarm.machine import OWNERS_MARGIN
from swarm.plan.plan import Pool
from swarm.worker.hardware import Cpu
from swarm.worker.timing import Trial
from swarm_kernels.cuda import CardError, is_simulated, open_card
from swarm_kernels.cuda.card import Card
from swarm_kernels.cuda.check import Check

if TYPE_CHECKING:
    from swarm_kernels.cuda.backend import CudaBackend

_TRIAL = Trial(width=6144, prompt_rows=128, weight_bytes=1 << 30, prompt_passes=8)
_SIMULATED_TRIAL = Trial(width=32, prompt_rows=3, weight_bytes=0)


class Gpu:
    def __init__(self, device: str, cpu: Cpu) -> None:
        self._device, self._cpu, self._opening = device, cpu, threading.Lock()
        self.trial = _SIMULATED_TRIAL if is_simulated() else _TRIAL
        self._opened: Card | None = None
        self._latest: CudaBackend | None = None
        self._checked_formats: set[str] = set()

    @property
    def description(self) -> str:
        return f"{self._device}: {self._card().name}"

    def backend(self, threads: int) -> "CudaBackend":
        self._latest = _backend(self._card(), self._check_format)
        return self._latest

    def pools(self) -> tuple[Pool, ...]:
        """The margin is of what a job holds too, or each new plan would take most of the last one's."""
        card, used = self._card(), self.used_bytes()
        return (Pool(card.identity, max(0, int((card.free_bytes() + used) * (1 - OWNERS_MARGIN)) - used)),)

    def used_bytes(self) -> int:
        return self._latest.used_bytes if self._latest else 0

    held_bytes = used_bytes

    def _card(self) -> Card:
        with self._opening, self._refusing():
            if not self._opened:
                card = open_card(int(self._device.removeprefix("cuda:")), cache_folder("kernels"))
                with self._check(card) as check:
                    check.operations()
                self._opened = card
            return self._opened

    def _check_format(self, format: str) -> None:
        """As each is first needed, since there are dozens and each takes seconds to compile."""
        if format not in self._checked_formats:
            with self._refusing(), self._check(self._card()) as check:
                check.format(format)
            self._checked_formats.add(format)

    @contextmanager
    def _check(self, card: Card) -> Iterator[Check]:
        with closing(_backend(card, lambda _: None)) as mine, closing(self._cpu.backend(1)) as right:
            yield Check(mine, right, self.trial.width, self.trial.prompt_rows)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except CardError as error:
            raise WorkerError(f"cannot use {self._device} ({error}): leave it out with --device") from None


def _backend(card: Card, check_format: Callable[[str], None]) -> "CudaBackend":
    from swarm_kernels.cuda.backend import CudaBackend  # only an open card shows that the extra is installed

    return CudaBackend(card, check_format)
