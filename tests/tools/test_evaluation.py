import json

import numpy as np
import pytest

from support.tiny import write_llama
from swarm import InputError, Swarm
from swarm.checkpoints.open import open_checkpoint
from swarm.text.load import load_text
from swarm_tools.evaluation import check_same_vocabulary, cut_chunks, evaluate

TEXT = "".join(f"{number} squared is {number**2}. " for number in range(70))  # two chunks and a part


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    with Swarm(write_llama(tmp_path_factory.mktemp("model")), quant="q4", threads=1) as llm:
        yield llm


def probabilities(llm, windows):
    """Of the tokens at positions 257 to 511 of each window."""
    weights = np.exp(np.concatenate([llm.logits(window)[256:511] for window in windows]), dtype=np.float64)
    return weights / weights.sum(axis=1, keepdims=True)


def test_the_figures_follow_their_definitions(tmp_path, llm):
    windows = [list(TEXT.encode()[start : start + 512]) for start in (0, 512)]
    with Swarm(write_llama(tmp_path), quant="none", threads=1) as baseline:
        quality = evaluate(llm, cut_chunks(llm.text, TEXT), baseline)
        q, p = probabilities(llm, windows), probabilities(baseline, windows)
    likelihoods = q[np.arange(510), windows[0][257:] + windows[1][257:]]
    assert quality.scored_tokens == 510
    assert quality.perplexity == pytest.approx(2 ** -np.log2(likelihoods).mean())
    assert quality.kl_divergence == pytest.approx((p * np.log(p / q)).sum() / 510)
    assert quality.same_top_token == pytest.approx(np.mean(p.argmax(1) == q.argmax(1)))
    assert 0 < quality.same_top_token < 1


def test_bos_replaces_the_first_token_of_every_chunk(tmp_path):
    file = write_llama(tmp_path) / "tokenizer.json"
    bos, sequence = {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}
    framing = {
        "type": "TemplateProcessing",
        "single": [bos, sequence],
        "pair": [bos, sequence, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {"<|endoftext|>": {"id": "<|endoftext|>", "ids": [256], "tokens": ["<|endoftext|>"]}},
    }
    file.write_text(json.dumps(json.loads(file.read_text()) | {"post_processor": framing}))
    chunks = cut_chunks(load_text(open_checkpoint(tmp_path).text_source), TEXT)
    assert chunks.tolist() == [[256, *TEXT.encode()[:511]], [256, *TEXT.encode()[512:1023]]]


def test_a_special_tokens_spelling_is_ordinary_text(llm):
    assert bytes(cut_chunks(llm.text, "<|im_end|>" + TEXT)[0, :10].tolist()) == b"<|im_end|>"


def test_vocabularies_of_two_sizes_are_refused(tmp_path, llm):
    folder = write_llama(tmp_path, vocab_size=320)
    with Swarm(folder, quant="q4", threads=1) as other, pytest.raises(InputError, match="272 and 320 tokens"):
        check_same_vocabulary(llm, other, cut_chunks(llm.text, TEXT))
