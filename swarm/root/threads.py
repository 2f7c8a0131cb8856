"""Talks to several workers at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TypeVar

from swarm.wire.link import Link

Item = TypeVar("Item")
Value = TypeVar("Value")


def at_once(links: Sequence[Link], work: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """A thread for each item. A failure hangs up on all the links, which ends the other threads."""
    with ThreadPoolExecutor(len(items) or 1) as threads:
        try:
            futures = [threads.submit(work, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            for link in links:
                link.hang_up()
            raise
    return [future.result() for future in futures]


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """Nothing can cut a dial short, so it gets a thread that no exit waits for."""
    future = Future[Value]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
