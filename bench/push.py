"""Pushing weights over a gigabit link, to a worker in a network namespace. Needs root and iproute2."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from bench.lab import Lab, Row
from bench.network import Host, Network
from bench.speed import take_turns
from swarm import Observer, Swarm
from swarm.plan.plan import Device
from swarm.wire.key import load_key


class _PushClock(Observer):
    def __init__(self) -> None:
        self.marks: list[tuple[float, int]] = []

    def pushed(self, device: Device, sent_bytes: int, total_bytes: int) -> None:
        self.marks.append((perf_counter(), sent_bytes))


def push(lab: Lab) -> Iterator[Row]:
    def megabytes_a_second(model: Path, host: Host) -> float:
        home, clock = lab.scratch / "remote", _PushClock()
        shutil.rmtree(home / "cache" / "units", ignore_errors=True)
        with host.worker(prefix=("env", f"SWARM_HOME={home}")):
            Swarm(model, workers=host.address, observer=clock).close()
        (started, before), *_, (ended, after) = clock.marks
        return (after - before) / (ended - started) / 1e6

    os.environ["SWARM_KEY"] = load_key().hex()
    with Network() as network:
        host = network.host(mbit_per_second=1000)
        for title, model in ("GGUF", lab.gguf("1.7B")), ("safetensors, quantizing", lab.models / "1.7B"):
            (rate,) = take_turns(lab.repeats, partial(megabytes_a_second, model, host))
            yield Row(f"1.7B, push from {title}", "MB/s", rate, note=f"{rate / 125:.0%} of a gigabit")
