"""The ways of storing weights that swarm can run."""

import re
from typing import NamedTuple

from swarm_kernels.formats import FILE_FORMATS

SUPPORTED_TYPES = ", ".join(name.upper() for name in FILE_FORMATS)
RAW = "u8"  # bytes that only their family can make sense of. `match_tensors` refuses any that are left


class Encoding(NamedTuple):
    stored_columns: int  # of a block
    stored_bytes: int


ENCODINGS = {name: Encoding(each.stored_columns, each.stored_bytes) for name, each in FILE_FORMATS.items()}
ENCODINGS[RAW] = Encoding(1, 1)


def is_supported_mix(label: str) -> bool:
    """A file is named for its main type, and may add how much it mixes in of others: Q4_K_M. Q8_K_XL is mostly Q8_0."""
    return re.sub(r"^ud-|_(s|m|l|xl|moe)$", "", label.lower().replace("q8_k_xl", "q8_0")) in FILE_FORMATS
