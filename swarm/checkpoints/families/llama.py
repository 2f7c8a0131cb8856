"""Llama 2 and 3, and the models that share its architecture, such as SmolLM2 and TinyLlama."""

from swarm.checkpoints.config import Config
from swarm.checkpoints.families.family import Family
from swarm.checkpoints.rope import rope_frequencies
from swarm.model.description import Attention, FeedForward, Layer, Model, Rope

_MAX_LAYERS = 4096
_MAX_HEAD_SIZE = 4096


def describe(config: Config) -> Model:
    config = config.with_defaults({"max_position_embeddings": 2048})
    max_context = config.count("max_position_embeddings")
    layer_count = config.count("num_hidden_layers", limit=_MAX_LAYERS)

    config.allow_only("hidden_act", "silu", "swish")
    config.allow_only("attention_bias", False)
    config.allow_only("mlp_bias", False)
    config.allow_only("is_causal", True)
    config.allow_only("layer_types", ["full_attention"] * layer_count)
    if (window := config.count("sliding_window", max_context)) < max_context:
        raise config.unsupported(f"sliding_window = {window}")

    layer = Layer(_attention(config), FeedForward(config.count("intermediate_size")))
    return Model(
        width=config.count("hidden_size"),
        vocabulary=config.count("vocab_size"),
        max_context=max_context,
        norm_epsilon=config.number("rms_norm_eps", 1e-6),
        layers=(layer,) * layer_count,
    )


def _attention(config: Config) -> Attention:
    heads = config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", heads)
    if heads % kv_heads:
        raise config.invalid("num_key_value_heads", f"a divisor of the {heads} attention heads")
    head_size = config.count("head_dim", config.count("hidden_size") // heads, limit=_MAX_HEAD_SIZE)
    if head_size % 2:
        raise config.unsupported(f"the odd head size {head_size}", "RoPE needs an even one")
    return Attention(heads, kv_heads, head_size, head_size**-0.5, Rope(rope_frequencies(config, head_size)))


LLAMA = Family(
    model_type="llama",
    architecture="LlamaForCausalLM",
    gguf_architecture="llama",
    describe=describe,
    tensor_names={
        "embedding": "model.embed_tokens.weight",
        "{}.attention_norm": "model.layers.{}.input_layernorm.weight",
        "{}.query": "model.layers.{}.self_attn.q_proj.weight",
        "{}.key": "model.layers.{}.self_attn.k_proj.weight",
        "{}.value": "model.layers.{}.self_attn.v_proj.weight",
        "{}.attention_output": "model.layers.{}.self_attn.o_proj.weight",
        "{}.feed_forward_norm": "model.layers.{}.post_attention_layernorm.weight",
        "{}.gate": "model.layers.{}.mlp.gate_proj.weight",
        "{}.up": "model.layers.{}.mlp.up_proj.weight",
        "{}.down": "model.layers.{}.mlp.down_proj.weight",
        "output_norm": "model.norm.weight",
        "output": "lm_head.weight",
    },
)
