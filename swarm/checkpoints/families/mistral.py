"""Mistral is Llama with other defaults. One of them is a sliding window, which later releases set to null."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Model

_DEFAULTS = {"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096}


def describe(config: Config) -> Model:
    return LLAMA.describe(config.with_defaults(_DEFAULTS))


MISTRAL = Family(
    model_type="mistral",
    architecture="MistralForCausalLM",
    gguf_architecture=None,
    describe=describe,
    tensor_names=LLAMA.tensor_names,
)
