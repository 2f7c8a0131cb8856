import json
from dataclasses import replace

import pytest

from nodes.programs import refusal, root, root_json
from support.tiny import write_llama
from swarm import Swarm
from swarm_nodes import loading
from swarm_nodes.commands.evaluate import evaluate
from swarm_nodes.options import ModelOptions
from swarm_tools import evaluation

TEXT = "".join(f"Line {number} of a café's menu.\n" for number in range(70))


@pytest.fixture
def text_file(tmp_path):
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    return tmp_path / "text"


def test_a_file_saved_on_windows_scores_as_its_text_does(model, workers, text_file):
    with Swarm(model, workers=workers, quant="q4") as llm, Swarm(model, quant="none") as baseline:
        expected = evaluation.evaluate(llm, evaluation.cut_chunks(llm.text, TEXT)[:2], baseline)
        weight_bytes = sum(device.weight_bytes for device in llm.usage())
    options = "--workers", workers, "--quant", "q4", "--chunks", 2
    result = root_json("eval", model, text_file, "--against", model, *options)
    assert result.items() >= (vars(expected) | {"weight_bytes": weight_bytes}).items()
    assert result["kl_divergence"] > 0
    assert root("eval", model, text_file, *options).stdout == f"perplexity: {expected.perplexity:.4f} over 510 tokens\n"


@pytest.mark.parametrize("options", [ModelOptions(), ModelOptions(ray="auto", ray_workers=2)])
def test_the_other_model_takes_no_paired_device_and_no_cluster(model, workers, text_file, monkeypatch, options):
    asked = []
    with Swarm(model, workers=workers) as llm:
        monkeypatch.setattr(loading, "load", lambda _, options: asked.append(options) or llm)
        evaluate(model, text_file, against=model, chunks=1, options=options)
    assert asked == [replace(options, context=512), ModelOptions(workers="local", quant="none", context=512)]


def test_a_short_text(model, workers, text_file):
    text_file.write_text("Too short")
    assert "has 9 tokens and a chunk needs 512" in refusal("eval", model, text_file, "--workers", workers)


def test_a_file_that_is_missing_or_not_text(model, text_file):
    assert "cannot read" in refusal("eval", model, text_file.with_name("missing"))
    text_file.write_bytes(TEXT.encode("utf-16"))
    assert "is not UTF-8" in refusal("eval", model, text_file)


def test_another_vocabulary_of_the_same_size(tmp_path, model, workers, text_file):
    file = write_llama(tmp_path / "other") / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    tokenizer["model"]["vocab"] |= {"a": ord("b"), "b": ord("a")}
    file.write_text(json.dumps(tokenizer))
    assert "differ at token 97" in refusal("eval", model, text_file, "--against", file.parent, "--workers", workers)
