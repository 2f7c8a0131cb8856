"""How well a model predicts a text, alone and beside another model, at the positions that llama-perplexity scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarm import InputError, ModelError, Swarm
from swarm.generation.likelihood import log_probabilities
from swarm.text.text import Text

CHUNK_TOKENS = 512
_FIRST_SCORED = CHUNK_TOKENS // 2  # so that every prediction has some context

Tokens = NDArray[np.int64]


@dataclass(frozen=True)
class Quality:
    perplexity: float
    kl_divergence: float | None  # from the baseline, in nats per token
    same_top_token: float | None  # the share of positions where both models like the same token best
    scored_tokens: int


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): give the path of a text file") from None


def cut_chunks(vocabulary: Text, text: str) -> Tokens:
    """(chunks, CHUNK_TOKENS). If the model wants BOS, it takes the place of each chunk's first token."""
    tokens = vocabulary.encode(vocabulary.specials.escaped(text))  # WikiText's <unk> is ordinary text
    if len(tokens) < CHUNK_TOKENS:
        raise InputError(f"the text has {len(tokens)} tokens and a chunk needs {CHUNK_TOKENS}: give a longer one")
    chunks = np.array(tokens[: len(tokens) - len(tokens) % CHUNK_TOKENS], np.int64).reshape(-1, CHUNK_TOKENS)
    if frame := vocabulary.encode(""):
        chunks[:, 0] = frame[0]
    return chunks


def check_same_vocabulary(llm: Swarm, baseline: Swarm, chunks: Tokens) -> None:
    fix = "compare two forms of one model"
    if (size := llm.model.vocabulary) != baseline.model.vocabulary:
        raise InputError(f"the vocabularies differ, with {size} and {baseline.model.vocabulary} tokens: {fix}")
    for token in np.unique(chunks).tolist():
        if llm.text.tokenizer.token_bytes(token) != baseline.text.tokenizer.token_bytes(token):
            raise InputError(f"the vocabularies differ at token {token}: {fix}")


def evaluate(llm: Swarm, chunks: Iterable[Tokens], baseline: Swarm | None = None) -> Quality:
    """Holds the logits of one chunk at a time."""
    totals, count = np.zeros(3), 0
    for chunk in chunks:
        totals += _score(llm, chunk, baseline)
        count += len(chunk) - 1 - _FIRST_SCORED
    if not np.isfinite(totals).all():
        raise ModelError("some logits are not finite, so the weights are probably damaged: download the model again")
    surprise, divergence, agreement = (totals / count).tolist()
    perplexity = float(np.exp(surprise))
    return Quality(perplexity, divergence, agreement, count) if baseline else Quality(perplexity, None, None, count)


def _score(llm: Swarm, chunk: Tokens, baseline: Swarm | None) -> tuple[float, float, int]:
    """Sums over the scored positions: of the next token's surprise, of the KL divergence, and of same top tokens."""
    inputs, targets = chunk[:-1].tolist(), chunk[_FIRST_SCORED + 1 :]
    logits = llm.logits(inputs, start=_FIRST_SCORED)
    expected = baseline.logits(inputs, start=_FIRST_SCORED) if baseline else None
    surprise, divergence, agreements = 0.0, 0.0, 0
    for row, target in enumerate(targets):
        ours = log_probabilities(logits[row])
        surprise -= ours[target]
        if expected is not None:
            theirs = log_probabilities(expected[row])
            divergence += np.sum(np.exp(theirs) * (theirs - ours))
            agreements += int(ours.argmax() == theirs.argmax())
    return surprise, divergence, agreements
