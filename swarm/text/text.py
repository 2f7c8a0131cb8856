"""Everything between a user's words and a model's tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from swarm.errors import InputError, ModelError
from swarm.text.messages import checked, escaped
from swarm.text.stream import TextStream
from swarm.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Text:
    """One model's tokenizer, chat templates and advice on generating. Threads may share it."""

    tokenizer: Tokenizer
    templates: Mapping[str, str]  # by name: "default", and perhaps "tool_use"
    named_tokens: Mapping[str, str]  # what templates may refer to, such as "bos_token": "<s>"
    end_tokens: frozenset[int]
    sampling_defaults: Mapping[str, float | int]  # by the field names of `Sampling`

    def encode(self, text: str) -> list[int]:
        """A raw prompt, with BOS if the model wants one. Special tokens spelled in it become those tokens."""
        if not isinstance(text, str):
            raise InputError(f"the prompt is of type {type(text).__name__}: give a string")
        return self.tokenizer.encode(_well_formed(text), framed=True)

    def encode_chat(self, messages: Sequence[Mapping[str, Any]], **template_variables: Any) -> list[int]:
        """A conversation, up to where the assistant's next answer begins. Only the template places special tokens."""
        from swarm.text.template import render  # raw prompts don't pay for importing Jinja

        for_tools = self.templates.get("tool_use") if template_variables.get("tools") else None
        template = for_tools or self.templates.get("default")
        if not template:
            raise ModelError("this model has no chat template: complete text with --raw, or generate() in Python")
        special = [token.content for token in self.tokenizer.added.values() if token.special]
        given = escaped({"messages": checked(messages), **template_variables}, special)
        defaults = {"add_generation_prompt": True, "tools": None, "documents": None, **self.named_tokens}
        return self.tokenizer.encode(_well_formed(render(template, defaults | given)), framed=False)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of `tokens`, without the special ones."""
        text = b"".join(map(self.tokenizer.token_bytes, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self.tokenizer.prefixes_space else text

    def stream(self, prompt_tokens: Sequence[int], stop: Sequence[str] = ()) -> TextStream:
        """Follows the text that continues `prompt_tokens`, until one of the `stop` strings."""
        return TextStream(self.tokenizer, prompt_tokens, stop)


def _well_formed(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        surrogate = ord(text[error.start])
        raise InputError(f"the text holds a lone surrogate (U+{surrogate:X}): give it as valid UTF-8") from None
    return text
