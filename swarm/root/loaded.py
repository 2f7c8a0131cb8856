"""A model, planned and loaded on its workers."""

import os
import secrets
from contextlib import ExitStack

from swarm.checkpoints.adapter import with_adapter
from swarm.checkpoints.open import open_checkpoint, outline_before_download
from swarm.options import Options
from swarm.root.crew import Crew
from swarm.root.loading import load_workers
from swarm.root.observer import Observer
from swarm.root.pipeline import Pipeline
from swarm.root.planning import Planning
from swarm.text.load import load_text


class LoadedModel:
    def __init__(self, model: str | os.PathLike[str], options: Options, observer: Observer, cleanup: ExitStack) -> None:
        _check_room(model, options)
        crew = Crew(options, observer.note, cleanup)  # first, so that workers start up while the model is read
        checkpoint = open_checkpoint(model, observer.note)
        if options.lora is not None:
            checkpoint = with_adapter(checkpoint, options.lora)
        planning = Planning(checkpoint, options)
        self.checkpoint, self.model, self.packer = checkpoint, checkpoint.model, planning.packer
        crew.call()
        self.text = load_text(checkpoint.text_source)
        links, devices = crew.wait()
        self.plan = planning.to_run(links, devices, observer.note)
        for unused in set(range(len(devices))) - {share.device for share in self.plan.shares}:
            links[unused].close()
            crew.release(unused)
        observer.planned(self.plan)
        epoch, profile = secrets.randbits(63), bool(options.profile)
        self.bytes_pushed = load_workers(self.plan, self.model, self.packer, links, epoch, profile, observer)
        self.pipelines = [
            Pipeline(
                [[links[share.device] for share in stage.shares] for stage in replica.stages],
                checkpoint.tensors["embedding"],
                epoch,
            )
            for replica in self.plan.replicas
        ]


def _check_room(model: str | os.PathLike[str], options: Options) -> None:
    """Refuses a model that will not fit, before its weights are downloaded."""
    if checkpoint := outline_before_download(model):
        with ExitStack() as cleanup:
            crew = Crew(options, Observer().note, cleanup)
            crew.call()
            Planning(checkpoint, options).unmeasured(crew.wait()[1])
