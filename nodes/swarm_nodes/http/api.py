"""The routes of OpenAI's and Anthropic's APIs."""

import asyncio
import time
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from swarm.calls import count_tokens
from swarm_nodes.http.answering import Answering
from swarm_nodes.http.errors import json_response
from swarm_nodes.http.intake import Intake
from swarm_nodes.http.models import Models
from swarm_nodes.http.served import Served
from swarm_tools.dialects.chat import Chat
from swarm_tools.dialects.completions import Completions
from swarm_tools.dialects.exchange import Json
from swarm_tools.dialects.messages import Messages
from swarm_tools.dialects.responses import Responses

_DIALECTS = {"chat/completions": Chat, "completions": Completions, "responses": Responses, "messages": Messages}


def router(models: Models, places: int) -> APIRouter:
    routes, intake, started = APIRouter(), Intake(models, places), int(time.time())
    for path, dialect in _DIALECTS.items():
        routes.add_route(f"/v1/{path}", Answering(dialect, models, intake), ["POST"])  # type: ignore[arg-type]

    @routes.post("/v1/messages/count_tokens")
    async def count(request: Request) -> Response:
        async with intake.admit(request, Messages) as exchange:
            text = await models.text(models.find(exchange.model))
            tokens = await asyncio.to_thread(count_tokens, text, exchange.prompts[0], exchange.options)
            return json_response({"input_tokens": tokens})

    @routes.get("/v1/models")
    async def list_models() -> Response:
        cards = [_card(served, started) for served in models]
        ends = {"first_id": cards[0]["id"], "last_id": cards[-1]["id"], "has_more": False}
        return json_response({"object": "list", "data": cards, **ends})

    @routes.get("/v1/models/{name:path}")
    async def show_model(name: str) -> Response:
        return json_response(_card(models.find(name), started))

    @routes.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        return json_response({"status": "ok"}) if models.started else json_response({"status": "loading"}, 503)

    return routes


def _card(served: Served, created: int) -> Json:
    """One object for both APIs, with the context under each name that clients look for."""
    openai = {"object": "model", "created": created, "owned_by": "swarm"}
    date = datetime.fromtimestamp(created, UTC).isoformat()
    anthropic = {"type": "model", "display_name": served.name, "created_at": date, "lifecycle": "active"}
    contexts = dict.fromkeys(["context_length", "max_model_len", "max_input_tokens"], served.context)
    return {"id": served.name, **openai, **anthropic, **contexts, "status": served.state}
