"""Which of a hub repository's files make up a model."""

import re
from collections.abc import Iterable

from swarm.checkpoints.gguf_parts import part_names
from swarm.errors import ModelError

TOKENIZERS = ("tokenizer.json", "tokenizer.model")
TOKENIZER_CONFIG = "tokenizer_config.json"

# In the order of download. The weights follow, so a snapshot with them and the last of these has all the others.
TEXT_FILES = (
    "generation_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    *TOKENIZERS,
    TOKENIZER_CONFIG,
)

_GGUF_NAME = re.compile(r"(?:^|[-._/])(I?Q\d\w*|TQ\d\w*|(?:MX|NV)FP4\w*|B?F\d\d)(-\d+-of-\d+)?\.gguf$", re.IGNORECASE)


def gguf_types(files: Iterable[str]) -> dict[str, str]:
    """The type that each GGUF model's name states, in upper case."""
    models = (file for file in files if "mmproj" not in file)
    return {file: match[1].upper() for file in models if (match := _GGUF_NAME.search(file))}


def find_gguf(repository: str, gguf_type: str, files: Iterable[str]) -> list[str]:
    """All parts of the model of this type, whether `files` has them or not. A whole file wins over a split copy."""
    models = {tuple(part_names(file)) for file, found in gguf_types(files).items() if found == gguf_type}
    choices = sorted({parts for parts in models if len(parts) == 1} or models)
    if len(choices) > 1:
        firsts = ", ".join(parts[0] for parts in choices)
        raise ModelError(f"{repository} has several {gguf_type} files ({firsts}); download one and pass its path")
    return list(choices[0]) if choices else []
