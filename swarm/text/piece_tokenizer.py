"""Tokenizers that the `sentencepiece` library runs: a tokenizer.model, and GGUF's scored pieces."""

import re
from collections.abc import Collection, Mapping

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken

from swarm.text.piece_model import without_space_prefix
from swarm.text.tokenizer import ESCAPE, piece_bytes


class PieceTokenizer:
    """SentencePiece knows no added tokens, so this finds them and gives it the runs of text between."""

    def __init__(
        self,
        model: bytes,
        added: Mapping[int, AddedToken],
        *,
        special: Collection[str] = (),
        add_bos: bool,
        bos: int | None = None,
        prefix: bool,
        prefix_every_run: bool,
    ) -> None:
        """`special` names more special tokens, among the model's own pieces. `bos` defaults to the model's.

        With `prefix`, the model may put its space before the text; with `prefix_every_run`, also after added tokens.
        """
        self._plain = SentencePieceProcessor(model_proto=without_space_prefix(model))
        self._prefixing = SentencePieceProcessor(model_proto=model) if prefix else self._plain
        self._prefix_every_run = prefix_every_run
        self.prefixes_space: bool = self._prefixing.normalize("a") != self._plain.normalize("a")
        bos = self._plain.bos_id() if bos is None else bos
        self._leading = [bos] if add_bos and bos >= 0 else []

        self._size: int = self._plain.vocab_size()
        own = [*filter(self._plain.is_control, range(self._size)), self._plain.unk_id()]
        own += map(self._plain.piece_to_id, special)
        self.added = {token: AddedToken(self._plain.id_to_piece(token), special=True) for token in own} | dict(added)
        self._ids = {token.content: id_ for id_, token in self.added.items()}
        longest_first = sorted(self.added.values(), key=lambda token: -len(token.content))
        self._added_pattern = re.compile("({})".format("|".join(re.escape(t.content) for t in longest_first)))

    def encode(self, text: str, *, framed: bool) -> list[int]:
        parts = self._added_pattern.split(text)
        runs, between = parts[::2], [self._ids[content] for content in parts[1::2]]
        for index, token in enumerate(between):
            if self.added[token].lstrip:
                runs[index] = runs[index].rstrip()
            if self.added[token].rstrip:
                runs[index + 1] = runs[index + 1].lstrip()
        tokens = (self._leading if framed else []) + self._encode_run(runs[0], prefixed=True)
        for token, run in zip(between, runs[1:], strict=True):
            tokens += [token, *self._encode_run(run, prefixed=self._prefix_every_run)]
        return tokens

    def _encode_run(self, run: str, *, prefixed: bool) -> list[int]:
        # A special token can also be one of the model's own pieces, so the two sides of an escape must not meet.
        head, *rest = run.split(ESCAPE)
        tokens: list[int] = (self._prefixing if prefixed else self._plain).encode(head)
        return tokens + [token for part in rest for token in self._plain.encode(part)]

    def token_bytes(self, token: int) -> bytes:
        if (added := self.added.get(token)) is not None:
            return b"" if added.special else piece_bytes(added.content)
        return piece_bytes(self._plain.id_to_piece(token)) if token < self._size else b""
