"""The `tokenizers` library sizes its tables by the largest id in a file, and aborts the process if that fails."""

import re
from pathlib import Path

from swarm.checkpoints.files import damaged, parse_json

_MAX_ID = 9_999_999
_LONG_NUMBER = re.compile(rb":\s*+(?:\d{8}|[\d.]++[eE])")


def check_ids(path: Path, content: bytes) -> None:
    """Of a tokenizer.json, which is parsed only if some number in it is long enough to matter."""
    if _LONG_NUMBER.search(content):
        spec = parse_json(path, content)
        vocabulary = spec["model"]["vocab"]  # a list, in a Unigram model
        ids = [token["id"] for token in spec.get("added_tokens") or ()]
        if max([0, *ids, *(vocabulary.values() if isinstance(vocabulary, dict) else ())]) > _MAX_ID:
            raise damaged(path, f"it has a token id above {_MAX_ID:,}")
