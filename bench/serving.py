"""What HTTP costs: speed beside the Python API, and memory under a crowd. The first needs curl."""

import asyncio
import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Barrier
from time import perf_counter

import psutil

from bench.lab import SWARM_ROOT, Lab, Row, run
from bench.speed import take_turns
from swarm.calls import Messages
from swarm_nodes.http.app import make_app
from swarm_nodes.http.models import Models
from swarm_nodes.http.server import serve_during
from swarm_nodes.listener import listen

_MESSAGES = [{"role": "user", "content": "Tell me a long story."}]
_CLIENTS, _WAVES, _CROWD_TOKENS = 200, 5, 8


def _request(tokens: int, messages: Messages = _MESSAGES) -> str:
    greedy = {"messages": messages, "temperature": 0, "ignore_eos": True}
    return json.dumps(greedy | {"max_tokens": tokens, "stream": True})


@contextmanager
def server(lab: Lab, size: str) -> Iterator[tuple[str, psutil.Process]]:
    options = "--port", 0, "--local", 1, "--threads", len(lab.cores), "--speculate", "off"
    command = list(map(str, [SWARM_ROOT, "serve", lab.gguf(size), *options]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            (address,) = re.findall(r"http://(\S+)", process.stdout.readline())
            list(stream(address, 1))  # waits for the load
            yield address, psutil.Process(process.pid)
        finally:
            process.kill()


def stream(address: str, tokens: int, messages: Messages = _MESSAGES) -> Iterator[dict]:
    """The events of an answer, or the body of a refusal."""
    with closing(HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/chat/completions", _request(tokens, messages))
        yield from (json.loads(line.removeprefix(b"data: ")) for line in connection.getresponse() if b"{" in line)


async def _beside_python(lab: Lab, size: str, tokens: int) -> Row:
    """Both ways use one worker, since two workers with the same model differ by more than HTTP costs."""

    def over_http() -> float:
        url = "http://{}:{}/v1/chat/completions".format(*listener.getsockname())
        *_, done, _, seconds = run("curl", "-sN", "-w", "%{time_total}", "-d", _request(tokens), url).stdout.split("\n")
        assert done == "data: [DONE]"
        return tokens / float(seconds)

    def in_python() -> float:
        started = perf_counter()
        list(llm.swarm.chat(_MESSAGES, temperature=0, max_tokens=tokens, ignore_end=True, stream=True))
        return tokens / (perf_counter() - started)

    models = Models([str(lab.gguf(size))], {"local": 1, "threads": len(lab.cores), "speculate": "off"})
    with listen("127.0.0.1", 0) as listener:
        async with models.using(*models) as llm, llm:
            in_python()
            timing = asyncio.to_thread(take_turns, lab.repeats, over_http, in_python)
            rates = await serve_during(timing, make_app(models, None, 1), listener)
    return Row(f"{size}, an answer streamed over HTTP", "tokens/s", *rates, "beside the Python API")


def http(lab: Lab) -> Iterator[Row]:
    yield asyncio.run(_beside_python(lab, "1.7B", 32))
    yield asyncio.run(_beside_python(lab, "135M", 128))


def crowd(lab: Lab) -> Iterator[Row]:
    def client(_: int) -> str:
        together.wait()
        *_, last = stream(address, _CROWD_TOKENS)
        if "error" in last:
            assert last["error"]["type"] == "rate_limit_error", last
            return "told 429"
        assert last["timings"]["predicted_n"] == _CROWD_TOKENS, last
        return "answered"

    together = Barrier(_CLIENTS)
    with server(lab, "135M") as (address, root), ThreadPoolExecutor(_CLIENTS) as clients:
        for wave in range(1, _WAVES + 1):
            outcomes = Counter(clients.map(client, range(_CLIENTS)))
            note = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
            worker = sum(child.memory_info().rss for child in root.children()) / 1e6
            title = f"135M, the server's memory after wave {wave} of {_CLIENTS} clients"
            yield Row(title, "MB", root.memory_info().rss / 1e6, note=f"{note}; its worker holds {worker:.0f} MB")
