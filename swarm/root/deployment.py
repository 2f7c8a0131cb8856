"""A running model, as callers see it."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from swarm.options import Options
from swarm.plan.plan import Plan
from swarm.root.keeper import Keeper
from swarm.root.loaded import LoadedModel
from swarm.root.observer import Observer
from swarm.root.router import Router
from swarm.root.status import Status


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
        draft = None
        if options.draft is not None:  # first, so that the plan counts the memory that it takes
            small = Options(local=1, threads=options.threads, memory=options.memory)
            draft = LoadedModel(options.draft, small, observer, cleanup)
        self.main, self.router = LoadedModel(model, options, observer, cleanup), Router()
        self.model, self.text = self.main.checkpoint.model, self.main.text
        self._keeper = Keeper(self.router, self.main, draft, options.speculate == "auto")
        cleanup.callback(self._keeper.close)

    @property
    def plan(self) -> Plan:
        return self._keeper.plan

    @property
    def bytes_pushed(self) -> int:
        return sum(each.tally.pushed_bytes for each in self._keeper.models)

    def status(self) -> Status:
        running, tally = sum(engine.running for engine in self.router.engines), self.main.tally
        counts = running, max(0, len(self.router) - running), tally.prompt_tokens, tally.generated_tokens
        return Status(*self._keeper.state, self.main.crew.status(self.main.team), *counts, self._keeper.moves)

    def usage(self) -> list[DeviceUsage]:
        while True:
            self.router.check()
            placement, replies = self.main.placement, [engine.usage() for engine in self.router.engines]
            if replies and all(replies) and placement is self.main.placement:
                break
            time.sleep(0.1)  # until it has recovered
        report = [DeviceUsage(device.name, device.address) for device in placement.plan.devices]
        usages = (usage for reply in replies for usage in reply or ())
        for (device, size), usage in zip(placement.weight_bytes.items(), usages, strict=True):
            report[device] = replace(report[device], weight_bytes=size, **vars(usage))
        return report
