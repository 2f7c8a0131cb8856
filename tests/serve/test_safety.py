"""Who is let in, and what a request may cost."""

import asyncio
import http.client
import json
import os
import re
import socket
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import anthropic
import openai
import pytest

from nodes.programs import refusal, root
from serve.serving import HI, server
from support.daemons import wait_until
from support.network import network
from swarm_nodes.http.app import make_app
from swarm_nodes.http.models import Models
from swarm_nodes.http.server import serve_during

CHAT, ONE = "/v1/chat/completions", {"messages": HI, "max_tokens": 1}
ENDLESS = {"messages": HI, "ignore_eos": True, "temperature": 0}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "host.docker.internal:8080"}, 200),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_key_no_web_page_can_drive_it(served, headers, status):
    for reply in served.http.post(CHAT, json=ONE, headers=headers), served.http.get("/v1/models", headers=headers):
        assert reply.status_code == status and "access-control-allow-origin" not in reply.headers


def test_a_key_closes_every_route_that_shows_or_does_anything(tiny):
    with server(tiny, "--local", 1, "--threads", 1, key="secret") as served:
        posts = "chat/completions", "completions", "responses", "messages", "messages/count_tokens"
        gets = "/v1/models", "/v1/models/tiny", "/metrics", "/live", "/page/%2e%2e/metrics", "/openapi.json"
        for headers in {}, {"Authorization": "Bearer wrong"}, {"x-api-key": "é".encode()}, {"Authorization": "secret"}:
            assert {served.http.post(f"/v1/{path}", json=ONE, headers=headers).status_code for path in posts} == {401}
            assert {served.http.get(path, headers=headers).status_code for path in gets} <= {401, 404}
            assert served.http.get("/v1/models", headers=headers).json()["error"]["type"] == "authentication_error"
        proxied = {"Host": "llm.example", "Origin": "https://app.example"}
        assert served.openai.chat.completions.create(model="gpt-5", **ONE, extra_headers=proxied).model == "tiny"
        assert served.anthropic.messages.create(model="/etc/passwd", **ONE).model == "tiny"
        assert "secret" not in served.log


@pytest.mark.root
def test_off_loopback_a_key_is_made_stored_and_printed(tiny, tmp_path):
    def key():
        with server(tiny, "--host", "0.0.0.0", "--local", 1, on=host, ready=False) as served:
            made = served.process.stdout.readline().decode().removeprefix("API key: ").strip()
            ask = "curl", "-s", "--noproxy", "*", served.url.replace("0.0.0.0", host.address) + "/v1/models"
            assert "authentication_error" in guest.run(*ask)
            assert json.loads(guest.run(*ask, "-H", f"x-api-key: {made}"))["data"][0]["id"] == "tiny"
            return made

    with network(tmp_path) as lan:
        host, guest = lan.host(), lan.host()
        assert key() == key() == (host.home / "api-key").read_text().strip()
        assert (host.home / "api-key").stat().st_mode & 0o077 == 0


def test_a_request_can_name_only_the_models_given_at_the_start(served, tiny):
    for name in str(tiny.parent), "HuggingFaceTB/SmolLM2-135M-Instruct", "../tiny":
        with pytest.raises(openai.NotFoundError, match="choose from tiny, reciter"):
            served.openai.chat.completions.create(model=name, **ONE)
    with pytest.raises(anthropic.NotFoundError) as refused:
        served.anthropic.messages.create(model="other", **ONE)
    assert refused.value.body["type"] == "error" and refused.value.body["error"]["type"] == "not_found_error"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{broken", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        (b"[]", 400, "not a JSON object"),
        (b'{"temperature": NaN}', 400, "NaN"),
        pytest.param(b"[" * 100_000, 400, "not JSON", id="endless"),
        ({"metadata": json.loads("[" * 64 + "]" * 64)}, 400, "nested more than 64"),
        pytest.param(b" " * (9 << 20), 413, "8 MiB", id="large"),
        pytest.param([b" " * (1 << 20)] * 9, 413, "8 MiB", id="large, in chunks"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, 400, "surrogate"),
        ({"temperature": "hot"}, 400, "temperature cannot be"),
        ({"n": 10**9}, 400, "1 to 128"),
        ({"json_schema": {"enum": list(range(300_000))}}, 400, "schema"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(served, body, status, cause):
    reply = served.http.post(CHAT, content=json.dumps(ONE | body) if isinstance(body, dict) else body)
    assert reply.status_code == status and cause in reply.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_is_a_429_and_a_dropped_connection_frees_its_place(served, stream):
    def active():
        return re.findall(r'requests_active\{model="tiny"\} (\d+)', served.http.get("/metrics").text)

    with ExitStack() as connections:
        for _ in range(8):
            connection = connections.enter_context(closing(http.client.HTTPConnection(urlsplit(served.url).netloc)))
            connection.request("POST", CHAT, json.dumps(ENDLESS | {"stream": stream}))
        wait_until(lambda: active() == ["8"])
        with pytest.raises(openai.RateLimitError) as refused:
            served.openai.chat.completions.create(model="tiny", **ONE)
        assert refused.value.response.headers["retry-after"] == "1"
    wait_until(lambda: active() == ["0"])
    assert served.http.post(CHAT, json=ONE).is_success


def test_a_client_that_stops_reading_loses_its_place(tiny, monkeypatch):
    def stall():
        with (
            closing(http.client.HTTPConnection(*address)) as stalled,
            closing(http.client.HTTPConnection(*address)) as other,
        ):
            stalled.sock = socket.socket()
            stalled.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.sock.connect(address)
            stalled.request("POST", CHAT, json.dumps(ENDLESS | {"stream": True, "logprobs": True, "top_logprobs": 20}))
            wait_until(lambda: served.tally.requests == {"dropped": 1})
            other.request("POST", CHAT, json.dumps(ONE))
            return other.getresponse().status

    async def main():
        async with models.using(served) as llm, llm:
            return await serve_during(asyncio.to_thread(stall), make_app(models, None, places=1), listener)

    monkeypatch.setattr("swarm_nodes.http.intake._READER_SECONDS", 0.2)
    (served,) = models = Models([str(tiny)], {"local": 1, "threads": 1})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        address = listener.getsockname()
        assert asyncio.run(main()) == 200


def test_a_slip_in_any_model_or_option_stops_the_start(tiny):
    assert "two models would be called tiny" in refusal("serve", tiny, tiny, "--port", 0)
    assert "empty" in refusal("serve", tiny, "--port", 0, "--api-key", "")
    assert "There is no file or folder" in refusal("serve", tiny, tiny.with_name("missing"), "--port", 0)
    with server(tiny, "--local", 1, "--memory", "1MB", ready=False) as served:
        assert served.process.wait() == 1 and "Error: cannot load tiny" in served.log


@pytest.mark.skipif(os.name == "nt", reason="a task's arguments are encoded")
def test_a_service_runs_serve_with_its_options_and_holds_no_key(tiny, swarm_home):
    options = "--host", "0.0.0.0", "--api-key", "secret", "--idle-unload", 60, "--quant", "q4", "--profile"
    text = root("service", "install", tiny, *options, "--print").stdout
    for word in "serve", "--host=0.0.0.0", f"--api-key-file={swarm_home}", "--quant=q4", "--profile", str(tiny):
        assert word in text
    assert "secret" not in text and not (swarm_home / "api-key").exists()
