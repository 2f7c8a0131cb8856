"""What a model is called on the hub, and which of its repository's files make it up."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from swarm.checkpoints.gguf_parts import part_names
from swarm.errors import ModelError

TOKENIZERS = ("tokenizer.json", "tokenizer.model")
TOKENIZER_CONFIG = "tokenizer_config.json"

# In the order of download. The weights follow, so a snapshot with them and the last of these has all the others.
_TEXT_FILES = (
    "generation_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    *TOKENIZERS,
    TOKENIZER_CONFIG,
)

_NAMED_TEMPLATE = re.compile(r"additional_chat_templates/[^/]+\.jinja")
_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w-]+))?", re.ASCII)
_GGUF_NAME = re.compile(
    r"(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d\w*|(?:MX|NV)FP4\w*|B?F\d\d))(-\d+-of-\d+)?\.gguf$", re.IGNORECASE
)
_COMPANION = re.compile(r"mmproj|(^|/)(mtp|eagle3|dflash|dspark)-[^/]*$")  # vision projectors, and heads that draft


class HubId(NamedTuple):
    repository: str
    gguf_type: str  # in upper case; empty for a model in safetensors

    @classmethod
    def parse(cls, model: object) -> Self | None:
        match = isinstance(model, str) and not model.endswith((".gguf", ".json")) and _HUB_ID.fullmatch(model)
        return cls(match[1], (match[2] or "").upper()) if match else None

    def __str__(self) -> str:
        return ":".join(filter(None, self))


def text_files(files: Collection[str]) -> list[str]:
    return [*filter(_NAMED_TEMPLATE.fullmatch, files), *(file for file in _TEXT_FILES if file in files)]


def gguf_types(files: Iterable[str]) -> dict[str, str]:
    """The type that each GGUF model's name states, in upper case."""
    models = (file for file in files if not _COMPANION.search(file))
    return {file: match[1].upper() for file in models if (match := _GGUF_NAME.search(file))}


def find_gguf(repository: str, gguf_type: str, files: Iterable[str]) -> list[str]:
    """All parts of the model of this type, whether `files` has them or not. A whole file wins over a split copy."""
    types = gguf_types(files)
    label = gguf_type if gguf_type in types.values() else f"UD-{gguf_type}"  # Unsloth's own mixes
    models = {tuple(part_names(file)) for file, found in types.items() if found == label}
    choices = sorted({parts for parts in models if len(parts) == 1} or models)
    if len(choices) > 1:
        firsts = ", ".join(parts[0] for parts in choices)
        raise ModelError(f"{repository} has several {gguf_type} files ({firsts}); download one and pass its path")
    return list(choices[0]) if choices else []
