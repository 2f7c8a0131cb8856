"""Puts the routes and their guards together."""

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from swarm import SwarmError
from swarm_nodes.http import api, live, metrics, page
from swarm_nodes.http.errors import refuse
from swarm_nodes.http.guard import Guard
from swarm_nodes.http.models import Models


def make_app(models: Models, key: str | None, places: int) -> FastAPI:
    failures = HTTPException, SwarmError, Exception
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys(failures, refuse))
    for router in api.router(models, places), live.router(models), metrics.router(models), page.router():
        app.include_router(router)
    app.add_middleware(Guard, key)
    if key:  # a page can send a key only if its user gave it one
        app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"])
    return app
