"""Tokenizers that the `tokenizers` library runs: any tokenizer.json, and GGUF's byte-level BPE."""

import json
from collections.abc import Iterable, Sequence

import tokenizers
from tokenizers import AddedToken, normalizers

from swarm.errors import ModelError
from swarm.text.tokenizer import ESCAPE, piece_bytes

# Byte-level vocabularies write a printable byte as itself, and the other bytes as the characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_UNPRINTABLE, start=0x100))
_PIECE_DECODERS = {"Metaspace", "Replace", "ByteFallback", "Fuse", "Strip"}


class PipelineTokenizer:
    def __init__(
        self, spec: tokenizers.Tokenizer, declared: Iterable[AddedToken] = (), leading: Sequence[int] = ()
    ) -> None:
        """`declared` tokens add to or replace those of `spec`. `leading` ones go before a framed text."""
        self._leading = leading
        decoder = json.loads(spec.decoder.__getstate__()) if spec.decoder is not None else {"type": "none"}
        steps = {step["type"]: step for step in decoder.get("decoders", [decoder])}
        self._byte_level = "ByteLevel" in steps
        if not self._byte_level and not steps.keys() <= _PIECE_DECODERS:
            raise ModelError(
                f"the tokenizer's decoder ({', '.join(steps)}) is not implemented: "
                "use a model with a byte-level or SentencePiece tokenizer"
            )
        self.prefixes_space = "Strip" in steps or (
            "Metaspace" in steps and steps["Metaspace"].get("prepend_scheme") != "never"
        )

        unescape = normalizers.Replace(ESCAPE, "")
        spec.normalizer = unescape if spec.normalizer is None else normalizers.Sequence([unescape, spec.normalizer])
        spec.add_tokens(list(declared))
        self._compiled = spec.compile()
        # A special token that is matched after normalizing would be matched after the escape is gone.
        if late := [token for token in self._compiled.added_tokens.values() if token.special and token.normalized]:
            spec.add_tokens([AddedToken(t.content, lstrip=t.lstrip, rstrip=t.rstrip, special=True) for t in late])
            self._compiled = spec.compile()
        self.added = self._compiled.added_tokens

    def encode(self, text: str, *, framed: bool) -> list[int]:
        tokens = self._compiled.encode(text, add_special_tokens=framed, padding=None, truncation=None).ids
        return [*self._leading, *tokens] if framed else tokens

    def token_bytes(self, token: int) -> bytes:
        added = self.added.get(token)
        if added is not None and added.special:
            return b""
        piece = self._compiled.id_to_token(token) or ""
        if self._byte_level:
            return added.content.encode() if added else piece.translate(_TO_LATIN_1).encode("latin-1", "replace")
        return piece_bytes(piece)
