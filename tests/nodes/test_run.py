import json
import os
import re
from contextlib import suppress

import pytest

import reference
from nodes.programs import root, root_json, started
from swarm import Swarm

SAMPLING = {
    "temperature": 1.5,
    "top_k": 100,
    "top_p": 0.9,
    "min_p": 0.01,
    "repetition_penalty": 1.3,
    "presence_penalty": 0.2,
    "frequency_penalty": 0.1,
    "seed": 7,
    "max_tokens": 60,
}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SAMPLING.items()] + ["--split=tensor"]


@pytest.fixture(scope="module")
def expected(model, workers):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sum up:\n\nné\nici"}]
    with Swarm(model, workers=workers, split="tensor") as llm:
        return {"chat": llm.chat(messages, **SAMPLING), "raw": llm.generate("Once", **SAMPLING)}


def test_json_holds_the_librarys_answer_to_a_prompt_with_piped_input(model, workers, expected):
    piped = "\ufeffné\r\nici\r\n".encode()
    result = root_json("run", model, "Sum up:", "--system", "Be brief.", "--workers", workers, *FLAGS, input=piped)
    for key in "text", "tokens", "finish_reason", "prompt_tokens":
        assert result[key] == getattr(expected["chat"], key)
    assert result["bytes_pushed"] == 0
    assert min(result["load_seconds"], result["prefill_tokens_per_second"], result["decode_tokens_per_second"]) > 0
    assert [device["address"] for device in result["devices"]] == workers.split(",")
    assert all(device["memory_bytes"] > device["weight_bytes"] > 0 for device in result["devices"])


def test_only_the_answer_goes_to_standard_output(model, workers, expected):
    result = root("run", model, "--raw", "--workers", workers, "--profile", *FLAGS, input=b"Once\n")
    assert result.stdout == expected["raw"].text + "\n"
    for news in "context of 1024 tokens", "Loaded in", "Prompt: 4 tokens at", "peak memory", "decoding, ms/token":
        assert news in result.stderr
    assert r"[/b]\x1b[2J" in result.stderr and "\x1b" not in result.stderr


def test_a_stop_string_ends_the_answer(model, workers, expected):
    stop = re.findall("[a-z]", expected["raw"].text)[-1]
    result = root_json("run", model, "Once", "--raw", "--workers", workers, *FLAGS, "--stop", "never", "--stop", stop)
    assert (result["text"], result["finish_reason"]) == (expected["raw"].text.partition(stop)[0], "stop")


def test_think_reaches_the_template(tmp_path, model, workers):
    for file in model.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "chat_template.jinja").write_text("{{ 'abc' if enable_thinking is false else 'a' }}")
    result = root_json("run", tmp_path, "Hi", "--think", "off", "--max-tokens", 1, "--workers", workers)
    assert result["prompt_tokens"] == 3


def test_thinking_goes_to_standard_error_and_the_answer_fits_the_schema(tmp_path, model, workers):
    for file in model.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}<think>")
    (tmp_path / "schema.json").write_text(json.dumps({"enum": [[1], [2]]}))
    arguments = "run", tmp_path, "Hi", "--schema", tmp_path / "schema.json", "--workers", workers
    assert json.loads(root(*arguments, "--raw").stdout) in ([1], [2])
    result = root(*arguments, "--max-tokens", 30, "--seed", 1)
    assert result.stdout == "\n" and "Thinking: " in result.stderr


def test_a_terminal_is_not_read_and_gets_no_control_characters(model, workers, expected):
    controls = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
    assert re.search(controls, expected["raw"].text)
    screen, terminal = pytest.importorskip("pty").openpty()
    arguments = "run", model, "Once", "--raw", "--workers", workers, *FLAGS
    with started("swarm-root", *arguments, stdin=terminal, stdout=terminal) as process:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):  # how Linux ends a terminal
            while more := file.read(4096):
                shown += more
        assert process.wait() == 0
    assert rb"\x" in shown and not re.search(controls, shown.decode())


def test_a_real_model_answers_as_transformers_does():
    recorded = reference.load("smollm2-short")
    options = "--quant", "none", "--local", 2, "--temperature", 0, "--max-tokens", len(recorded.greedy)
    result = root_json("run", reference.SMOLLM2, recorded.message, *options)
    assert (result["prompt_tokens"], result["tokens"]) == (len(recorded.tokens), recorded.greedy)


def test_help_does_not_import_the_library():
    imports = root("run", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "swarm_nodes.commands.run" in imports
    assert not re.search(r"\b(numpy|numba|rich|swarm\.api)\b", imports)


def test_version():
    assert re.fullmatch(r"swarm \d\S+\n", root("--version").stdout)
