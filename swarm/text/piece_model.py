"""Writes SentencePiece's model format, a protocol buffer. A field is a key byte (number * 8 + type) and a value."""

import struct
from collections.abc import Sequence
from enum import IntEnum

_PIECE, _TRAINER, _NORMALIZER, _TEXT = 1, 2, 3, 1
_SCORE_AND_KIND = struct.Struct("<BfBB")
_BPE = b"\x18\x02"
_BYTE_FALLBACK = b"\x98\x02\x01"
_NO_SPACE_PREFIX = b"\x18\x00"
_KEEP_SPACES = b"\x20\x00"


class Kind(IntEnum):
    """The kinds of token, numbered alike in SentencePiece and in GGUF."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


def bpe_model(pieces: Sequence[str], scores: Sequence[float], kinds: Sequence[int]) -> bytes:
    """A model that merges the best-scored pair first, puts a space before the text, and otherwise leaves it as is."""
    entries = (
        _field(_PIECE, _field(_TEXT, piece.encode()) + _SCORE_AND_KIND.pack(0x15, score, 0x18, kind))
        for piece, score, kind in zip(pieces, scores, kinds, strict=True)
    )
    trainer = _BPE + (_BYTE_FALLBACK if Kind.BYTE in kinds else b"")
    return b"".join(entries) + _field(_TRAINER, trainer) + _field(_NORMALIZER, _KEEP_SPACES)


def without_space_prefix(model: bytes) -> bytes:
    """A message that appears twice is merged, so appending to a model changes just that setting."""
    return model + _field(_NORMALIZER, _NO_SPACE_PREFIX)


def _field(number: int, value: bytes) -> bytes:
    """A string or a message, after its length in groups of seven bits."""
    head, length = [number * 8 + 2], len(value)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + value
