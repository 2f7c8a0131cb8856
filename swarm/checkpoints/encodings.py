"""The ways of storing weights that swarm can run."""

import re

from swarm_kernels.formats import FILE_FORMATS

ENCODINGS = FILE_FORMATS
SUPPORTED_TYPES = ", ".join(name.upper() for name in ENCODINGS)


def is_supported_mix(label: str) -> bool:
    """A file is named for its main type, and may add how much it mixes in of others: Q4_K_M. Q8_K_XL is mostly Q8_0."""
    return re.sub(r"_(s|m|l|xl|moe)$", "", label.lower().replace("q8_k_xl", "q8_0")) in ENCODINGS
