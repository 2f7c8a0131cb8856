"""The way in: a model's `Text`, from wherever its checkpoint keeps it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swarm.text.failures import reading
from swarm.text.folder import folder_text
from swarm.text.gguf import gguf_text
from swarm.text.text import Text


def load_text(source: Path | Mapping[str, Any]) -> Text:
    """`source` is a model's folder, or a GGUF file's metadata."""
    if isinstance(source, Path):
        with reading(f"the tokenizer's settings in {source}"):
            return folder_text(source)
    with reading("the GGUF file's tokenizer"):
        return gguf_text(source)
