"""Runs many pieces of work at once and gives their results in order, in bounded memory."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Coroutine, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")


async def in_order(
    work: Iterable[Coroutine[Any, Any, Result]], running: int, held: int
) -> AsyncGenerator[Result, None]:
    """Keeps `running` under way. While the oldest is slow, later ones go on until `held` wait for it."""
    window: deque[asyncio.Task[Result]] = deque()
    places = asyncio.Semaphore(running - 1)  # the next starts before it waits for a place
    try:
        for each in work:
            window.append(asyncio.create_task(each))
            window[-1].add_done_callback(lambda _: places.release())
            await places.acquire()
            while window and (window[0].done() or len(window) >= held):
                yield await window.popleft()
        while window:
            yield await window.popleft()
    finally:
        for task in window:
            task.cancel()
        await asyncio.gather(*window, return_exceptions=True)
