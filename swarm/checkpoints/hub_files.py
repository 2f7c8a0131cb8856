"""Which of a hub repository's files make up a model."""

import re
from collections.abc import Iterable

from swarm.checkpoints.gguf import split_set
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

_GGUF_NAME = re.compile(r"(?:^|[-._/])(I?Q\d\w*|B?F\d\d)(-\d+-of-\d+)?\.gguf$", re.IGNORECASE)


def gguf_types(files: Iterable[str]) -> dict[str, str]:
    """The type that each GGUF model's name states, in upper case."""
    models = (file for file in files if "mmproj" not in file)
    return {file: match[1].upper() for file in models if (match := _GGUF_NAME.search(file))}


def find_gguf(repository: str, gguf_type: str, files: Iterable[str]) -> str | None:
    matches = sorted(file for file, found in gguf_types(files).items() if found == gguf_type)
    whole = [file for file in matches if not re.search(r"-\d+-of-\d+\.gguf$", file)]
    if matches and not whole:
        raise split_set(f"{repository}:{gguf_type}")
    if len(whole) > 1:
        raise ModelError(
            f"{repository} has several {gguf_type} files ({', '.join(whole)}); download one and pass its path"
        )
    return whole[0] if whole else None
