"""Qwen3 with experts, in all layers or in some."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.families.qwen2 import QWEN2
from swarm.model.description import Layer, Model


def describe(config: Config) -> Model:
    routing = parts.routing(config, normalized=bool(config.get("norm_topk_prob")))
    step, dense = config.count("decoder_sparse_step", 1), config.get("mlp_only_layers", [])
    if not isinstance(dense, list):
        raise config.invalid("mlp_only_layers", "a list")

    def layer(number: int, layer_type: str) -> Layer:
        sparse = number not in dense and (number + 1) % step == 0
        block = parts.feed_forward(config, "moe_intermediate_size", routing) if sparse else parts.feed_forward(config)
        return Layer(parts.attention(config, layer_type, head_norms=True), block, parts.biases(config, routing))

    types = parts.layer_types(config, (lambda number: True) if config.get("use_sliding_window") else None)
    return parts.model(config, map(layer, parts.layer_numbers(config), types))


QWEN3_MOE = Family(
    model_type="qwen3_moe",
    architecture="Qwen3MoeForCausalLM",
    describe=describe,
    tensor_names={
        **LLAMA.tensor_names,
        "{}.router": "model.layers.{}.mlp.gate.weight",
        "{}.{}.gate": "model.layers.{}.mlp.experts.{}.gate_proj.weight",
        "{}.{}.up": "model.layers.{}.mlp.experts.{}.up_proj.weight",
        "{}.{}.down": "model.layers.{}.mlp.experts.{}.down_proj.weight",
    },
    gguf=Gguf(
        "qwen3moe",
        options={"expert_feed_forward_length": "moe_intermediate_size"},
        implied=lambda options: {"norm_topk_prob": True},
    ),
    defaults={**QWEN2.defaults, "num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8},
)
