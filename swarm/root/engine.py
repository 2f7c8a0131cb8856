"""The thread that runs steps. Callers only exchange queue items with it, so interrupting one can't tear a step."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

from swarm.errors import BusyError, SwarmError, WorkerError
from swarm.generation.requests import Drawing, Request
from swarm.generation.scheduler import Scheduler
from swarm.root.pipeline import Pipeline
from swarm.speculation.speculator import Speculator
from swarm.wire.messages import AskUsage, Usage
from swarm_kernels.backend import Capacity


class Engine:
    def __init__(self, pipeline: Pipeline, capacity: Capacity, speculator: Speculator | None = None) -> None:
        self._pipeline, self._links, self._speculator = pipeline, pipeline.links, speculator
        self._scheduler: Scheduler[Request[Any]] = Scheduler(capacity, pipeline.stages)
        self._orders: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self._failure: Exception | None = None
        self._waiting: set[Request[Any]] = set()
        self._lock = threading.RLock()  # garbage collection may call `close` on a thread that holds it
        self.known_tokens = self._scheduler.known_tokens  # only looks, so any thread may call it
        self.on_end: Callable[[Request[Any]], None] = lambda _: None
        self._thread = threading.Thread(target=self._run, name="swarm engine", daemon=True)
        self._thread.start()

    def submit(self, requests: Sequence[Request[Any]]) -> None:
        """As one caller of the fair queue."""
        self._order(requests, partial(self._enqueue, requests))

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

    def _enqueue(self, requests: Sequence[Request[Any]]) -> None:
        try:
            self._scheduler.add(*requests)
        except BusyError as error:
            for request in requests:
                self._drop(request, BusyError(str(error)))

    def _run(self) -> None:
        try:
            while not self._failure:
                while not self._orders.empty() or not (self._scheduler or self._pipeline.busy or self._failure):
                    self._orders.get()()
                self._step()
        except Exception as error:
            self._fail(error)

    def _step(self) -> None:
        scheduler, speculator = self._scheduler, self._speculator
        answers = [each for each in scheduler.answers() if isinstance(each, Drawing)] if speculator else []
        drafts: Mapping[Any, tuple[int, ...]] = speculator.propose(answers) if speculator else {}
        slots, seconds = self._pipeline.advance(scheduler.schedule(drafts))
        if speculator and slots and all(run.start and run.count == 1 + len(draft) for _, run, _, draft in slots):
            speculator.record(slots, seconds)
        for request, _, _, draft in slots:
            if draft:
                scheduler.rewind(request, len(request.tokens) - 1)
        for request in [each for each in scheduler.running if each.finished]:  # one request may end others
            self._drop(request)

    def _drop(self, request: Request[Any], error: SwarmError | None = None) -> None:
        self._scheduler.remove(request)
        with self._lock:
            self._waiting.discard(request)
        request.end(error)
        self.on_end(request)

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._failure = self._failure or error
            unfinished, self._waiting = self._waiting, set()
        for request in unfinished:
            request.end(_anew(self._failure))
            self.on_end(request)
        for link in self._links:
            link.hang_up()  # the workers are free for another root at once


def _anew(failure: Exception) -> SwarmError:
    """Each caller gets an error of its own: a shared one would collect their frames, and so keep the Swarm alive."""
    error = (WorkerError if isinstance(failure, WorkerError) else SwarmError)(str(failure))
    error.__cause__ = None if isinstance(failure, SwarmError) else failure
    return error
