"""Loads a model, and shows the plan and each device's progress meanwhile."""

import threading
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from swarm import Observer, Swarm
from swarm.plan.plan import Device, Plan
from swarm.sizes import show_size
from swarm_nodes.options import ModelOptions
from swarm_nodes.report import describe_share
from swarm_nodes.terminal import harmless, say

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def load(model: str, options: ModelOptions, **defaults: object) -> Swarm:
    with ExitStack() as cleanup:
        swarm = Swarm(model, observer=(display := _Display(cleanup)), **options.keywords(**defaults))
    display.has_loaded = True
    return swarm


class _Display(Observer):
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._lock = cleanup, threading.Lock()
        self._tasks: dict[Device, TaskID] = {}
        self.has_loaded = False  # from then on, a bar would be drawn over the answer

    def note(self, text: str) -> None:
        say(text)

    def planned(self, plan: Plan) -> None:
        say(f"Plan, with a context of {plan.context} tokens:")
        for share in plan.shares:
            device = plan.devices[share.device]
            held = "layers {}, {} heads, {} feed-forward columns, {} vocabulary rows".format(*describe_share(share))
            say(f"  {device.name} ({device.address}, threads: {device.threads}): {held}")
        for device, expected in zip(plan.devices, plan.forecast.devices if plan.forecast else (), strict=False):
            if expected.reason:
                say(f"  {device.name} ({device.address}) is left out: {expected.reason}")

    def pushed(self, device: Device, sent_bytes: int, total_bytes: int) -> None:
        if self.has_loaded:
            if sent_bytes == total_bytes:
                say(f"Sent {show_size(total_bytes)} to {device.name}")
            return
        with self._lock:
            if device not in self._tasks:
                self._tasks[device] = self._bars.add_task(harmless(f"Sending to {device.name}"), total=total_bytes)
            self._bars.update(self._tasks[device], completed=sent_bytes)

    @cached_property
    def _bars(self) -> "Progress":
        """A warm start sends nothing, and does not wait for these imports."""
        from rich.progress import DownloadColumn, TransferSpeedColumn

        from swarm_nodes.bars import bars

        return self._cleanup.enter_context(bars(DownloadColumn(), TransferSpeedColumn()))
