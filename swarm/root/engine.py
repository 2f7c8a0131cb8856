"""The thread that runs steps. Callers only exchange queue items with it, so interrupting one can't tear a step."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

from swarm.errors import SwarmError, WorkerError
from swarm.generation.requests import Request
from swarm.generation.scheduler import Scheduler
from swarm.root.pipeline import Pipeline
from swarm.wire.link import Link
from swarm.wire.messages import AskUsage, Usage
from swarm_kernels.backend import Capacity


class Engine:
    def __init__(self, pipeline: Pipeline, links: Sequence[Link], capacity: Capacity) -> None:
        self._pipeline, self._links = pipeline, links
        self._scheduler: Scheduler[Request[Any]] = Scheduler(capacity)
        self._orders: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._failure: Exception | None = None
        self._waiting: set[Request[Any]] = set()
        self._lock = threading.RLock()  # garbage collection may call `close` on a thread that holds it
        self._thread = threading.Thread(target=self._run, name="swarm engine", daemon=True)
        self._thread.start()

    def submit(self, requests: Sequence[Request[Any]]) -> None:
        """They join the same step."""
        self._order(requests, partial(self._scheduler.add, *requests))

    def cancel(self, request: Request[Any]) -> None:
        if not request.finished:
            self._orders.put(partial(self._drop, request))

    def usage(self) -> list[Usage]:
        """Of each worker in use."""
        reply: Request[Usage] = Request([], 0)

        def ask() -> None:
            for link in self._links:
                link.send(AskUsage())
                reply.emit(link.receive(Usage))
            self._drop(reply)

        self._order([reply], ask)
        return list(reply)

    def close(self) -> None:
        """Fails what is unfinished, and ends the thread even in the middle of a step."""
        self._fail(SwarmError("this Swarm is closed: make a new one"))
        self._orders.put(lambda: None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _order(self, requests: Sequence[Request[Any]], order: Callable[[], Any]) -> None:
        with self._lock:
            if self._failure:
                raise _anew(self._failure)
            self._waiting.update(requests)
            self._orders.put(order)

    def _run(self) -> None:
        try:
            while not self._failure:
                while not self._orders.empty() or not (self._scheduler or self._pipeline.busy or self._failure):
                    self._orders.get()()
                for request, _, _ in self._pipeline.advance(self._scheduler.schedule()):
                    if request.finished:
                        self._drop(request)
        except Exception as error:
            self._fail(error)

    def _drop(self, request: Request[Any]) -> None:
        self._scheduler.remove(request)
        with self._lock:
            self._waiting.discard(request)
        request.end()

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._failure = self._failure or error
            while self._waiting:
                self._waiting.pop().end(_anew(self._failure))
        for link in self._links:
            link.hang_up()  # the workers are free for another root at once


def _anew(failure: Exception) -> SwarmError:
    """Each caller gets an error of its own: a shared one would collect their frames, and so keep the Swarm alive."""
    error = (WorkerError if isinstance(failure, WorkerError) else SwarmError)(str(failure))
    error.__cause__ = None if isinstance(failure, SwarmError) else failure
    return error
