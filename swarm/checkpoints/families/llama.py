"""Llama 2 and 3, and the models that share its architecture, such as SmolLM2 and TinyLlama."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.model.description import Layer, Model


def describe(config: Config) -> Model:
    if parts.attention(config, parts.SLIDING if config.get("sliding_window") else parts.FULL).window:
        raise config.unsupported(f"sliding_window = {config.get('sliding_window')} in a Llama")
    layer = Layer(parts.attention(config), parts.feed_forward(config), parts.biases(config))
    return parts.model(config, [layer for _ in parts.layer_types(config)])


LLAMA = Family(
    model_type="llama",
    architecture="LlamaForCausalLM",
    describe=describe,
    tensor_names={
        "embedding": "model.embed_tokens.weight",
        "{}.attention_norm": "model.layers.{}.input_layernorm.weight",
        "{}.query": "model.layers.{}.self_attn.q_proj.weight",
        "{}.key": "model.layers.{}.self_attn.k_proj.weight",
        "{}.value": "model.layers.{}.self_attn.v_proj.weight",
        "{}.query_norm": "model.layers.{}.self_attn.q_norm.weight",
        "{}.key_norm": "model.layers.{}.self_attn.k_norm.weight",
        "{}.attention_output": "model.layers.{}.self_attn.o_proj.weight",
        "{}.feed_forward_norm": "model.layers.{}.post_attention_layernorm.weight",
        "{}.gate": "model.layers.{}.mlp.gate_proj.weight",
        "{}.up": "model.layers.{}.mlp.up_proj.weight",
        "{}.down": "model.layers.{}.mlp.down_proj.weight",
        "output_norm": "model.norm.weight",
        "output": "lm_head.weight",
    },
    gguf=Gguf("llama", adjacent_rope_pairs=True),
    defaults={"max_position_embeddings": 2048},
)
