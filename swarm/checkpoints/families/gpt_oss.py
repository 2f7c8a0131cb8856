"""gpt-oss: a short window in every other layer, attention sinks, biases throughout, and experts in MXFP4."""

from dataclasses import replace

from swarm.checkpoints.checkpoint import Tensor
from swarm.checkpoints.config import Config
from swarm.checkpoints.encodings import RAW
from swarm.checkpoints.families import parts
from swarm.checkpoints.families.family import Family, Gguf, Names
from swarm.checkpoints.families.llama import LLAMA
from swarm.checkpoints.views import SplitMxfp4
from swarm.model.description import FeedForward, Layer, Model

_EXPERTS = "model.layers.{}.mlp.experts"
_FUSED = {"gate_up_proj": ("gate", "up"), "down_proj": ("down",)}  # the rows of fused matrices alternate
_YARN = {"rope_type": "yarn", "factor": 32.0, "truncate": False, "original_max_position_embeddings": 4096}


def describe(config: Config) -> Model:
    config.allow_only("swiglu_limit", 7)
    config.allow_only("swiglu_alpha", 1.702)
    block = FeedForward(config.count("intermediate_size"), "clamped", parts.routing(config))
    biased = *parts.biases(config), "router", "gate", "up", "down"
    attentions = (parts.attention(config, each) for each in parts.layer_types(config, lambda number: number % 2 == 0))
    return parts.model(config, [Layer(replace(each, sinks=True), block, biased) for each in attentions])


def _separate_experts(stored: dict[str, Tensor], model: Model, names: Names) -> None:
    """What has an odd shape is left as it is, and so reported as missing."""
    for number, layer in enumerate(model.layers):
        count, hidden = layer.feed_forward.experts, layer.feed_forward.width
        shapes = (2 * hidden, model.width), (model.width, hidden)
        for (fused, roles), shape in zip(_FUSED.items(), shapes, strict=True):
            name = f"{_EXPERTS.format(number)}.{fused}"
            matrices = _packed(stored, name, count, *shape) or _transposed(stored, name, count, *shape)
            biases = _transposed(stored, f"{name}_bias", count, shape[0], 1)
            for expert, (matrix, bias) in enumerate(zip(matrices, biases, strict=False)):
                for first, role in enumerate(roles):
                    own, rows = names[f"{{}}.{{}}.{role}"].format(number, expert), slice(first, None, len(roles))
                    stored[own], column = matrix.part(rows), bias.part(rows)
                    row = replace(column, columns=column.rows, data=column.data.swapaxes(0, 1))
                    stored[own.removesuffix("weight") + "bias"] = row


def _packed(stored: dict[str, Tensor], name: str, count: int, rows: int, columns: int) -> list[Tensor]:
    shapes = {f"{name}_blocks": (count * rows * columns / 32, 16), f"{name}_scales": (count * rows, columns / 32)}
    if not all(
        key in stored and (stored[key].encoding, stored[key].data.shape) == (RAW, shapes[key]) for key in shapes
    ):
        return []
    codes, scales = map(stored.pop, shapes)
    data, identity = codes.data.reshape(count * rows, -1, 16), codes.identity + scales.identity
    whole = SplitMxfp4("mxfp4", columns, data, identity, check_unchanged=codes.check_unchanged, exponents=scales.data)
    return [whole.part(slice(expert * rows, (expert + 1) * rows)) for expert in range(count)]


def _transposed(stored: dict[str, Tensor], name: str, count: int, rows: int, columns: int) -> list[Tensor]:
    if name not in stored or (stored[name].rows, stored[name].columns) != (count * columns, rows):
        return []
    whole = stored.pop(name)
    stack = whole.data.reshape(count, columns, rows, -1).swapaxes(1, 2)
    return [
        replace(whole, columns=columns, data=each, identity=f"{whole.identity}:{n}") for n, each in enumerate(stack)
    ]


GPT_OSS = Family(
    model_type="gpt_oss",
    architecture="GptOssForCausalLM",
    describe=describe,
    tensor_names={
        **LLAMA.tensor_names,
        "{}.sinks": "model.layers.{}.self_attn.sinks",
        "{}.router": "model.layers.{}.mlp.router.weight",
        **{f"{{}}.{{}}.{role}": f"{_EXPERTS}.{{}}.{role}_proj.weight" for role in ("gate", "up", "down")},
    },
    gguf=Gguf(
        "gpt-oss",
        implied=lambda options: {"truncate": False},
        tensor_names={
            "{}.sinks": "blk.{}.attn_sinks.weight",
            "{}.feed_forward_norm": "blk.{}.post_attention_norm.weight",
        },
    ),
    defaults={
        "num_experts": 128,
        "num_experts_per_tok": 4,
        "head_dim": 64,
        "num_key_value_heads": 8,
        "sliding_window": 128,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "attention_bias": True,
        "rope_theta": 150000.0,
        "rope_parameters": _YARN,
    },
    rearrange=_separate_experts,
    quantizations=("mxfp4",),
)
