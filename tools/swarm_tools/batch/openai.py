"""The requests and replies of OpenAI's Batch API."""

from dataclasses import replace
from typing import Any

from swarm import Answer, AsyncSwarm, InputError
from swarm_tools.batch.questions import PARAMETERS, UNSUPPORTED, Defaults, ask
from swarm_tools.batch.rows import Row

_CHAT, _COMPLETIONS = "/v1/chat/completions", "/v1/completions"
_INPUTS = {_CHAT: "messages", _COMPLETIONS: "prompt"}
# These label a request, and have no bearing on its answer.
_LABELS = "model", "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"


def is_request(row: Row) -> bool:
    return bool(row.fields.keys() & {"custom_id", "body"}) and not row.fields.keys() & _INPUTS.values()


async def ask_request(llm: AsyncSwarm, row: Row, defaults: Defaults) -> Answer:
    url, body = row.fields.get("url"), row.fields.get("body")
    if not isinstance(row.fields.get("custom_id"), str):
        raise InputError("custom_id is missing or is not a string: give each request one")
    if row.fields.get("method", "POST") != "POST" or url not in (_CHAT, _COMPLETIONS):
        raise InputError(f"this method or url is not supported: POST to {_CHAT} or {_COMPLETIONS}")
    if not (isinstance(body, dict) and _INPUTS[url] in body):
        raise InputError(f"the body has no {_INPUTS[url]}: {url} needs that field")
    if unknown := body.keys() - {_INPUTS[url], *PARAMETERS, *UNSUPPORTED, *_LABELS}:
        raise InputError(f"the parameter {min(unknown)!r} is not supported: leave it out")
    return await ask(llm, body, replace(defaults, raw=url == _COMPLETIONS))


def reply(row: Row, answer: Answer) -> dict[str, Any]:
    completion = _completion(answer, row.fields["url"] == _CHAT, row.line, str(row.fields["body"].get("model", "")))
    response = {"status_code": 200, "request_id": f"req_{row.line}", "body": completion}
    return _labels(row) | {"response": response, "error": None}


def refusal(row: Row, message: str) -> dict[str, Any]:
    return _labels(row) | {"response": None, "error": {"code": "invalid_request", "message": message, "line": row.line}}


def _labels(row: Row) -> dict[str, Any]:
    custom_id = row.fields.get("custom_id")
    return {"id": f"batch_req_{row.line}", "custom_id": custom_id if isinstance(custom_id, str) else None}


def _completion(answer: Answer, chat: bool, line: int, model: str) -> dict[str, Any]:
    said = {"message": {"role": "assistant", "content": answer.text}} if chat else {"text": answer.text}
    return {
        "id": f"chatcmpl-{line}" if chat else f"cmpl-{line}",
        "object": "chat.completion" if chat else "text_completion",
        "created": 0,  # a clock would make a resumed job's output differ from an uninterrupted one's
        "model": model,
        "choices": [{"index": 0, **said, "logprobs": None, "finish_reason": answer.finish_reason}],
        "usage": {
            "prompt_tokens": answer.prompt_tokens,
            "completion_tokens": len(answer.tokens),
            "total_tokens": answer.prompt_tokens + len(answer.tokens),
        },
    }
