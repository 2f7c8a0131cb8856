"""Small SentencePiece models."""

import io
from functools import cache

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

CORPUS = ["Hello world, the sky is blue", "the  hello   of the worlds is 123", "why is the blue sky so very blue?"]
SIZE = 300


@cache
def trained(kind="bpe", prefix=True):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 3),
        model_writer=model,
        model_type=kind,
        vocab_size=SIZE if kind == "bpe" else SIZE - 15,
        byte_fallback=True,
        add_dummy_prefix=prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        user_defined_symbols=["<turn>"],
        num_threads=1,
        minloglevel=2,
    )
    return SentencePieceProcessor(model_proto=model.getvalue())
