import json
import shutil

import pytest

from nodes.programs import refusal, root, started
from support.daemons import wait_until
from support.tiny import write_llama
from swarm import Swarm

HI = [{"role": "user", "content": "Hi"}]


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def request(url="/v1/chat/completions", **body):
    return {"custom_id": "mine", "method": "POST", "url": url, "body": {"model": "any", **body}}


def test_every_kind_of_row_gets_its_answer_or_its_error_in_order(model, workers, tmp_path):
    good = ["Hi", {"id": 7, "prompt": "Hi", "topic": "x"}, {"messages": HI}, {"prompt": "Hi", "max_tokens": 2.0}]
    requests = [request(messages=HI, n=1, max_completion_tokens=2), request("/v1/completions", prompt="Hi")]
    bad = {
        "either a prompt or messages": {"question": "Hi"},
        "not text": {"prompt": ["a", "b"]},
        "temperature cannot be": {"prompt": "Hi", "temperature": "hot"},
        "leaves no room": "x" * 2000,
        "does not support stream": request(messages=HI, stream=True),
        "web_search": {"prompt": "Hi", "tools": [{"type": "web_search"}]},
        "'temprature' is not supported": request(messages=HI, temprature=0),
        "url is not supported": request("/v1/embeddings", input="Hi"),
    }
    file, out = tmp_path / "in.jsonl", tmp_path / "out"
    file.write_text("{broken\n\n" + "\n".join(map(json.dumps, [*good, *requests, *bad.values()])))
    options = "--workers", workers, "--seed", 1, "--max-tokens", 6, "--system", "Be brief"
    assert "all 15 rows, 9 of them with an error" in root("batch", model, file, "-o", out, *options).stderr
    with Swarm(model, workers=workers) as llm:
        messages = [{"role": "system", "content": "Be brief"}, *HI]
        long, short = (llm.chat(messages, seed=1, max_tokens=count) for count in (6, 2))
        raw = llm.generate("Hi", seed=1, max_tokens=6)

    broken, *rest = records(out)
    assert [each["line"] for each in (broken, *rest)] == [1, *range(3, 17)]
    assert "not JSON" in broken["error"]["message"]
    assert [each["text"] for each in rest[:4]] == [long.text] * 3 + [short.text]
    assert (rest[1]["id"], rest[4]["custom_id"], rest[4]["error"]) == (7, "mine", None)
    chat, completion = (each["response"]["body"] for each in rest[4:6])
    assert (chat["choices"][0]["message"]["content"], completion["choices"][0]["text"]) == (short.text, raw.text)
    assert chat["usage"]["total_tokens"] == short.prompt_tokens + 2
    for cause, record in zip(bad, rest[6:], strict=True):
        assert cause in str(record["error"]) and "text" not in record


def test_rows_have_the_servers_parameters_and_a_misspelt_one_is_reported(model, workers, tmp_path):
    fixed = {"type": "json_schema", "json_schema": {"schema": {"const": "a"}}}
    rows = [
        {"prompt": "Hi", "n": 2, "logprobs": True, "max_tokens": 3, "logit_bias": {ord("x"): 100}},
        {"prompt": "Hi", "response_format": fixed, "temprature": 0, "topic": "mine"},
        request(messages=HI, n=2, response_format=fixed),
    ]
    file, out = tmp_path / "in.jsonl", tmp_path / "out"
    file.write_text("\n".join(map(json.dumps, rows)))
    errors = root("batch", model, file, "-o", out, "--workers", workers).stderr
    assert "'temprature' on line 2 is ignored" in errors and "topic" not in errors
    biased, shaped, asked = records(out)
    assert [each["text"] for each in (biased, *biased["choices"])] == ["xxx"] * 3
    assert [token["token"] for token in biased["logprobs"]["content"]] == ["x"] * 3
    choices = asked["response"]["body"]["choices"]
    assert [json.loads(text) for text in (shaped["text"], *(c["message"]["content"] for c in choices))] == ["a"] * 3


@pytest.fixture(scope="module")
def done(model, workers, tmp_path_factory):
    """The input, the output and the options of a finished job."""
    file, out = (tmp_path_factory.mktemp("batch") / name for name in ("in.txt", "out"))
    file.write_text("".join(f"{number}\n" for number in range(300)))
    options = "--workers", workers.split(",")[0], "--raw", "--seed", 1, "--max-tokens", 3
    root("batch", model, file, "-o", out, *options)
    return file, out, options


def test_a_killed_job_with_a_torn_line_resumes_to_the_same_bytes(model, done, tmp_path):
    (file, whole, options), out = done, tmp_path / "out"
    with started("swarm-root", "batch", model, file, "-o", out, *options):
        wait_until(lambda: out.exists() and out.read_bytes().count(b"\n") > 1)
    out.write_bytes(out.read_bytes()[:-20])
    root("batch", shutil.copytree(model, tmp_path / "moved"), file, "-o", out, *options)
    assert out.read_bytes() == whole.read_bytes()
    assert [each["line"] for each in records(out)] == list(range(1, 301))


def test_another_jobs_output_is_left_alone(model, done, tmp_path):
    file, out, options = done
    before = out.read_bytes()
    assert "another set of options" in refusal("batch", model, file, "-o", out, *options, "--top-k", 3)
    assert "another model" in refusal("batch", write_llama(tmp_path, seed=1), file, "-o", out, *options)
    assert out.read_bytes() == before
