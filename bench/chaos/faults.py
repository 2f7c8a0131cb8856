"""Each fault strikes a worker, yields once it has, and is mended when the caller goes on."""

import ctypes
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from bench.chaos.arena import Arena, Node

_SEIZE, _INTERRUPT, _DETACH, _ANY_THREAD = 0x4206, 0x4207, 17, 0x40000000  # of ptrace and waitpid


@contextmanager
def kill(arena: Arena, worker: Node) -> Iterator[None]:
    worker.process.kill()
    yield
    worker.start()


@contextmanager
def restart(arena: Arena, worker: Node) -> Iterator[None]:
    worker.process.kill()
    worker.process.wait()
    worker.start()
    yield


@contextmanager
def stop(arena: Arena, node: Node) -> Iterator[None]:
    node.process.send_signal(signal.SIGSTOP)
    yield
    node.process.send_signal(signal.SIGCONT)


@contextmanager
def partition(arena: Arena, worker: Node) -> Iterator[None]:
    others = [arena.root, *arena.others(worker)]
    with _dropping({worker: "ip protocol tcp"} | dict.fromkeys(others, f"ip saddr {worker.host.address}")):
        yield


@contextmanager
def cut_link(arena: Arena, worker: Node) -> Iterator[None]:
    with _dropping({worker: f"ip saddr {arena.random.choice(arena.others(worker)).host.address}"}):
        yield


@contextmanager
def stuck_thread(arena: Arena, worker: Node) -> Iterator[None]:
    """Stops the thread that computes, wherever it happens to be, as a debugger would."""

    def times() -> dict[int, int]:
        tasks = Path(f"/proc/{worker.process.pid}/task").iterdir()
        return {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}

    before = times()
    arena.wait_for_tokens()
    thread = max((after := times()), key=lambda each: after[each] - before.get(each, 0))
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    if ptrace(_SEIZE, thread, None, None) or ptrace(_INTERRUPT, thread, None, None):
        raise OSError(ctypes.get_errno(), "cannot stop a thread")
    os.waitpid(thread, _ANY_THREAD)
    try:
        yield
    finally:
        ptrace(_DETACH, thread, None, None)


@contextmanager
def paused_root(arena: Arena, worker: Node) -> Iterator[None]:
    with stop(arena, arena.root):
        time.sleep(8)
    yield


@contextmanager
def packet_loss(arena: Arena, worker: Node) -> Iterator[None]:
    with _dropping({worker: "numgen random mod 100 < 5"}):
        time.sleep(5)
        yield


@contextmanager
def slow_push(arena: Arena, worker: Node) -> Iterator[None]:
    """The others have to take over its share, and have lost their own too."""
    for unit in (unit for other in arena.others(worker) for unit in other.units()):
        unit.unlink()
    arena.root.host.limit(0, "20mbit")
    with stop(arena, worker):
        yield
    arena.root.host.run("tc", "qdisc", "del", "dev", arena.root.host.interfaces[0], "root")


@contextmanager
def corrupt_cache(arena: Arena, worker: Node) -> Iterator[None]:
    """A third of all units on disk, and then a fault that has them read."""
    for unit in (unit for each in arena.workers for unit in each.units() if arena.random.random() < 1 / 3):
        data = bytearray(unit.read_bytes())
        data[arena.random.randrange(len(data))] ^= 0x40
        unit.write_bytes(data)
    with stop(arena, worker):
        yield


@contextmanager
def _dropping(matches: dict[Node, str]) -> Iterator[None]:
    for node, match in matches.items():
        node.host.drop(match)
    yield
    for node in matches:
        node.host.run("nft", "flush ruleset")


Fault = Callable[[Arena, Node], AbstractContextManager[None]]
HARMLESS: list[Fault] = [paused_root, packet_loss]  # no device should be lost to these
FAULTS: list[Fault] = [kill, restart, stop, partition, cut_link, stuck_thread, slow_push, corrupt_cache, *HARMLESS]
