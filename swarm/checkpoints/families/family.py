"""What swarm must know about a family of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from swarm.checkpoints.config import Config
from swarm.model.description import Model


@dataclass(frozen=True)
class Family:
    model_type: str  # as in config.json
    architecture: str  # transformers' class
    gguf_architecture: str | None  # None if its GGUF files go by another family's name
    describe: Callable[[Config], Model]  # refuses every option that the description cannot express
    tensor_names: Mapping[str, str]  # from ours to those in safetensors files; {} is the layer's number
