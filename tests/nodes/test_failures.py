"""Each failure is one line, which `refusal` checks."""

import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

from checkpoints.mock_hub import MockHub
from nodes.programs import refusal
from support.tiny import write_llama
from swarm.wire.key import load_key
from swarm.wire.tls import Tls


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Hi", "--colour"], "--colour"),
        (["Hi", "--quant", "q3"], "--quant"),
        ([], "there is no prompt"),
        (["Hi", "--raw", "--system", "Be brief."], "need the chat template"),
        (["Hi", "--top-p", "2"], "top_p cannot be 2"),
        (["Hi", "--memory", "lots"], "'lots' is not a size"),
        (["Hi", "--memory", "8"], "'8' has no unit"),
    ],
)
def test_a_bad_option(model, arguments, cause):
    assert cause in refusal("run", model, *arguments)


def test_undecodable_input(model):
    assert "not UTF-8" in refusal("run", model, input=b"caf\xe9")


@pytest.mark.parametrize(("name", "cause"), [("owner/typo", "nor a model on the hub"), ("owner/gated", "is gated")])
def test_a_model_that_the_hub_withholds(tmp_path, model, workers, name, cause):
    with MockHub() as hub, ThreadPoolExecutor() as threads:
        hub.repositories["owner/gated"], hub.refusal = model, (401, {"X-Error-Code": "GatedRepo"})
        threads.submit(hub.serve_forever, 0.01)
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        try:
            assert cause in refusal("run", name, "Hi", "--workers", workers, env=env)
        finally:
            hub.shutdown()


def test_a_truncated_model(tmp_path):
    os.truncate(write_llama(tmp_path) / "model.safetensors", 100_000)
    assert "model.safetensors" in refusal("run", tmp_path, "Hi")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"architectures": ["MambaForCausalLM"], "model_type": "mamba"}, "MambaForCausalLM"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
    ],
)
def test_maths_that_is_not_implemented(tmp_path, workers, config, cause):
    assert cause in refusal("run", write_llama(tmp_path, **config), "Hi", "--workers", workers)


def test_a_prompt_past_the_context(model, workers):
    line = refusal("run", model, "x" * 100, "--raw", "--context", 64, "--workers", workers)
    assert "100 tokens" in line and "context of 64" in line


def test_an_unreachable_worker(model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a worker at {address}" in refusal("run", model, "Hi", "--workers", address)


def test_a_wrong_key(model, workers):
    assert "another swarm key" in refusal("run", model, "Hi", "--workers", workers, env={"SWARM_KEY": "ab" * 32})


def test_another_protocol_version(model):
    def welcome_from_the_future():
        with Tls(load_key()).server.wrap_socket(listener.accept()[0], server_side=True) as link:
            link.recv()
            body = msgpack.packb([999, "Welcome", []])
            link.sendall(struct.pack(">I", len(body)) + body)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(60)
        threads.submit(welcome_from_the_future)
        assert "speaks protocol 999" in refusal("run", model, "Hi", f"--workers=127.0.0.1:{listener.getsockname()[1]}")


def test_a_home_that_cannot_be_written(model):
    assert "SWARM_HOME" in refusal("run", model, "Hi", env={"SWARM_HOME": str(model / "config.json" / "home")})


def test_a_closed_output_pipe(model, workers):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert "standard output" in refusal("run", model, "Hi", "--workers", workers, stdout=pipe)
