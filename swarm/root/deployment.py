"""A loaded model with its engine, ready for requests."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from swarm.options import Options
from swarm.plan.units import weight_bytes
from swarm.root.draft_model import DraftModel
from swarm.root.engine import Engine
from swarm.root.loaded import LoadedModel
from swarm.root.observer import Observer
from swarm.root.router import Router
from swarm.root.status import DeviceStatus, Status
from swarm.speculation.speculator import Speculator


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
        small = None
        if options.draft is not None:  # first, so that the plan counts the memory that it takes
            small = LoadedModel(
                options.draft, Options(local=1, threads=options.threads, memory=options.memory), observer, cleanup
            )
        loaded = LoadedModel(model, options, observer, cleanup)
        self.model, self.text, self.plan, self._packer = loaded.model, loaded.text, loaded.plan, loaded.packer
        self.checkpoint = loaded.checkpoint
        self.bytes_pushed = loaded.bytes_pushed + (small.bytes_pushed if small else 0)
        drafter, engines = DraftModel(small, loaded) if small else None, []
        for pipeline in loaded.pipelines:
            engines.append(
                Engine(pipeline, self.plan.capacity, Speculator(drafter) if options.speculate == "auto" else None)
            )
            cleanup.callback(engines[-1].close)
        speeds = [replica.tokens_per_second for replica in self.plan.replicas]
        self.engine = Router(engines, speeds) if len(engines) > 1 else engines[0]

    def status(self) -> Status:
        devices = [DeviceStatus(device.name, device.address, "left out") for device in self.plan.devices]
        for share in self.plan.shares:
            weights = weight_bytes(self.model, share, self._packer.formats)
            devices[share.device] = replace(devices[share.device], state="working", share=share, weight_bytes=weights)
        return Status("ready", "", tuple(devices))

    def usage(self) -> list[DeviceUsage]:
        report = [DeviceUsage(device.name, device.address) for device in self.plan.devices]
        for share, usage in zip(self.plan.shares, self.engine.usage(), strict=True):
            device, weights = self.plan.devices[share.device], weight_bytes(self.model, share, self._packer.formats)
            report[share.device] = DeviceUsage(device.name, device.address, weights, **vars(usage))
        return report
