"""RoPE frequencies from a config.

Every step rounds to float32, as it does in transformers: a frequency's last bit is multiplied by the position.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.config import Config
from swarm.checkpoints.files import quoted

Frequencies = NDArray[np.float32]

_TOP_LEVEL_KEYS = ("rope_theta", "partial_rotary_factor", "max_position_embeddings")


def rope_frequencies(config: Config, head_size: int) -> tuple[float, ...]:
    # transformers 5 gathers everything in rope_parameters. Before, only the scaling had a section.
    rope = config.section("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
    rope = rope.with_defaults({key: config.get(key) for key in _TOP_LEVEL_KEYS})
    rope.allow_only("partial_rotary_factor", 1)
    if any(isinstance(value, dict) for value in rope.values.values()):
        raise rope.unsupported("rope_parameters that differ between layers")
    kind = rope.text("rope_type", rope.text("type", "default"))
    if kind not in _SCALINGS:
        raise rope.unsupported(f"the RoPE type {quoted(kind)}", f"use a model with one of {', '.join(_SCALINGS)}")

    exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
    theta = np.float32(rope.number("rope_theta", 10000.0))
    powers = np.power(theta, exponents, dtype=np.float64).astype(np.float32)  # float32 pow differs between CPUs
    return tuple(_SCALINGS[kind](np.reciprocal(powers), rope).tolist())


def _unscaled(frequencies: Frequencies, rope: Config) -> Frequencies:
    return frequencies


def _linear(frequencies: Frequencies, rope: Config) -> Frequencies:
    return frequencies / rope.number("factor")


def _llama3(frequencies: Frequencies, rope: Config) -> Frequencies:
    """Pairs that turn few times within the original context are slowed, fast ones are kept, and the rest blend."""
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high < low:
        raise rope.invalid("high_freq_factor", "at least low_freq_factor")
    original_context = rope.count("original_max_position_embeddings", rope.get("max_position_embeddings"))
    wavelengths = 2 * math.pi * np.reciprocal(frequencies)  # torch divides a number by a tensor in these two steps
    turns = original_context * np.reciprocal(wavelengths)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else (turns > low).astype(np.float32)
    return np.asarray((1 - kept) * frequencies / rope.number("factor") + kept * frequencies, np.float32)


_SCALINGS: dict[str, Callable[[Frequencies, Config], Frequencies]] = {
    "default": _unscaled,
    "linear": _linear,
    "llama3": _llama3,
}
