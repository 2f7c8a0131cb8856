"""What swarm must know about a family of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from swarm.checkpoints.config import Config
from swarm.model.description import Model


@dataclass(frozen=True)
class Gguf:
    """How llama.cpp's converter writes the family, beyond what it does for all."""

    architecture: str
    adjacent_rope_pairs: bool = False  # it reorders the rows of queries and keys
    options: Mapping[str, str] = field(default_factory=dict)  # from metadata keys to those of config.json
    implied: Callable[[Config], Mapping[str, Any]] = lambda options: {}  # settings that it leaves out
    tensor_names: Mapping[str, str] = field(default_factory=dict)
    tokenizer: Callable[[Config], Mapping[str, Any]] = lambda metadata: {}  # metadata that it loses or gets wrong


@dataclass(frozen=True)
class Family:
    """In `tensor_names`, {} is the layer's number and a second {} the expert's. See `tensors.match_tensors`."""

    model_type: str  # as in config.json
    architecture: str  # transformers' class
    describe: Callable[[Config], Model]  # refuses every option that the description cannot express
    tensor_names: Mapping[str, str]  # from ours to those in safetensors files
    gguf: Gguf | None  # None if its GGUF files go by another family's name
    defaults: Mapping[str, Any] = field(default_factory=dict)  # transformers', for what config.json leaves out
    gain_offset: float = 0.0  # what safetensors files leave out of each norm's gain
    nested: str = ""  # an extra part in the tensors' names, where a vision tower lies beside them
    ignored: tuple[str, ...] = ()  # parts of the names of that tower's tensors

    @property
    def has_experts(self) -> bool:
        return "{}.router" in self.tensor_names
