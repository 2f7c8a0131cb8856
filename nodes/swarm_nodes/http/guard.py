"""Who may use the server: whoever has the API key or, if there is none, this machine's programs but no web page."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from swarm_nodes.http.errors import refuse

_LOCAL_HOST = re.compile(r"(localhost|host\.docker\.internal|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_PUBLIC_PATH = re.compile(r"/|/health|/page/.*")  # these show nothing of the swarm


class Guard:
    """Stands before every route, so that a new one is closed by default."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http":
            try:
                if self._key is None:
                    _check_local(Headers(scope=scope))
                elif not _PUBLIC_PATH.fullmatch(scope["path"]):
                    _check_key(Headers(scope=scope), self._key)
            except HTTPException as error:
                answer = await refuse(Request(scope), error)
        await answer(scope, receive, send)


def _check_local(headers: Headers) -> None:
    """A browser names the page that sent it in Origin. A page whose own name leads here shows that name in Host."""
    if not _LOCAL_HOST.fullmatch(host := headers.get("host", "")):
        raise HTTPException(403, "this Host is not allowed: use localhost, or start the server with --api-key")
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "requests from other web pages are not allowed unless the server has an --api-key")


def _check_key(headers: Headers, key: str) -> None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
    if not any(secrets.compare_digest(each.encode(), key.encode()) for each in offered):
        message = "the API key is missing or wrong: send it as `Authorization: Bearer KEY` or `x-api-key: KEY`"
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
