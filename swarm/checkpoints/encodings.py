"""The ways of storing weights that swarm can run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Encoding:
    """A row is a whole number of blocks."""

    block_weights: int
    block_bytes: int


ENCODINGS = {
    "f32": Encoding(1, 4),
    "f16": Encoding(1, 2),
    "bf16": Encoding(1, 2),
    "q8_0": Encoding(32, 34),
    "q6_k": Encoding(256, 210),
    "q4_1": Encoding(32, 20),
    "q4_0": Encoding(32, 18),
}

SUPPORTED_TYPES = ", ".join(name.upper() for name in ENCODINGS)
