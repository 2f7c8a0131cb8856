"""Mistral is Llama with a sliding window, which later releases set to null. Mixtral adds experts."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model
from swarm_kernels.backend import Routing


def describe(config: Config, routing: Routing | None = None) -> Model:
    block, types = parts.feed_forward(config, routing=routing), parts.layer_types(config, lambda number: True)
    return parts.model(config, [Layer(parts.attention(config, each), block) for each in types])


_DEFAULTS = {"num_key_value_heads": 8, "max_position_embeddings": 131072}

MISTRAL = Family(
    model_type="mistral",
    architecture="MistralForCausalLM",
    describe=describe,
    tensor_names=LLAMA.tensor_names,
    gguf=None,
    defaults=_DEFAULTS | {"sliding_window": 4096},
)

MIXTRAL = Family(
    model_type="mixtral",
    architecture="MixtralForCausalLM",
    describe=lambda config: describe(config, parts.routing(config)),
    tensor_names={
        **LLAMA.tensor_names,
        "{}.router": "model.layers.{}.block_sparse_moe.gate.weight",
        "{}.{}.gate": "model.layers.{}.block_sparse_moe.experts.{}.w1.weight",
        "{}.{}.up": "model.layers.{}.block_sparse_moe.experts.{}.w3.weight",
        "{}.{}.down": "model.layers.{}.block_sparse_moe.experts.{}.w2.weight",
    },
    gguf=LLAMA.gguf,
    defaults=_DEFAULTS | {"rope_theta": 1e6, "rms_norm_eps": 1e-5, "num_experts": 8, "num_experts_per_tok": 2},
)
