"""Holds every open request, from one plan to the next, and hands each to an engine by load and by known prefixes."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from swarm.errors import ModelError, SwarmError, WorkerError
from swarm.generation.queue import FairQueue
from swarm.generation.requests import Request
from swarm.root.engine import Engine

_MOST_REQUESTS = 80  # at one of several engines: enough to fill its steps. The rest wait for whichever frees up first
_ANSWER_TOKENS = 100  # a guess


class Router:
    def __init__(self) -> None:
        self._speeds: Mapping[Engine, float] = {}
        self._loads: dict[Engine, dict[Request[Any], int]] = {}  # tokens to compute
        self._waiting: FairQueue[Request[Any]] = FairQueue()
        self._open: dict[Request[Any], int] = {}  # each with its place in its call
        self._interrupted: list[Request[Any]] = []
        self._failure: Exception | None = None
        self._lock = threading.RLock()  # garbage collection may close the swarm on a thread that holds it

    def __len__(self) -> int:
        return len(self._open)

    @property
    def engines(self) -> list[Engine]:
        return list(self._speeds)

    def open_requests(self) -> set[Request[Any]]:
        with self._lock:
            return set(self._open)

    def check(self) -> None:
        if failure := self._failure:
            raise _anew(failure)

    def submit(self, requests: Sequence[Request[Any]]) -> None:
        """As one caller of the fair queue."""
        with self._lock:
            self.check()
            self._waiting.add(requests)
            self._open |= {request: place for place, request in enumerate(requests)}
            self._dispatch()

    def cancel(self, request: Request[Any]) -> None:
        with self._lock:
            for engine, load in self._loads.items():
                if request in load:
                    engine.cancel(request)
            self.forget(request)

    def forget(self, request: Request[Any]) -> None:
        with self._lock:
            self._open.pop(request, None)
            self._waiting.remove(request)
            for load in self._loads.values():
                load.pop(request, None)
            self._dispatch()

    def attach(self, speeds: Mapping[Engine, float]) -> None:
        """Those that the last engines left unfinished go first."""
        with self._lock:
            self._speeds, self._loads, self._failure = speeds, {engine: {} for engine in speeds}, None
            interrupted, self._interrupted = self._interrupted, []
            self._dispatch([request for request in interrupted if request in self._open])

    def detach(self) -> list[Request[Any]]:
        """Stops the engines. Returns the requests that they were computing, which the next ones will compute again."""
        for engine in self.engines:
            engine.stop()
        with self._lock:
            held = [request for load in self._loads.values() for request in load]
            self._speeds, self._loads = {}, {}
            for request in held:
                if request.finished:
                    self.forget(request)
                elif request.replica is not None:
                    self.end(request, WorkerError("the plan changed during the timing: run it again"))
            held = [request for request in held if request in self._open]
            started = [request for request in held if request.scheduled]
            self._interrupted = sorted(held, key=lambda request: (not request.scheduled, self._open[request]))
            for request in held:
                request.restart()
            return started

    def end(self, request: Request[Any], error: SwarmError) -> None:
        request.end(error)
        self.forget(request)

    def fail(self, error: Exception) -> None:
        """What is open, and whatever comes before the next engines."""
        with self._lock:
            self._failure, self._waiting = error, FairQueue()
            for request in list(self._open):
                self.end(request, _anew(error))

    def _dispatch(self, first: Sequence[Request[Any]] = ()) -> None:
        chosen = defaultdict[Engine, list[Request[Any]]](list)
        for request in first:
            chosen[self._assign(request, self.engines)].append(request)
        while self._waiting and (choices := self._choices(request := self._waiting.first())):
            self._waiting.remove(request)
            chosen[self._assign(request, choices)].append(request)
        for engine, requests in chosen.items():
            engine.submit(requests)

    def _choices(self, request: Request[Any]) -> Sequence[Engine]:
        if len(engines := self.engines) < 2:
            return engines
        if request.replica is not None:
            return [engines[request.replica % len(engines)]]
        return [engine for engine, load in self._loads.items() if len(load) < _MOST_REQUESTS]

    def _assign(self, request: Request[Any], choices: Sequence[Engine]) -> Engine:
        if len(self._loads) == 1:
            best, work = choices[0], {choices[0]: 0}
        else:
            work = {engine: len(request.tokens) - engine.known_tokens(request) + _ANSWER_TOKENS for engine in choices}
            best = min(choices, key=lambda each: (sum(self._loads[each].values()) + work[each]) / self._speeds[each])
        self._loads[best][request] = work[best]
        return best


def _anew(failure: Exception) -> SwarmError:
    """Each caller gets an error of its own: a shared one would collect their frames, and so keep the Swarm alive."""
    error = next((kind for kind in (WorkerError, ModelError) if isinstance(failure, kind)), SwarmError)(str(failure))
    error.__cause__ = None if isinstance(failure, SwarmError) else failure
    return error
