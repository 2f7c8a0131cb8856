"""Qwen3: norms on each query and key."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.families.qwen2 import QWEN2, layer_types
from swarm.model.description import Layer, Model


def describe(config: Config) -> Model:
    attentions = (parts.attention(config, each, head_norms=True) for each in layer_types(config))
    return parts.model(config, [Layer(each, parts.feed_forward(config), parts.biases(config)) for each in attentions])


QWEN3 = Family(
    model_type="qwen3",
    architecture="Qwen3ForCausalLM",
    describe=describe,
    tensor_names=LLAMA.tensor_names,
    gguf=Gguf("qwen3"),
    defaults={**QWEN2.defaults, "head_dim": 128},
)
