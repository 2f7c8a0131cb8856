"""A worker that can't serve gives one line that names it, and leaves the others ready for the next root."""

import socket
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.daemons import addresses, daemon
from support.tiny import write_llama
from swarm import InputError, Swarm, SwarmError, WorkerError
from swarm.generation.sampling import Sampler
from swarm.wire.messages import VERSION


@contextmanager
def fails(match, kind=WorkerError):
    with pytest.raises(kind, match=match) as caught:
        yield
    (line,) = str(caught.value).splitlines()
    assert ": " in line


def serves(model, workers):
    with Swarm(model, workers=workers) as llm:
        return len(llm.generate("Hello", max_tokens=2, ignore_end=True).tokens) == 2


def test_another_key(tiny, trio, monkeypatch):
    with monkeypatch.context() as patch, fails(f"{trio[0]} has another swarm key"):
        patch.setenv("SWARM_KEY", "ab" * 32)
        Swarm(tiny, workers=trio[:1])
    assert serves(tiny, trio)


def test_another_protocol_version(tiny, trio, monkeypatch):
    monkeypatch.setattr("swarm.wire.codec.VERSION", 999)
    with fails(f"{trio[0]} speaks protocol {VERSION} and this device 999"):
        Swarm(tiny, workers=trio[:1])


def test_an_unreachable_worker(tiny, trio):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with fails(f"cannot reach a worker at {address}"):
            Swarm(tiny, workers=[*trio, address])


@pytest.mark.parametrize("reply", [b"HTTP/1.1 400 Bad Request\r\n\r\n", b""], ids=["web server", "silent"])
def test_another_program_on_the_port(tiny, monkeypatch, reply):
    def answer():
        with server.accept()[0] as connection, suppress(ConnectionError):
            connection.sendall(reply)
            while connection.recv(4096):
                pass

    monkeypatch.setattr("swarm.root.members.HANDSHAKE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=answer)).start()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with fails(f"no worker's handshake from {address}"):
            Swarm(tiny, workers=[address])
        thread.join()


def test_a_busy_worker_refuses_a_second_root_and_keeps_serving_the_first(tiny, trio):
    with Swarm(tiny, workers=trio[1:2]) as first:
        with fails(f"worker bee .* is busy with {socket.gethostname()}"):
            Swarm(tiny, workers=trio, split="tensor")
        assert first.generate("Hello", max_tokens=1).tokens
    assert serves(tiny, trio)


def test_one_worker_under_two_names(tiny, daemons, trio):
    alias = f"localhost:{daemons[0].address.port}"
    with fails(f"{trio[0]} and {alias} are the same worker", InputError):
        Swarm(tiny, workers=[*trio, alias])


def test_a_worker_with_too_little_memory(tiny):
    with daemon("small", memory=1_000_000) as small, fails("small .* has 1.0 MB", InputError):
        Swarm(tiny, workers=addresses(small))


@pytest.mark.parametrize(("quant", "length"), [("none", 5), ("q8", 200), ("q4", 5)])
@pytest.mark.parametrize("call", [Swarm.generate, Swarm.logits])
@pytest.mark.parametrize(
    ("tensor", "finder"),
    [("lm_head", "cat"), ("model.layers.0.mlp.down_proj", "(ant|bee|cat)")],
    ids=["output", "layer"],
)
def test_a_weight_that_is_nan(tmp_path, trio, tensor, finder, call, quant, length):
    file = write_llama(tmp_path, tie_word_embeddings=False) / "model.safetensors"
    weights = load_file(file)
    weights[f"{tensor}.weight"][-1, -1] = np.nan
    save_file(weights, file)
    with (
        Swarm(tmp_path, workers=trio, split="tensor", quant=quant) as llm,
        fails(f"^worker {finder} .* nan.* weights are damaged"),
    ):
        call(llm, [7] * length)


def test_an_error_in_one_request_ends_no_other(tiny, trio, monkeypatch):
    draw, options = Sampler.draw, {"temperature": 0, "max_tokens": 200, "ignore_end": True}
    monkeypatch.setattr(Sampler, "draw", lambda sampler, parts: draw(sampler, parts if sampler.seed != 13 else []))
    with Swarm(tiny, workers=trio[:1]) as llm:
        first = next(stream := llm.generate("Hello", stream=True, **options))
        with fails("cannot go on with this request .*ValueError", SwarmError):
            llm.generate("Hello", seed=13)
        assert [piece.token for piece in (first, *stream)] == llm.generate("Hello", **options).tokens
