"""Checks a conversation, and keeps what it says from being read as the template's own markup."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from swarm.errors import InputError
from swarm.text.tokenizer import ESCAPE

_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
_EXAMPLE = '{"role": "user", "content": "Hi"}'


def checked(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The messages, each with a known role and a string as its content."""
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError(f"a conversation is a list of one or more messages: pass one such as [{_EXAMPLE}]")
    return [_checked(message, number) for number, message in enumerate(messages, start=1)]


def _checked(message: Mapping[str, Any], number: int) -> dict[str, Any]:
    if not isinstance(message, Mapping):
        raise InputError(f"message {number} is of type {type(message).__name__}: write it like {_EXAMPLE}")
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:  # many templates skip a message of another role without a word
        raise InputError(f"message {number} has the role {role!r}: use one of {', '.join(_ROLES)}")
    if content is None and message.get("tool_calls"):
        content = ""
    if isinstance(content, list | tuple) and all(map(_is_text_part, content)):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise InputError(f"the content of message {number} is not text: give a string, or a list of text parts")
    return {**message, "content": content}


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "text" and isinstance(part.get("text"), str)


def escaped(value: Any, special: Collection[str]) -> Any:
    """A copy of `value` in which no string, at any depth, spells a special token."""
    if isinstance(value, str):
        for spelling in special:
            value = value.replace(spelling, spelling[0] + ESCAPE + spelling[1:]) if spelling in value else value
        return value
    if isinstance(value, Mapping):
        return {escaped(key, special): escaped(item, special) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escaped(item, special) for item in value]
    return value
