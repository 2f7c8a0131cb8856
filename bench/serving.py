"""What HTTP costs: speed beside the Python API, and memory under a crowd."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from threading import Barrier
from time import perf_counter

import psutil

from bench.lab import SWARM_ROOT, Lab, Row
from bench.speed import take_turns
from swarm import Swarm

_MESSAGES = [{"role": "user", "content": "Tell me a long story."}]
_CLIENTS, _WAVES, _CROWD_TOKENS = 200, 5, 8


@contextmanager
def _server(lab: Lab, size: str) -> Iterator[tuple[str, psutil.Process]]:
    options = "--port", 0, "--local", 1, "--threads", len(lab.cores), "--speculate", "off"
    command = list(map(str, [SWARM_ROOT, "serve", lab.gguf(size), *options]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address = re.findall(r"http://(\S+)", process.stdout.readline())[0]
            list(_stream(address, 1))  # waits for the load
            yield address, psutil.Process(process.pid)
        finally:
            process.kill()


def _stream(address: str, tokens: int) -> Iterator[dict]:
    """The events of an answer, or the body of a refusal."""
    request = {"messages": _MESSAGES, "temperature": 0, "max_tokens": tokens, "ignore_eos": True, "stream": True}
    with closing(HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(request))
        yield from (json.loads(line.removeprefix(b"data: ")) for line in connection.getresponse() if b"{" in line)


def _rate(tokens: int, pieces: Iterable[object]) -> float:
    """By the client's clock, from sending the request to its end."""
    started = perf_counter()
    list(pieces)
    return tokens / (perf_counter() - started)


def _beside_python(lab: Lab, size: str, tokens: int) -> Row:
    python = Swarm(lab.gguf(size), local=1, threads=len(lab.cores), speculate="off")
    with python, _server(lab, size) as (address, _):
        chat = partial(python.chat, _MESSAGES, temperature=0, ignore_end=True, stream=True)
        list(chat(max_tokens=1))
        rates = take_turns(
            lab.repeats,
            lambda: _rate(tokens, _stream(address, tokens)),
            lambda: _rate(tokens, chat(max_tokens=tokens)),
        )
    return Row(f"{size}, an answer streamed over HTTP", "tokens/s", *rates, "beside the Python API")


def http(lab: Lab) -> Iterator[Row]:
    yield _beside_python(lab, "1.7B", 64)
    yield _beside_python(lab, "135M", 256)


def crowd(lab: Lab) -> Iterator[Row]:
    def client(_: int) -> str:
        together.wait()
        *_, last = _stream(address, _CROWD_TOKENS)
        if "error" in last:
            assert last["error"]["type"] == "rate_limit_error", last
            return "told 429"
        assert last["timings"]["predicted_n"] == _CROWD_TOKENS, last
        return "answered"

    together = Barrier(_CLIENTS)
    with _server(lab, "135M") as (address, root), ThreadPoolExecutor(_CLIENTS) as clients:
        for wave in range(1, _WAVES + 1):
            outcomes = Counter(clients.map(client, range(_CLIENTS)))
            note = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
            worker = sum(child.memory_info().rss for child in root.children()) / 1e6
            title = f"135M, the server's memory after wave {wave} of {_CLIENTS} clients"
            yield Row(title, "MB", root.memory_info().rss / 1e6, note=f"{note}; its workers hold {worker:.0f} MB")
