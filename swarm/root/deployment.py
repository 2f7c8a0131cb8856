"""A loaded model with its engines, and the thread that keeps it running while devices come and go."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from swarm.errors import WorkerError
from swarm.options import Options
from swarm.plan.plan import Plan
from swarm.root.draft_model import DraftModel
from swarm.root.engine import Engine
from swarm.root.loaded import ClosedError, LoadedModel
from swarm.root.loading import Placement
from swarm.root.observer import Observer
from swarm.root.router import Router
from swarm.root.setbacks import Setbacks
from swarm.root.status import Status, SwarmState
from swarm.root.vitals import BEAT_SECONDS
from swarm.speculation.speculator import Speculator
from swarm.wire.link import LinkError

LULL_SECONDS = 10.0  # a better plan waits so long for a moment without requests
_CLOSING_SECONDS = 5.0  # garbage collection may close it on a thread that the keeper is waiting for


@dataclass(frozen=True)
class DeviceUsage:
    name: str
    address: str
    weight_bytes: int = 0
    memory_bytes: int = 0  # the worker's peak
    prefill_seconds: dict[str, float] = field(default_factory=dict)  # with `profile`: by kind of work, since last asked
    decode_seconds: dict[str, float] = field(default_factory=dict)


class Deployment:
    def __init__(self, model: str | os.PathLike[str], options: Options, observer: Observer, cleanup: ExitStack) -> None:
        self._drafts = list[LoadedModel]()  # one or none
        if options.draft is not None:  # first, so that the plan counts the memory that it takes
            small = Options(local=1, threads=options.threads, memory=options.memory)
            self._drafts.append(LoadedModel(options.draft, small, observer, cleanup))
        self.main, self.engine = LoadedModel(model, options, observer, cleanup), Router()
        self._models = *self._drafts, self.main
        self.model, self.text, self._speculates = (
            self.main.checkpoint.model,
            self.main.text,
            options.speculate == "auto",
        )
        self._alarm, self._setbacks, self._moves = threading.Event(), Setbacks(), 0
        self._state: tuple[SwarmState, str] = "ready", ""
        self._ending: Exception | None = None
        self._start_engines()
        self._keeper = threading.Thread(target=self._keep_running, name="swarm keeper", daemon=True)
        self._keeper.start()
        cleanup.callback(self._close)

    @property
    def plan(self) -> Plan:
        return self.main.placement.plan

    @property
    def bytes_pushed(self) -> int:
        return sum(each.tally.pushed_bytes for each in self._models)

    def status(self) -> Status:
        running, tally = sum(engine.running for engine in self.engine.engines), self.main.tally
        counts = running, max(0, len(self.engine) - running), tally.prompt_tokens, tally.generated_tokens, self._moves
        return Status(*self._state, self.main.crew.status(self.main.team), *counts)

    def usage(self) -> list[DeviceUsage]:
        while True:
            self.engine.check()
            placement, replies = self.main.placement, [engine.usage() for engine in self.engine.engines]
            if replies and all(replies) and placement is self.main.placement:
                break
            time.sleep(0.1)  # until it has recovered
        report = [DeviceUsage(device.name, device.address) for device in placement.plan.devices]
        usages = (usage for reply in replies for usage in reply or ())
        for (device, size), usage in zip(placement.weight_bytes.items(), usages, strict=True):
            report[device] = replace(report[device], weight_bytes=size, **vars(usage))
        return report

    def _start_engines(self) -> None:
        drafter, speeds = next((DraftModel(small, self.main) for small in self._drafts), None), {}
        for pipeline, replica in zip(self.main.pipelines, self.plan.replicas, strict=True):
            speculator = Speculator(drafter) if self._speculates else None
            engine = Engine(pipeline, self.plan.capacity, speculator, self.engine.forget, self._on_error)
            speeds[engine] = replica.tokens_per_second
        for each in self._models:
            each.team.on_fault = self._interrupt
        self._state = "ready", ""
        self.engine.attach(speeds)

    def _keep_running(self) -> None:
        try:
            while not self._ending:
                if any(each.team.is_over for each in self._models):
                    self._move()
                else:
                    self._improve()
                self._alarm.wait(BEAT_SECONDS)
                self._alarm.clear()
        except Exception as error:
            self._end(error)
        self.engine.detach()
        self._end(self._ending or ClosedError())  # a move may have reopened it

    def _improve(self) -> None:
        """Moves to another plan if a device has come, changed its pace, or is wanted back by its owner."""
        main, router = self.main, self.engine
        joiners, paced, leaving = main.crew.scout(), main.follow_paces(), main.team.paused()
        if not (joiners or paced or leaving):
            return
        if proposal := main.propose(joiners, self._longest_request()):
            self._wait_while(lambda: bool(router) and not main.team.paused(), LULL_SECONDS)
            if proposal.team.is_over:
                main.dismiss(proposal.team)
            else:
                self._move(proposal)
        elif leaving:  # the others cannot hold the model
            owed = router.open_requests()
            self._wait_while(lambda: main.team.paused() and not owed.isdisjoint(router.open_requests()))
            if main.team.paused():
                self._move()

    def _move(self, proposal: Placement | None = None) -> None:
        """A step is never resumed: all links are made anew, and the KV cache is computed again from the tokens."""
        self.main.team.hang_up()
        fault = next((each.team.fault for each in self._models if each.team.fault), None)
        self._state = "recovering", fault.text if fault else "moving to another plan"
        for request in self.engine.detach():
            if fault and (reason := self._setbacks.add(request, fault.text, fault.is_non_finite)):
                self.engine.end(request, WorkerError(reason))
        for each in (each for each in self._models if each.team.is_over):
            each.dismiss(each.team)
            while not self._load(each, proposal if each is self.main else None):
                proposal = None
        self._moves += 1
        self._start_engines()

    def _load(self, model: LoadedModel, proposal: Placement | None) -> bool:
        try:
            model.load(proposal, self._longest_request() if model is self.main else 0)
        except WorkerError as error:
            self._state = "failed", str(error)
            self.engine.fail(error)
            return False
        return True

    def _longest_request(self) -> int:
        return max((len(request.tokens) for request in self.engine.open_requests()), default=0)

    def _wait_while(self, condition: Callable[[], bool], seconds: float = math.inf) -> None:
        """Or until a fault."""
        deadline = time.monotonic() + seconds
        while condition() and not self.main.team.is_over and time.monotonic() < deadline:
            self._alarm.wait(0.05)

    def _interrupt(self) -> None:
        self.main.crew.hang_up()
        self._alarm.set()

    def _on_error(self, error: Exception) -> None:
        if isinstance(error, LinkError):
            for each in self._models:
                each.team.accuse(error)
        else:
            self._end(error)

    def _end(self, error: Exception) -> None:
        """For good. The workers are free for another root at once."""
        error = self._ending = self._ending or error
        self._state = "closed" if isinstance(error, ClosedError) else "failed", str(error)
        self.engine.fail(error)
        for each in self._models:
            each.close()
        self._alarm.set()

    def _close(self) -> None:
        self._end(ClosedError())
        if threading.current_thread() is not self._keeper:
            self._keeper.join(_CLOSING_SECONDS)
