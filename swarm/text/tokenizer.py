"""What every kind of tokenizer offers."""

import re
import secrets
from typing import Protocol

from tokenizers import AddedToken

# Put inside a special token's spelling, this keeps it ordinary text, and tokenizers then drop it. It is random so
# that no text holds it, and digits so that it passes unchanged through a chat template's filters.
ESCAPE = str(10**38 + secrets.randbelow(10**38))

_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")


class Tokenizer(Protocol):
    added: dict[int, AddedToken]  # matched whole, before the text is split; the special ones are among them
    prefixes_space: bool  # encoding puts a space before the text, which decoding must take off again

    def encode(self, text: str, *, framed: bool) -> list[int]:
        """The tokens of `text`; if `framed`, with those that the model expects around a text, such as BOS."""

    def token_bytes(self, token: int) -> bytes:
        """The UTF-8 that a token stands for, perhaps part of a character. Empty for special and unknown ids."""


def piece_bytes(piece: str) -> bytes:
    """The UTF-8 of a token in SentencePiece's spelling."""
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()
