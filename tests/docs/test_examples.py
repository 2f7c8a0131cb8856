"""The manual's examples, as they are written. A path wins over a hub id, so a tiny model can stand in for each."""

import json
import os
import re
import shlex
import subprocess
from unittest.mock import patch

import pytest

from docs.pages import CHECKOUT, PAGES, call_in
from nodes.programs import SCRIPTS
from serve.serving import server
from support.adapters import write_adapter
from support.reciter import WIDTH, write_reciter
from support.tiny import CONFIG
from swarm import Swarm
from swarm.plan.devices_file import read_devices
from swarm.stored import load_stored

MODELS = [
    "MODEL",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "HuggingFaceTB/SmolLM3-3B",
    "meta-llama/Llama-3.1-8B-Instruct",
    "model-Q4_0.gguf",
    "models/coder.gguf",
    "owner/base-model",
    "owner/model",
]
ANSWERS = {  # by the last character of the question
    "?": ["<tool_call>", '{"name": "get_weather", "arguments": {"city": "Oslo"}}', "</tool_call>"],
    ".": ['{"name": "Oslo"}'],
    "C": ["It is", " cold."],
    "i": ["Hello", " there"],
}
# These reach a network or a service, or need a card or a cluster. The markers root, cuda and ray cover them.
ELSEWHERE = re.compile(r" (invite|join|leave|doctor|--workers|--host 192|--ray|--device cuda)|\bray[=.]")


def python_examples():
    examples = ((page, example) for page in PAGES.values() for example in page.examples("python"))
    unique = {example: page.name for page, example in examples if not ELSEWHERE.search(example)}
    return [pytest.param(example, id=name) for example, name in unique.items()]


def shell_lines(*, serving):
    lines = dict.fromkeys(line for page in PAGES.values() for line in page.shell_lines if not ELSEWHERE.search(line))
    lines = [line.rpartition("&& .venv/bin/")[2] for line in lines]  # tests/nodes/test_install.py installs
    return [line for line in lines if (call_in(line)[1] == "serve") == serving]


@pytest.fixture(scope="module", autouse=True)
def desk(tmp_path_factory):
    """The present folder and the home folder, with every file that an example names."""
    folder = tmp_path_factory.mktemp("desk")
    model = write_reciter(folder / "reciter", ANSWERS)
    for name in MODELS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(model)
    (folder / "docs").symlink_to(CHECKOUT / "docs")
    write_adapter(folder / "my-adapter", {"model.layers.0.mlp.up_proj": (CONFIG["intermediate_size"], 4, WIDTH)})
    (folder / "city.json").write_text('{"type": "object"}')
    (folder / "wiki.test.raw").write_text("Some text. " * 50)
    (folder / "prompts.jsonl").write_text(PAGES["batch.md"].examples()[1])
    with pytest.MonkeyPatch.context() as changes:
        changes.chdir(folder)
        changes.setenv("HOME", str(folder))
        changes.setenv("HF_HUB_OFFLINE", "1")
        changes.setenv("PATH", str(SCRIPTS), prepend=os.pathsep)
        yield folder


@pytest.fixture(scope="module")
def llm(desk):
    with Swarm("MODEL", local=1, threads=1) as loaded:
        yield loaded


@pytest.mark.parametrize("example", python_examples())
def test_python_examples_run(example, llm, capsys):
    """Those that are fragments get what their pages take for granted."""
    given = {
        "json": json,
        "llm": llm,
        "messages": [{"role": "user", "content": "Describe Oslo in JSON."}],
        "get_weather": lambda city: f"{city}: -3 C",
    }
    with patch("swarm.root.recruiting.search_here", return_value=None):  # leaves the developer's own worker alone
        exec(example, {} if "from swarm import" in example else given)
    printed = capsys.readouterr().out
    assert bool(printed) == ("print(" in example)
    assert ("It is cold." in printed) == ("get_weather" in example)


@pytest.mark.parametrize("line", shell_lines(serving=False))
def test_shell_examples_run(line, tmp_path, monkeypatch, swarm_home):
    program, command, *words = call_in(line)
    if program == "swarm-worker":
        monkeypatch.setenv("SWARM_HOME", str(tmp_path))  # it pauses and prunes
    if words == ["prune", "smollm2"]:  # which must find such a model
        (tmp_path / "cache").mkdir()
        (tmp_path / "cache/kernels").symlink_to(swarm_home / "cache/kernels")
        Swarm("HuggingFaceTB/SmolLM2-360M-Instruct", local=1, threads=1).close()
    if command == "service":
        line += " --print"
    elif program == "swarm-root" and "--devices" not in words:
        line += " --threads 1"
    result = subprocess.run(line, shell=True, input="Hi\n", capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("line", shell_lines(serving=True))
def test_servers_answer_the_example_of_a_request(line):
    (request,) = re.findall(r"^curl localhost:8080(.*)", PAGES["http.md"].examples()[0], re.MULTILINE)
    route, _, body = shlex.split(request)
    with server(*call_in(line)[2:], "--threads", 1) as running:
        reply = running.http.post(route, content=body, headers={"content-type": "application/x-www-form-urlencoded"})
    assert reply.json()["choices"][0]["message"]["content"] == "Hello there"


def test_the_examples_of_files_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path))
    (tmp_path / "settings.json").write_text(*PAGES["setup.md"].examples("json"))
    (tmp_path / "devices.toml").write_text(*PAGES["planner.md"].examples("toml"))
    assert load_stored().name == "attic"
    assert len(read_devices(tmp_path / "devices.toml").devices) == 5
