"""The envelopes of OpenAI's Batch API, around the requests and replies that the server also speaks."""

from collections.abc import Sequence
from typing import Any

from swarm import Answer, InputError
from swarm_tools.batch.rows import Row
from swarm_tools.dialects.chat import Chat
from swarm_tools.dialects.completions import Completions
from swarm_tools.dialects.exchange import Exchange

_CHAT, _COMPLETIONS = "/v1/chat/completions", "/v1/completions"


def is_request(row: Row) -> bool:
    return bool(row.fields.keys() & {"custom_id", "body"}) and not row.fields.keys() & {"messages", "prompt"}


def exchange(row: Row) -> Exchange:
    url = row.fields.get("url")
    if not isinstance(row.fields.get("custom_id"), str):
        raise InputError("custom_id is missing or is not a string: give each request one")
    if row.fields.get("method", "POST") != "POST" or url not in (_CHAT, _COMPLETIONS):
        raise InputError(f"this method or url is not supported: POST to {_CHAT} or {_COMPLETIONS}")
    return (Chat if url == _CHAT else Completions)(row.fields.get("body"))


def reply(row: Row, request: Exchange, answers: Sequence[Answer]) -> dict[str, Any]:
    """Without clocks and cached tokens, which would make a resumed job's output differ from an uninterrupted one's."""
    request.id, request.created = str(row.line), 0
    body = request.reply(answers)
    del body["timings"], body["usage"]["prompt_tokens_details"]
    response = {"status_code": 200, "request_id": f"req_{row.line}", "body": body}
    return _labels(row) | {"response": response, "error": None}


def refusal(row: Row, message: str) -> dict[str, Any]:
    return _labels(row) | {"response": None, "error": {"code": "invalid_request", "message": message, "line": row.line}}


def _labels(row: Row) -> dict[str, Any]:
    custom_id = row.fields.get("custom_id")
    return {"id": f"batch_req_{row.line}", "custom_id": custom_id if isinstance(custom_id, str) else None}
