"""Hands requests to the replicas' engines, by their load and by the prefixes that they hold."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from swarm.errors import SwarmError
from swarm.generation.queue import FairQueue
from swarm.generation.requests import Request
from swarm.root.engine import Engine
from swarm.wire.messages import Usage

_MOST_REQUESTS = 80  # at one engine: enough to fill its steps. The rest wait here, for whichever engine frees up first
_ANSWER_TOKENS = 100  # a guess


class Router:
    def __init__(self, engines: Sequence[Engine], speeds: Sequence[float]) -> None:
        self._engines, self._speeds = engines, dict(zip(engines, speeds, strict=True))
        self._loads: dict[Engine, dict[Request[Any], int]] = {engine: {} for engine in engines}  # tokens to compute
        self._waiting: FairQueue[Request[Any]] = FairQueue()
        self._lock = threading.RLock()
        for engine in engines:
            engine.on_end = self._ended

    def submit(self, requests: Sequence[Request[Any]]) -> None:
        with self._lock:
            self._waiting.add(requests)
            self._dispatch()

    def cancel(self, request: Request[Any]) -> None:
        with self._lock:
            self._waiting.remove(request)
            for engine, load in self._loads.items():
                if request in load:
                    engine.cancel(request)

    def usage(self) -> list[Usage]:
        return [usage for engine in self._engines for usage in engine.usage()]

    def _ended(self, request: Request[Any]) -> None:
        with self._lock:
            for load in self._loads.values():
                load.pop(request, None)
            self._dispatch()

    def _dispatch(self) -> None:
        chosen = defaultdict[Engine, list[Request[Any]]](list)
        while self._waiting and (choices := self._choices(request := self._waiting.first())):
            work = {engine: len(request.tokens) - engine.known_tokens(request) + _ANSWER_TOKENS for engine in choices}
            best = min(choices, key=lambda each: (sum(self._loads[each].values()) + work[each]) / self._speeds[each])
            self._waiting.remove(request)
            self._loads[best][request] = work[best]
            chosen[best].append(request)
        for engine, requests in chosen.items():
            try:
                engine.submit(requests)
            except SwarmError as error:
                self._fail(engine, requests, error)

    def _choices(self, request: Request[Any]) -> Sequence[Engine]:
        if request.replica is not None:
            return [self._engines[request.replica]]
        return [engine for engine, load in self._loads.items() if len(load) < _MOST_REQUESTS]

    def _fail(self, engine: Engine, requests: list[Request[Any]], error: SwarmError) -> None:
        """The engine has stopped for good, so what still waits fails too."""
        while self._waiting:
            requests.append(self._waiting.first())
            self._waiting.remove(requests[-1])
        for request in requests:
            self._loads[engine].pop(request, None)
            request.end(type(error)(str(error)))
