"""A model, loaded on its workers and ready for requests."""

import os
import secrets
from contextlib import ExitStack
from dataclasses import dataclass, field

from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.open import open_checkpoint, outline_before_download
from swarm.options import Options
from swarm.plan.units import weight_bytes
from swarm.root.crew import Crew
from swarm.root.engine import Engine
from swarm.root.loading import load_workers
from swarm.root.observer import Observer
from swarm.root.pipeline import Pipeline
from swarm.root.planning import Planning
from swarm.text.load import load_text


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
        _check_room(model, options)
        crew = Crew(options, observer.note, cleanup)  # first, so that workers start up while the model is read
        checkpoint = open_checkpoint(model, observer.note)
        if options.lora is not None:
            checkpoint = with_adapter(checkpoint, options.lora)
        planning = Planning(checkpoint, options)
        self.model, self._packer = checkpoint.model, planning.packer
        self.checkpoint = checkpoint
        crew.call()
        self.text = load_text(checkpoint.text_source)
        links, devices = crew.wait()
        self.plan = planning.to_run(links, devices, observer.note)
        for unused in set(range(len(devices))) - {share.device for share in self.plan.shares}:
            links[unused].close()
            crew.release(unused)
        observer.planned(self.plan)
        epoch, profile = secrets.randbits(63), bool(options.profile)
        self.bytes_pushed = load_workers(self.plan, self.model, self._packer, links, epoch, profile, observer)
        (replica,) = self.plan.replicas
        stages = [[links[share.device] for share in stage.shares] for stage in replica.stages]
        pipeline = Pipeline(stages, checkpoint.tensors["embedding"], epoch)
        self.engine = Engine(pipeline, [link for stage in stages for link in stage], self.plan.capacity)
        cleanup.callback(self.engine.close)

    def usage(self) -> list[DeviceUsage]:
        report = [DeviceUsage(device.name, device.address) for device in self.plan.devices]
        for share, usage in zip(self.plan.shares, self.engine.usage(), strict=True):
            device, weights = self.plan.devices[share.device], weight_bytes(self.model, share, self._packer.formats)
            report[share.device] = DeviceUsage(device.name, device.address, weights, **vars(usage))
        return report


def _check_room(model: str | os.PathLike[str], options: Options) -> None:
    """Refuses a model that will not fit, before its weights are downloaded."""
    if checkpoint := outline_before_download(model):
        with ExitStack() as cleanup:
            crew = Crew(options, Observer().note, cleanup)
            crew.call()
            Planning(checkpoint, options).unmeasured(crew.wait()[1])
