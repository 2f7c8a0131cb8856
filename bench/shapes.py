"""A few layers of larger Llama models, with random weights."""

from dataclasses import dataclass
from pathlib import Path

from bench.random_files import VOCABULARY, attention, block, matrices, ones, write_random


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    feed_forward: int
    context: int = 8192


SHAPES = {
    "12 layers of SmolLM3-3B": Shape(12, 2048, 16, 4, 11008),
    "4 layers of Llama-3.1-8B": Shape(4, 4096, 32, 8, 14336),
}


def random_gguf(path: Path, shape: Shape, kind: str = "Q4_0") -> Path:
    width, hidden, keys = shape.width, shape.feed_forward, shape.width // shape.heads * shape.kv_heads
    options = {"block_count": shape.layers, "embedding_length": width, "feed_forward_length": hidden}
    options |= {"attention.head_count": shape.heads, "attention.head_count_kv": shape.kv_heads}
    layer = attention(width, width, keys, kind) | block(width, hidden, kind=kind) | ones(width, "attn_norm", "ffn_norm")
    tensors = matrices(kind, token_embd=(VOCABULARY, width)) | ones(width, "output_norm")
    tensors |= {f"blk.{number}.{name}": tensor for number in range(shape.layers) for name, tensor in layer.items()}
    return write_random(path, "llama", options | {"context_length": shape.context}, tensors)
