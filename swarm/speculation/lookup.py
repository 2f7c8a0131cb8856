"""Drafts from the conversation itself: what followed the last few tokens before will follow them again."""

from collections.abc import Sequence

_LONGEST_SEARCH = 8  # tokens; a match grows past this only by being followed
_CLASSES = 7  # of matches, by the bit length of their length
_PRIOR_TRIALS = 4


class Lookup:
    """Follows one sequence. It guesses every token, drafted or not, and so learns for free how often it is right."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self._text = "".join(map(chr, tokens))  # str.find is the quickest search there is
        self._source = self._matched = 0  # where the next token is expected from, and the equal tokens before there
        self._trials = [float(_PRIOR_TRIALS)] * _CLASSES
        self._hits = [_PRIOR_TRIALS * rate for rate in (0.0, 0.15, 0.35, 0.6, 0.8, 0.9, 0.95)]
        self._search()

    def follow(self, tokens: Sequence[int]) -> None:
        for token in tokens[len(self._text) :]:
            hit = self._matched and self._text[self._source] == chr(token)
            self._trials[_class(self._matched)] += 1
            self._hits[_class(self._matched)] += hit
            self._text += chr(token)
            self._source, self._matched = (self._source + 1, self._matched + 1) if hit else (self._source, 0)
            self._search()

    def draft(self, most: int) -> list[tuple[int, float]]:
        """Tokens, each with the chance that it and all before it are right."""
        chance, draft = 1.0, []
        for index, token in enumerate(self._text[self._source : self._source + most] if self._matched else ""):
            kind = _class(self._matched + index)
            chance *= self._hits[kind] / self._trials[kind]
            draft.append((ord(token), chance))
        return draft

    def _search(self) -> None:
        """For a longer match. One just past the last source comes first, since an edit moves on through its text."""
        text, near = self._text, self._source
        for length in range(self._matched + 1, min(_LONGEST_SEARCH, len(text) - 1) + 1):
            start = text.find(text[-length:], max(0, near - length + 1), len(text) - 1) if near else -1
            if start < 0 and (start := text.rfind(text[-length:], 0, len(text) - 1)) < 0:
                return
            self._source, self._matched = start + length, length


def _class(matched: int) -> int:
    return min(matched.bit_length(), _CLASSES - 1)
