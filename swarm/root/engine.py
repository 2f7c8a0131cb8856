"""The thread that runs one replica's steps. Callers only exchange queue items with it, so they can't tear a step."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any

from swarm.errors import BusyError, SwarmError, WorkerError
from swarm.generation.requests import Drawing, Request
from swarm.generation.scheduler import Scheduler
from swarm.root.pipeline import Pipeline
from swarm.speculation.speculator import Speculator
from swarm.wire.messages import Usage
from swarm_kernels.backend import Capacity


class Engine:
    """It lasts as long as its plan. An error ends it, and leaves its requests as they are."""

    def __init__(
        self,
        pipeline: Pipeline,
        capacity: Capacity,
        speculator: Speculator | None,
        on_end: Callable[[Request[Any]], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._pipeline, self._speculator, self._context = pipeline, speculator, capacity.context
        self._on_end, self._on_error, self._stopped = on_end, on_error, False
        self._scheduler: Scheduler[Request[Any]] = Scheduler(capacity, pipeline.stages)
        self._orders: SimpleQueue[Callable[[], Any]] = SimpleQueue()
        self.known_tokens = self._scheduler.known_tokens  # only looks, so any thread may call it
        self._thread = threading.Thread(target=self._run, name="swarm engine", daemon=True)
        self._thread.start()

    @property
    def running(self) -> int:
        return len(self._scheduler.running)

    def submit(self, requests: Sequence[Request[Any]]) -> None:
        """As one caller of the fair queue."""
        self._orders.put(partial(self._enqueue, requests))

    def cancel(self, request: Request[Any]) -> None:
        self._orders.put(partial(self._drop, request))

    def usage(self) -> list[Usage] | None:
        """Of each of its workers, unless it ends first."""
        reply = Future[list[Usage]]()
        self._orders.put(lambda: reply.set_result(self._pipeline.usage()))
        while not wait([reply], 0.1).done and self._thread.is_alive():
            pass
        return reply.result() if reply.done() else None

    def stop(self) -> None:
        """Waits for the step under way, so hang up on the workers first."""
        self._stopped = True
        self._orders.put(lambda: None)
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._stopped:
                if self._orders.empty() and (self._scheduler or self._pipeline.busy):
                    self._step()
                else:
                    self._orders.get()()
        except Exception as error:
            self._on_error(error)

    def _enqueue(self, requests: Sequence[Request[Any]]) -> None:
        try:
            self._scheduler.add(*requests)
        except BusyError as error:
            for request in requests:
                self._drop(request, BusyError(str(error)))
        self._drop_ended(requests)

    def _step(self) -> None:
        scheduler, speculator = self._scheduler, self._speculator
        slots, seconds = self._pipeline.advance(scheduler.schedule(self._drafts))
        if speculator and slots and all(run.start and run.count == 1 + len(draft) for _, run, _, draft in slots):
            speculator.record(slots, seconds)
        for request, _, _, draft in slots:
            if draft:
                scheduler.rewind(request, len(request.tokens) - 1)
        self._drop_ended(list(scheduler.running))  # one request may end others

    def _drafts(self, answers: Sequence[Request[Any]]) -> Mapping[Any, tuple[int, ...]]:
        drawing = [each for each in answers if isinstance(each, Drawing)]
        return self._speculator.propose(drawing) if self._speculator else {}

    def _drop_ended(self, requests: Sequence[Request[Any]]) -> None:
        for request in requests:
            if request.finished:
                self._drop(request)
            elif len(request.tokens) > self._context:  # it was checked against an earlier plan
                shrunk = f"the devices that are left hold a context of only {self._context} tokens"
                self._drop(request, WorkerError(f"{shrunk}: bring the others back, or shorten the request"))

    def _drop(self, request: Request[Any], error: SwarmError | None = None) -> None:
        self._scheduler.remove(request)
        request.end(error)
        self._on_end(request)
