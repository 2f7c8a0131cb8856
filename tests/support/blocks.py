"""Random matrices in GGUF's block types, most of which the gguf package can read but not write."""

import gguf
import numpy as np

HALVES = {  # where a block has its float16 scales
    "q8_0": slice(0, 2),
    "q4_0": slice(0, 2),
    "q4_1": slice(0, 4),
    "q5_0": slice(0, 2),
    "q5_1": slice(0, 4),
    "q2_k": slice(80, 84),
    "q3_k": slice(108, 110),
    "q4_k": slice(0, 4),
    "q5_k": slice(0, 4),
    "q6_k": slice(208, 210),
    "iq4_nl": slice(0, 2),
    "iq4_xs": slice(0, 2),
    "mxfp4": None,  # its first byte is an exponent
}
SEARCHED = [f"s{bits}/{columns}" for bits in (4, 5, 6) for columns in (256, 128, 32)]


def gguf_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_blocks(random, name, rows, columns, fill=None):
    """(rows, blocks, bytes), with scales that are yet to be set."""
    width, size = gguf.GGML_QUANT_SIZES[gguf_type(name)]
    shape = rows, columns // width, size
    return random.integers(0, 256, shape, np.uint8) if fill is None else np.full(shape, fill, np.uint8)


def set_scales(name, blocks, draw):
    """`draw(shape)` gives them."""
    if HALVES[name]:
        scales = blocks[..., HALVES[name]].view(np.float16)
        scales[:] = draw(scales.shape)
    else:
        blocks[..., 0] = 128 + np.log2(np.abs(draw(blocks.shape[:2]))).round()


def dequantized(name, blocks):
    return gguf.dequantize(blocks.reshape(len(blocks), -1), gguf_type(name))


def searched_values(name, blocks):
    """swarm's own formats, spelled out: a float16 scale, a multiplier for every 32 columns but in one group, codes."""
    bits, columns = map(int, name[1:].split("/"))
    scales = blocks[..., :2].view(np.float16).astype(np.float64)
    scales = scales * (blocks[..., 2:-columns] - 128.0) if columns > 32 else scales
    return ((blocks[..., -columns:] - 2.0 ** (bits - 1)) * scales.repeat(32, axis=2)).reshape(len(blocks), -1)
