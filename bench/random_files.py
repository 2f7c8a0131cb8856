"""GGUF files with random weights, and no tokenizer to speak of."""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

VOCABULARY = 4096  # cut down, so that the layers take the time, as they do in the whole model


class Random(NamedTuple):
    kind: str
    shape: tuple[int, ...]
    size: float = 0.01  # of its values, roughly


Tensors = dict[str, Random | np.ndarray]


def matrices(kind: str = "Q4_0", **shapes: tuple[int, ...]) -> Tensors:
    return {f"{name}.weight": Random(kind, shape) for name, shape in shapes.items()}


def ones(size: int, *names: str) -> Tensors:
    return {name if "." in name else f"{name}.weight": np.ones(size) for name in names}


def attention(width: int, queries: int, keys: int, kind: str = "Q4_0") -> Tensors:
    shapes = {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    return matrices(kind, **shapes, attn_output=(width, queries))


def block(width: int, hidden: int, suffix: str = "", experts: tuple[int, ...] = (), kind: str = "Q4_0") -> Tensors:
    shapes = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return matrices(kind, **{f"ffn_{role}{suffix}": (*experts, *shape) for role, shape in shapes.items()})


@cache
def _random_blocks(kind: gguf.GGMLQuantizationType, size: float) -> np.ndarray:
    """(blocks, bytes). The gguf package writes few types, so keep those random bytes that read as of this size."""
    random = np.random.default_rng(0)
    if kind.name in ("F32", "F16", "BF16"):
        return gguf.quantize(random.normal(0, size, (4096, 256)).astype(np.float32), kind).view(np.uint8)
    blocks = random.integers(0, 256, (30_000, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    with np.errstate(all="ignore"):
        sizes = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    return blocks[(sizes > 0.3 * size) & (sizes < 5 * size)]


def write_random(path: Path, architecture: str, options: Mapping[str, Any], tensors: Tensors) -> Path:
    """One tensor at a time, since the file may be as large as the memory."""
    file, vocabulary = gguf.GGUFWriter(path, architecture), tensors["token_embd.weight"].shape[0]
    for key, value in {"context_length": 8192, "attention.layer_norm_rms_epsilon": 1e-5, **options}.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        file.add_key_value(f"{architecture}.{key}", value, kind)
    file.add_tokenizer_model("llama")
    file.add_token_list([f"<0x{i:02X}>" if i < 256 else f"t{i}" for i in range(vocabulary)])
    file.add_token_scores([0.0] * vocabulary)
    file.add_unk_token_id(256)
    file.add_token_types([gguf.TokenType.BYTE if i < 256 else gguf.TokenType.NORMAL for i in range(vocabulary)])
    for name, tensor in tensors.items():
        encoding = gguf.GGMLQuantizationType[tensor.kind if isinstance(tensor, Random) else "F32"]
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, encoding)
        file.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), encoding)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_ti_data_to_file()
    random = np.random.default_rng(0)
    for tensor in tensors.values():
        file.write_tensor_data(_stored(tensor, random) if isinstance(tensor, Random) else tensor.astype(np.float32))
    file.close()
    return path


def _stored(tensor: Random, random: np.random.Generator) -> np.ndarray:
    encoding = gguf.GGMLQuantizationType[tensor.kind]
    blocks, shape = _random_blocks(encoding, tensor.size), gguf.quant_shape_to_byte_shape(tensor.shape, encoding)
    return blocks.take(random.integers(len(blocks), size=math.prod(shape) // blocks.shape[1]), axis=0)
