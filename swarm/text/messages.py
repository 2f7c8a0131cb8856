"""Checks a conversation, and brings it into the one shape that `Dialect` fits to a template."""

from collections.abc import Mapping, Sequence
from typing import Any

from swarm.errors import InputError
from swarm.text.cursor import parsed
from swarm.text.limits import check_nesting

Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
_SAME_ROLE = {"developer": "system", "ipython": "tool"}
_EXAMPLE = '{"role": "user", "content": "Hi"}'
_CALL_EXAMPLE = '{"id": "1", "type": "function", "function": {"name": "now", "arguments": "{}"}}'


def checked(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    """The messages, each with one of four roles, a string as its content, and objects as the arguments of calls."""
    if isinstance(messages, str) or not isinstance(messages, Sequence) or not messages:
        raise InputError(f"a conversation is a list of one or more messages: pass one such as [{_EXAMPLE}]")
    result = [_checked(message, f"message {number}") for number, message in enumerate(messages, start=1)]
    _link_results(result)
    return result


def thought(reasoning: Any) -> Message:
    """Under each name that templates have for it."""
    return dict.fromkeys(["reasoning_content", "reasoning", "thinking"], reasoning)


def _checked(given: Mapping[str, Any], what: str) -> Message:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} is of type {type(given).__name__}: write it like {_EXAMPLE}")
    message = {key: value for key, value in given.items() if value is not None}  # templates ask whether a key is there
    role, calls = message.get("role"), message.pop("tool_calls", [])
    if role not in _ROLES:  # many templates skip a message of another role without a word
        raise InputError(f"{what} has the role {role!r:.100}: use one of {', '.join(_ROLES)}")
    content = message.get("content", "" if role == "assistant" else None)
    if isinstance(content, list | tuple) and all(map(_is_text_part, content)):
        separator = "" if role == "assistant" else "\n"  # an answer's parts are cuts of one text
        content = separator.join(part["text"] for part in content if part["text"])
    if not isinstance(content, str):
        raise InputError(f"the content of {what} is not text: give a string, or a list of text parts")
    message |= {"role": _SAME_ROLE.get(role, role), "content": content}
    if calls:
        message["tool_calls"] = [_call(call, what) for call in (calls if isinstance(calls, list | tuple) else [None])]
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        message |= thought(reasoning)
    check_nesting(message, what)
    return message


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "text" and isinstance(part.get("text"), str)


def _call(call: Any, what: str) -> dict[str, Any]:
    function = call.get("function") if isinstance(call, Mapping) else None
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise InputError(f"the tool_calls of {what} are malformed: give a list such as [{_CALL_EXAMPLE}]")
    given = function.get("arguments") or {}
    arguments = parsed(given) if isinstance(given, str) else given
    if not isinstance(arguments, Mapping):  # the model may have written them, and then the chat must be able to go on
        arguments = {"unparsed": given}
    return {"id": call.get("id"), "type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _link_results(messages: list[Message]) -> None:
    """Numbers the calls, since Mistral's templates insist on ids of nine characters, and names each result's call."""
    count, unanswered = 0, dict[str, list[dict[str, Any]]]()  # by the caller's id
    for message in messages:
        if "tool_calls" in message:
            unanswered = {}
        for call in message.get("tool_calls", ()):
            unanswered.setdefault(str(call["id"]), []).append(call)
            call["id"], count = f"call{count:05}", count + 1
        if message["role"] == "tool" and unanswered:
            key = given if (given := str(message.get("tool_call_id"))) in unanswered else next(iter(unanswered))
            call = unanswered[key].pop(0)
            if not unanswered[key]:
                del unanswered[key]
            message |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
