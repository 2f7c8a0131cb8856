"""Everything between a user's words and a model's tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from swarm.errors import InputError, ModelError
from swarm.text.specials import Specials
from swarm.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from swarm.text.dialect import Dialect


@dataclass(frozen=True)
class Text:
    """One model's tokenizer, chat templates and advice on generating. Threads may share it."""

    tokenizer: Tokenizer
    templates: Mapping[str, str]  # by name: "default", and perhaps "tool_use"
    named_tokens: Mapping[str, str]  # what templates may refer to, such as "bos_token": "<s>"
    end_tokens: frozenset[int]
    sampling_defaults: Mapping[str, float | int]  # by the field names of `Sampling`
    suppressed_tokens: frozenset[int] = frozenset()  # never to be drawn, such as those that end an image

    def __post_init__(self) -> None:
        if not all(isinstance(each, str) for each in self.templates.values()):
            raise TypeError("a chat template is not text")

    def encode(self, text: str) -> list[int]:
        """A raw prompt, with BOS if the model wants one. Special tokens spelled in it become those tokens."""
        if not isinstance(text, str):
            raise InputError(f"the prompt is of type {type(text).__name__}: give a string")
        return self.tokenizer.encode(_well_formed(text), framed=True)

    def encode_markup(self, text: str) -> list[int]:
        """The same without BOS, for what a template wrote."""
        return self.tokenizer.encode(_well_formed(text), framed=False)

    def dialect(self, for_tools: bool) -> "Dialect":
        from swarm.text.dialect import Dialect  # raw prompts don't pay for importing Jinja

        if not (template := (for_tools and self.templates.get("tool_use")) or self.templates.get("default")):
            raise ModelError("this model has no chat template: complete text with --raw, or generate() in Python")
        if template not in self._dialects:
            self._dialects[template] = Dialect(template, self.named_tokens, self.specials)
        return self._dialects[template]

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of `tokens`, without the special ones."""
        text = b"".join(map(self.tokenizer.token_bytes, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self.tokenizer.prefixes_space else text

    def spelling(self, token: int) -> bytes:
        """The UTF-8 of a token, also of a special one."""
        added = self.tokenizer.added.get(token)
        return self.tokenizer.token_bytes(token) or (added.content.encode() if added else b"")

    @cached_property
    def specials(self) -> Specials:
        return Specials(self.tokenizer)

    @cached_property
    def added_ids(self) -> dict[str, int]:
        return {token.content: id_ for id_, token in self.tokenizer.added.items()}

    @cached_property
    def _dialects(self) -> dict[str, "Dialect"]:
        return {}


def _well_formed(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        surrogate = ord(text[error.start])
        raise InputError(f"the text holds a lone surrogate (U+{surrogate:X}): give it as valid UTF-8") from None
    return text
