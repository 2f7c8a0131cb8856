"""Failures, in the shape that the route's own API gives them."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from swarm import BusyError, InputError, SwarmError, WorkerError

_STATUSES = {InputError: 400, BusyError: 429, WorkerError: 503}
_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}


def describe(error: Exception, anthropic: bool) -> tuple[int, dict[str, Any]]:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    else:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        message = str(error) if isinstance(error, SwarmError) else "the server failed: its log says why"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    if anthropic:
        return status, {"type": "error", "error": {"type": kind, "message": message}}
    return status, {"error": {"message": message, "type": kind, "param": None, "code": None}}


async def refuse(request: Request, error: Exception) -> JSONResponse:
    anthropic = request.scope["path"].startswith("/v1/messages") or "anthropic-version" in request.headers
    status, body = describe(error, anthropic)
    return JSONResponse(body, status, getattr(error, "headers", None))
