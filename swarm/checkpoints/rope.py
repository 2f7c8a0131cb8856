"""RoPE from a config.

Every step rounds to float32, as it does in transformers: a frequency's last bit is multiplied by the position.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from swarm.checkpoints.config import Config
from swarm.checkpoints.files import quoted
from swarm.model.description import Rope

Floats = NDArray[np.float32]

_ORIGINAL_CONTEXT = "original_max_position_embeddings"
_TOP_LEVEL_KEYS = ("rope_theta", "partial_rotary_factor", "max_position_embeddings", "truncate")


def read_rope(config: Config, head_size: int, partial: bool) -> Rope:
    # transformers 5 gathers everything in rope_parameters. Before, only the scaling had a section.
    rope = config.section("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
    rope = rope.with_defaults({key: config.get(key) for key in _TOP_LEVEL_KEYS})
    original = config.get(_ORIGINAL_CONTEXT, rope.get(_ORIGINAL_CONTEXT, rope.get("max_position_embeddings")))
    rope = rope.with_values({_ORIGINAL_CONTEXT: original})
    if any(isinstance(value, dict) for value in rope.values.values()):
        raise rope.unsupported("rope_parameters that differ between layers")
    kind = rope.text("rope_type", rope.text("type", "default"))
    if kind not in _SCALINGS:
        raise rope.unsupported(f"the RoPE type {quoted(kind)}", f"use a model with one of {', '.join(_SCALINGS)}")
    if not partial:
        rope.allow_only("partial_rotary_factor", 1)
    size = head_size if kind == "proportional" else int(head_size * rope.number("partial_rotary_factor", 1))
    if size % 2 or not 0 < size <= head_size:
        raise config.unsupported(f"RoPE on {size} of the head size {head_size}", "it needs an even part of each head")
    if (theta := rope.number("rope_theta", 10000.0)) <= 1:
        raise rope.invalid("rope_theta", "above 1")

    exponents = np.arange(0, size, 2, dtype=np.float32) / size
    periods = np.power(np.float32(theta), exponents, dtype=np.float64).astype(np.float32)  # float32 pow varies by CPU
    scaled = _SCALINGS[kind](periods, rope)
    if rope.get("rope_freqs") is None:
        return scaled
    divided = np.array(scaled.frequencies, np.float32) / _factors(rope, "rope_freqs", len(periods))
    return replace(scaled, frequencies=_plain(divided))


def _unscaled(periods: Floats, rope: Config) -> Rope:
    """A period is how many positions a pair takes to turn by one radian."""
    return Rope(_plain(1 / periods))


def _linear(periods: Floats, rope: Config) -> Rope:
    return Rope(_plain(1 / periods / rope.number("factor")))


def _proportional(periods: Floats, rope: Config) -> Rope:
    """Pairs span the whole head, and all but the fastest stand still."""
    turning = np.arange(len(periods)) < int(rope.number("partial_rotary_factor", 1) * len(periods))
    return Rope(_plain(turning / periods / rope.number("factor", 1)))


def _llama3(periods: Floats, rope: Config) -> Rope:
    """Pairs that turn few times within the original context are slowed, fast ones are kept, and the rest blend."""
    low, high, frequencies = rope.number("low_freq_factor"), rope.number("high_freq_factor"), 1 / periods
    if high < low:
        raise rope.invalid("high_freq_factor", "at least low_freq_factor")
    wavelengths = 2 * math.pi * np.reciprocal(frequencies)  # torch divides a number by a tensor in these two steps
    turns = rope.count(_ORIGINAL_CONTEXT) * np.reciprocal(wavelengths)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else (turns > low).astype(np.float32)
    return Rope(_plain((1 - kept) * frequencies / rope.number("factor") + kept * frequencies))


def _yarn(periods: Floats, rope: Config) -> Rope:
    """Like llama3, but the blend is linear in the pair's number, and attention is sharpened."""
    original, factor, pairs = rope.count(_ORIGINAL_CONTEXT), _stretch(rope), len(periods)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(original / (times * 2 * math.pi)) / math.log(rope.number("rope_theta", 10000.0))

    def sharpening(strength: float) -> float:
        return 1 + 0.1 * strength * math.log(max(factor, 1))

    first, last = pair_that_turns(rope.number("beta_fast", 32)), pair_that_turns(rope.number("beta_slow", 1))
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    kept = 1 - np.clip((np.arange(pairs, dtype=np.float32) - first) / (last - first or 0.001), 0, 1)
    gain = sharpening(1)
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        gain = sharpening(rope.number("mscale")) / sharpening(rope.number("mscale_all_dim"))
    frequencies = 1 / (factor * periods) * (1 - kept) + 1 / periods * kept
    return Rope(_plain(frequencies), rope.number("attention_factor", gain))


def _long(periods: Floats, rope: Config) -> Rope:
    """Each pair is slowed by a learned factor, from one list within the original context and another beyond it."""
    original = rope.count(_ORIGINAL_CONTEXT)
    short, long = (_plain(1 / (_factors(rope, key, len(periods)) * periods)) for key in ("short_factor", "long_factor"))
    gain = math.sqrt(1 + math.log(max(_stretch(rope), 1)) / math.log(max(original, 2)))
    return Rope(short, rope.number("attention_factor", gain), long, original)


def _stretch(rope: Config) -> float:
    return rope.number("factor", rope.count("max_position_embeddings") / rope.count(_ORIGINAL_CONTEXT))


def _factors(rope: Config, key: str, pairs: int) -> Floats:
    values = rope.get(key)
    numbers = isinstance(values, list) and all(type(each) in (int, float) and 1e-6 < each < 1e31 for each in values)
    if not numbers or len(values) != pairs:
        raise rope.invalid(key, f"{pairs} positive numbers")
    return np.array(values, np.float32)


def _plain(frequencies: NDArray[np.floating]) -> tuple[float, ...]:
    return tuple(frequencies.tolist())


_SCALINGS: dict[str, Callable[[Floats, Config], Rope]] = {
    "default": _unscaled,
    "linear": _linear,
    "proportional": _proportional,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _long,
}
