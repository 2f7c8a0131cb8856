"""A few layers of larger models, with random weights and no tokenizer to speak of."""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    feed_forward: int
    vocabulary: int = 4096  # cut down, so that the layers take the time, as they do in the whole model


SHAPES = {
    "12 layers of SmolLM3-3B": Shape(12, 2048, 16, 4, 11008),
    "4 layers of Llama-3.1-8B": Shape(4, 4096, 32, 8, 14336),
}


def _random_blocks(random: np.random.Generator, kind: gguf.GGMLQuantizationType) -> np.ndarray:
    """(blocks, bytes). The gguf package writes few types, so keep those random bytes that read as small weights."""
    if kind.name in ("F32", "F16", "BF16"):
        return gguf.quantize(random.normal(0, 0.01, (4096, 256)).astype(np.float32), kind).view(np.uint8)
    blocks = random.integers(0, 256, (30_000, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    return blocks[(sizes > 0.003) & (sizes < 0.05)]


def random_gguf(path: Path, shape: Shape, type_name: str = "Q4_0") -> Path:
    file, random, width = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0), shape.width
    file.add_block_count(shape.layers)
    file.add_context_length(8192)
    file.add_embedding_length(width)
    file.add_feed_forward_length(shape.feed_forward)
    file.add_head_count(shape.heads)
    file.add_head_count_kv(shape.kv_heads)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_tokenizer_model("llama")
    file.add_token_list([f"<0x{i:02X}>" if i < 256 else f"t{i}" for i in range(shape.vocabulary)])
    file.add_token_scores([0.0] * shape.vocabulary)
    file.add_unk_token_id(256)
    file.add_token_types([gguf.TokenType.BYTE if i < 256 else gguf.TokenType.NORMAL for i in range(shape.vocabulary)])

    kind = gguf.GGMLQuantizationType[type_name]
    blocks = _random_blocks(random, kind)

    def add_matrix(name: str, rows: int, columns: int) -> None:
        _, row_bytes = gguf.quant_shape_to_byte_shape((rows, columns), kind)
        picks = random.integers(len(blocks), size=rows * row_bytes // blocks.shape[1])
        file.add_tensor(f"{name}.weight", blocks.take(picks, axis=0).reshape(rows, -1), raw_dtype=kind)

    add_matrix("token_embd", shape.vocabulary, width)
    file.add_tensor("output_norm.weight", np.ones(width, np.float32))
    kv_width = width // shape.heads * shape.kv_heads
    outputs = {"attn_q": width, "attn_k": kv_width, "attn_v": kv_width, "attn_output": width}
    for layer in range(shape.layers):
        for name, rows in (outputs | dict.fromkeys(("ffn_gate", "ffn_up"), shape.feed_forward)).items():
            add_matrix(f"blk.{layer}.{name}", rows, width)
        add_matrix(f"blk.{layer}.ffn_down", width, shape.feed_forward)
        for name in "attn_norm", "ffn_norm":
            file.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path
