"""Granite 3: Llama with four multipliers, dense or with experts."""

from dataclasses import replace

from swarm.checkpoints.config import Config
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf
from swarm.checkpoints.families.llama import LLAMA
from swarm.model.description import Layer, Model
from swarm_kernels.backend import Routing


def describe(config: Config, routing: Routing | None = None) -> Model:
    config.allow_only("use_rope", True)
    attention = replace(parts.attention(config), scale=config.number("attention_multiplier", 1.0))
    layer = Layer(attention, parts.feed_forward(config, routing=routing), parts.biases(config, routing))
    return parts.model(
        config,
        [layer for _ in parts.layer_types(config)],
        embedding_scale=config.number("embedding_multiplier", 1.0),
        residual_scale=config.number("residual_multiplier", 1.0),
        logit_scale=1 / config.number("logits_scaling", 1.0),
    )


def _tokenizer(metadata: Config) -> dict[str, str]:
    """The converter takes it for StarCoder's, which cuts digits from the spaces before them. Granite's does not."""
    return {"tokenizer.ggml.pre": "gpt-2"} if metadata.text("tokenizer.ggml.pre", "") == "refact" else {}


_GGUF = Gguf(
    "granite",
    adjacent_rope_pairs=True,
    options={
        "attention.scale": "attention_multiplier",
        "embedding_scale": "embedding_multiplier",
        "residual_scale": "residual_multiplier",
        "logit_scale": "logits_scaling",
        "rope.scaling.finetuned": "use_rope",
    },
    tokenizer=_tokenizer,
)

GRANITE = Family(
    model_type="granite",
    architecture="GraniteForCausalLM",
    describe=describe,
    tensor_names=LLAMA.tensor_names,
    gguf=_GGUF,
    defaults=LLAMA.defaults,
)

GRANITE_MOE = Family(
    model_type="granitemoe",
    architecture="GraniteMoeForCausalLM",
    describe=lambda config: describe(config, parts.routing(config)),
    tensor_names={
        **LLAMA.tensor_names,
        "{}.router": "model.layers.{}.block_sparse_moe.router.layer.weight",
        **dict.fromkeys(["{}.{}.gate", "{}.{}.up"], "model.layers.{}.block_sparse_moe.input_linear.weight"),
        "{}.{}.down": "model.layers.{}.block_sparse_moe.output_linear.weight",
    },
    gguf=replace(_GGUF, architecture="granitemoe"),
    defaults={**LLAMA.defaults, "num_experts": 8, "num_experts_per_tok": 2},
)
