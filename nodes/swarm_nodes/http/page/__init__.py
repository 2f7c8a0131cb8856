"""The web page. Its files are served as they are."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def router() -> APIRouter:
    routes = APIRouter()
    files = {path.name: path for path in Path(__file__).with_name("files").iterdir() if path.suffix in _TYPES}

    @routes.get("/page/{name}")
    async def file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404, "the page has no such file")
        return Response(files[name].read_bytes(), headers=_HEADERS, media_type=_TYPES[files[name].suffix])

    @routes.get("/")
    async def index() -> Response:
        return await file("index.html")

    return routes
