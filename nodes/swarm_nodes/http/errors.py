"""Failures, in the shape that the route's own API gives them."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from swarm import BusyError, InputError, ModelError, SwarmError
from swarm.calls import TooLongError

_STATUSES = {InputError: 400, ModelError: 400, BusyError: 429, SwarmError: 503}  # the first that fits
_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, so that even half a surrogate pair from a client can be sent back."""
    return Response(json.dumps(body), status, headers, "application/json")


def describe(error: Exception, request: Request) -> tuple[int, dict[str, Any]]:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        message = str(error) if isinstance(error, SwarmError) else "the server failed: its log says why"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    if request.scope["path"].startswith("/v1/messages") or "anthropic-version" in request.headers:
        kind = "request_too_large" if status == 413 else kind
        if isinstance(error, TooLongError):  # agents know it by these words, and shorten their history
            message = f"prompt is too long: {error.tokens} tokens > {error.context} maximum ({message})"
        return status, {"type": "error", "error": {"type": kind, "message": message}}
    code = "context_length_exceeded" if isinstance(error, TooLongError) else None
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


async def refuse(request: Request, error: Exception) -> Response:
    status, body = describe(error, request)
    return json_response(body, status, {"Retry-After": "1"} if status == 429 else getattr(error, "headers", None))
