"""What swarm must know about a family of models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.config import Config
from swarm.model.description import Model

Names = Mapping[str, str]  # from our tensors' to a file's. {} is the layer's number, and a second {} the expert's


@dataclass(frozen=True)
class Gguf:
    """How llama.cpp's converter writes the family, beyond what it does for all."""

    architecture: str
    adjacent_rope_pairs: bool = False  # it reorders the rows of queries and keys
    options: Mapping[str, str] = field(default_factory=dict)  # each key's name in config.json; "" if `implied` reads it
    implied: Callable[[Config], Mapping[str, Any]] = lambda options: {}  # settings that it leaves out
    tensor_names: Names = field(default_factory=dict)
    other_names: Names = field(default_factory=dict)
    tokenizer: Callable[[Config], Mapping[str, Any]] = lambda metadata: {}  # metadata that it loses or gets wrong


@dataclass(frozen=True)
class Family:
    """`tensors.match_tensors` says how names are matched."""

    model_type: str  # as in config.json
    architecture: str  # transformers' class
    describe: Callable[[Config], Model]  # refuses every option that the description cannot express
    tensor_names: Names  # in safetensors files
    gguf: Gguf | None  # None if its GGUF files go by another family's name
    defaults: Mapping[str, Any] = field(default_factory=dict)  # transformers', for what config.json leaves out
    gain_offset: float = 0.0  # what safetensors files leave out of each norm's gain
    other_names: Names = field(default_factory=dict)  # which come first, in a file that has them
    rearrange: Callable[[dict[str, Tensor], Model, Names], None] = lambda *_: None  # a file's tensors, before matching
    ignored: tuple[str, ...] = ()  # parts of the names of tensors beside the language model, such as a vision tower's
    quantizations: tuple[str, ...] = ()  # the `quant_method`s that `rearrange` reads. They apply to experts alone
    section: str = ""  # of config.json that holds the language model's settings, if not all of it

    @property
    def has_experts(self) -> bool:
        return "{}.router" in self.tensor_names

    def settings(self, config: Config) -> Config:
        if self.section:
            tied = {key: value for key, value in config.values.items() if key == "tie_word_embeddings" and value}
            config = config.section(self.section).with_values(tied)
        return config.with_defaults(self.defaults)

    def with_towers(self, model_type: str, architecture: str) -> Self:
        """The same language model, in a checkpoint that can also see or hear."""
        return replace(self, model_type=model_type, architecture=architecture, gguf=None, section="text_config")
