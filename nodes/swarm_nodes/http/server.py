"""Runs an application on uvicorn."""

import asyncio
import os
import socket
from collections.abc import Awaitable
from types import FrameType
from typing import TypeVar

import uvicorn
from starlette.types import ASGIApp

Result = TypeVar("Result")
_KEEP_ALIVE_SECONDS = 120  # longer than clients keep an idle connection, so none is closed as they reuse it


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        os._exit(0)  # an ordinary exit would wait for answers and loads; the workers see their root go


async def serve_during(work: Awaitable[Result], app: ASGIApp, listener: socket.socket) -> Result:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on listeners that it made
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_keep_alive=_KEEP_ALIVE_SECONDS
    )
    serving = asyncio.create_task(_Server(config).serve([listener]))
    try:
        return await work
    finally:
        serving.cancel()
