"""A one-layer Llama written by the gguf package."""

import gguf
import numpy as np

WIDTH = 256
METADATA = {
    "llama.block_count": 1,
    "llama.context_length": 1024,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": 512,
    "llama.attention.head_count": 4,
    "llama.attention.head_count_kv": 2,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "tokenizer.ggml.tokens": ["", "a", "▁é", "猫"],
    "tokenizer.ggml.scores": [0.0, -1.0, -2.5, 3.0],
}
TENSORS = {  # our name: the gguf package's, and the shape
    "embedding": (gguf.MODEL_TENSOR.TOKEN_EMBD, (4, WIDTH)),
    "0.attention_norm": (gguf.MODEL_TENSOR.ATTN_NORM, (WIDTH,)),
    "0.query": (gguf.MODEL_TENSOR.ATTN_Q, (WIDTH, WIDTH)),
    "0.key": (gguf.MODEL_TENSOR.ATTN_K, (128, WIDTH)),
    "0.value": (gguf.MODEL_TENSOR.ATTN_V, (128, WIDTH)),
    "0.attention_output": (gguf.MODEL_TENSOR.ATTN_OUT, (WIDTH, WIDTH)),
    "0.feed_forward_norm": (gguf.MODEL_TENSOR.FFN_NORM, (WIDTH,)),
    "0.gate": (gguf.MODEL_TENSOR.FFN_GATE, (512, WIDTH)),
    "0.up": (gguf.MODEL_TENSOR.FFN_UP, (512, WIDTH)),
    "0.down": (gguf.MODEL_TENSOR.FFN_DOWN, (WIDTH, 512)),
    "output_norm": (gguf.MODEL_TENSOR.OUTPUT_NORM, (WIDTH,)),
}


def stored_name(name):
    return gguf.TENSOR_NAMES[TENSORS[name][0]].format(bid=0) + ".weight"


def write_gguf(
    path, encoding="q4_0", *, architecture="llama", alignment=None, metadata=None, extra_tensors=None, part_tensors=0
):
    """The weights are random bytes: the readers never interpret them."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=part_tensors)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in (METADATA | (metadata or {})).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    random = np.random.default_rng(0)
    for name, (_, shape) in TENSORS.items():
        kind = gguf.GGMLQuantizationType[encoding.upper() if len(shape) == 2 else "F32"]
        data = random.integers(256, size=gguf.quant_shape_to_byte_shape(shape, kind), dtype=np.uint8)
        writer.add_tensor(stored_name(name), data, raw_dtype=kind)
    for name, values in (extra_tensors or {}).items():
        writer.add_tensor(name, np.asarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
