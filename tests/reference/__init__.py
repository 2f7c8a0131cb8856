"""Answers recorded from transformers in float32 by `record.py`.

There is one for each name in `support.tiny.VARIANTS` and `support.families.FAMILIES`, and the real models' that
`record.RECORDERS` names. `record_gguf.py` records what llama.cpp's converter writes.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER_MODELS = {"smollm3-3b": "HuggingFaceTB/SmolLM3-3B", "granite-1b": "ibm-granite/granite-3.1-1b-a400m-instruct"}
CONVERTED = Path(__file__).with_name("converted.json")


@dataclass(frozen=True)
class Reference:
    tokens: list[int]
    positions: np.ndarray  # the rows of the logits that were kept
    columns: np.ndarray  # the vocabulary entries that were kept; each kept row's top token is among them
    logits: np.ndarray  # (positions, columns)
    largest: float  # the largest |logit| at the kept positions, over the whole vocabulary
    rope_frequencies: np.ndarray
    message: str | None = None  # what the user says, if `tokens` is a chat prompt
    greedy: list[int] | None = None  # how that prompt continues


def path(name) -> Path:
    return Path(__file__).with_name(f"{name}.npz")


def fingerprint(tensor) -> str:
    return f"{'x'.join(map(str, tensor.shape))} {zlib.crc32(tensor.tobytes()):08x}"


def load(name) -> Reference:
    plain_values = {"tokens", "largest", "message", "greedy"}
    with np.load(path(name)) as arrays:
        return Reference(**{key: array.tolist() if key in plain_values else array for key, array in arrays.items()})
