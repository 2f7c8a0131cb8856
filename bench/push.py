"""Pushing weights over a gigabit link, to a worker in a network namespace. Needs root and iproute2."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import perf_counter

from bench.lab import SWARM_WORKER, Lab, Row, background, run
from bench.servers import wait_for
from bench.speed import take_turns
from swarm import Observer, Swarm
from swarm.plan.plan import Device
from swarm.wire.address import PORT
from swarm.wire.key import load_key

_HERE, _THERE = "198.18.77.1", "198.18.77.2"  # reserved for benchmarks


class _PushClock(Observer):
    def __init__(self) -> None:
        self.marks: list[tuple[float, int]] = []

    def pushed(self, device: Device, sent_bytes: int, total_bytes: int) -> None:
        self.marks.append((perf_counter(), sent_bytes))


@contextmanager
def _gigabit_host() -> Iterator[str]:
    name = f"swarm{os.getpid()}"
    run("ip", "netns", "add", name)
    try:
        run("ip", "link", "add", name, "type", "veth", "peer", "eth0", "netns", name)
        for prefix, link, address in (("ip",), name, _HERE), (("ip", "-n", name), "eth0", _THERE):
            run(*prefix, "address", "add", f"{address}/30", "dev", link)
            run(*prefix, "link", "set", link, "up")
        run("tc", "qdisc", "add", "dev", name, "root", "tbf", "rate", "1gbit", "burst", "256kb", "latency", "20ms")
        yield name
    finally:
        run("ip", "netns", "delete", name)


def push(lab: Lab) -> Iterator[Row]:
    def megabytes_a_second(model: Path, namespace: str) -> float:
        home, clock = lab.scratch / "remote", _PushClock()
        shutil.rmtree(home / "cache" / "units", ignore_errors=True)
        worker = "env", f"SWARM_HOME={home}", SWARM_WORKER, "--host", _THERE
        with background("ip", "netns", "exec", namespace, *worker):
            wait_for(_THERE, PORT)
            Swarm(model, workers=_THERE, observer=clock).close()
        (started, before), *_, (ended, after) = clock.marks
        return (after - before) / (ended - started) / 1e6

    os.environ["SWARM_KEY"] = load_key().hex()
    with _gigabit_host() as namespace:
        for title, model in ("GGUF", lab.gguf("1.7B")), ("safetensors, quantizing", lab.models / "1.7B"):
            (rate,) = take_turns(lab.repeats, partial(megabytes_a_second, model, namespace))
            yield Row(f"1.7B, push from {title}", "MB/s", rate, note=f"{rate / 125:.0%} of a gigabit")
