"""The thread that keeps a model running while devices come and go. It alone starts and stops engines."""

import math
import threading
import time
from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

from swarm.errors import WorkerError
from swarm.generation.requests import Request
from swarm.root.draft_model import DraftModel
from swarm.root.engine import Engine
from swarm.root.loaded import ClosedError, LoadedModel
from swarm.root.placement import Placement
from swarm.root.router import Router
from swarm.root.setbacks import Setbacks
from swarm.root.status import SwarmState
from swarm.root.vitals import BEAT_SECONDS
from swarm.speculation.speculator import Speculator
from swarm.wire.link import LinkError

LULL_SECONDS = 10.0  # a better plan waits so long for a moment without requests
_CLOSING_SECONDS = 5.0  # garbage collection may close it on a thread that it is waiting for


class Keeper:
    def __init__(self, router: Router, main: LoadedModel, draft: LoadedModel | None, speculates: bool) -> None:
        self._router, self._main, self._draft, self._speculates = router, main, draft, speculates
        self.models = (draft, main) if draft else (main,)
        self.state: tuple[SwarmState, str] = "ready", ""
        self.moves, self._alarm, self._setbacks = 0, threading.Event(), Setbacks()
        self._ending: Exception | None = None
        self._start_engines()
        self._thread = threading.Thread(target=self._run, name="swarm keeper", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Fails what is unfinished, even in the middle of a step or a load."""
        self._end(ClosedError())
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        try:
            while not self._ending:
                if any(each.team.is_over for each in self.models):
                    self._move()
                else:
                    self._improve()
                self._alarm.wait(BEAT_SECONDS)
                self._alarm.clear()
        except Exception as error:
            self._end(error)
        self._router.detach()
        self._end(ClosedError())  # a move may have reopened it

    def _improve(self) -> None:
        """Moves to another plan if a device has come, changed its pace, or is wanted back by its owner."""
        main = self._main
        joiners, paced, leaving = main.crew.scout.look(), main.follow_paces(), main.team.paused()
        if not (joiners or paced or leaving):
            return
        if proposal := main.propose(joiners, self._longest_request()):
            self._make_way_for(proposal)
            if proposal.team.is_over:
                main.reject(proposal.team, joiners, "a device was lost meanwhile")
                self.plan = main.placement.plan
            else:
                self._move(proposal)
        elif leaving:  # the others cannot hold the model
            self._finish(self._router.open_requests(), unless=lambda: not main.team.paused())
            if main.team.paused():
                self._move()

    def _make_way_for(self, proposal: Placement) -> None:
        """A shorter context holds for new requests from now on, and those that are running keep theirs."""
        if (context := proposal.plan.context) < self.plan.context:
            self.plan = replace(self.plan, capacity=replace(self.plan.capacity, context=context))
            self._finish({request for request in self._router.open_requests() if request.scheduled})
        self._wait_until(lambda: not self._router or self._main.team.paused(), LULL_SECONDS)

    def _move(self, proposal: Placement | None = None) -> None:
        """A step is never resumed: all links are made anew, and the KV cache is computed again from the tokens."""
        self._main.team.hang_up()
        fault = next((each.team.fault for each in self.models if each.team.fault), None)
        self.state = "recovering", fault.text if fault else "moving to another plan"
        for request in self._router.detach():
            if fault and (reason := self._setbacks.add(request, fault.text, fault.is_non_finite)):
                self._router.end(request, WorkerError(reason))
        if self._draft and self._draft.team.is_over:
            self._reload(self._draft)
        self._reload(self._main, proposal, self._longest_request())
        self._start_engines()
        self.moves += 1

    def _reload(self, model: LoadedModel, proposal: Placement | None = None, least_context: int = 0) -> None:
        """Requests wait for a while, and are then refused until it succeeds."""
        model.dismiss(model.team)
        while True:
            try:
                return model.load(proposal, least_context)
            except WorkerError as error:
                self.state, proposal, least_context = ("failed", str(error)), None, 0
                self._router.fail(error)

    def _start_engines(self) -> None:
        self.plan, speeds = self._main.placement.plan, {}
        drafter = DraftModel(self._draft, self._main) if self._draft else None
        for pipeline, replica in zip(self._main.pipelines, self.plan.replicas, strict=True):
            speculator = Speculator(drafter) if self._speculates else None
            engine = Engine(pipeline, self.plan.capacity, speculator, self._router.forget, self._on_error)
            speeds[engine] = replica.tokens_per_second
        for each in self.models:
            each.team.on_fault = self._on_fault
        self._router.attach(speeds)
        self.state = "ready", ""

    def _longest_request(self) -> int:
        return max((len(request.tokens) for request in self._router.open_requests()), default=0)

    def _finish(self, requests: Set[Request[Any]], unless: Callable[[], bool] = lambda: False) -> None:
        self._wait_until(lambda: unless() or requests.isdisjoint(self._router.open_requests()))

    def _wait_until(self, condition: Callable[[], bool], seconds: float = math.inf) -> None:
        """Or until a fault."""
        deadline = time.monotonic() + seconds
        while not (condition() or self._main.team.is_over or time.monotonic() >= deadline):
            self._alarm.wait(0.05)

    def _on_fault(self) -> None:
        self._main.crew.hang_up()
        self._alarm.set()

    def _on_error(self, error: Exception) -> None:
        if isinstance(error, LinkError):
            for each in self.models:
                each.team.accuse(error)
        else:
            self._end(error)

    def _end(self, error: Exception) -> None:
        """For good. The workers are free for another root at once."""
        error = self._ending = self._ending or error
        self.state = "closed" if isinstance(error, ClosedError) else "failed", str(error)
        self._router.fail(error)
        for each in self.models:
            each.close()
        self._alarm.set()
