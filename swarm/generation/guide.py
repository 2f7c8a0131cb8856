"""Holds an answer to a grammar, through llguidance: at each position, a mask of the tokens that may come next."""

import copy
import re
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from swarm.errors import InputError
from swarm.text.text import Text

_SPECIAL = b"\xff"  # begins a special token, for llguidance
_STACK_BYTES = 128 << 20  # the compiler follows references by recursion, and a usual stack ends after some hundreds
_LIMITS = LLParserLimits(verbose_errors=False)
_stack_size_lock = threading.Lock()


@dataclass(frozen=True)
class _State:
    allowed: NDArray[np.uint8] | None = None  # a bit for each token, lowest first; None once the grammar has ended
    failure: str = ""
    after: dict[int, "_State"] = field(default_factory=dict)  # found while looking along a draft, and so not twice


class Guide:
    """Where one answer stands in its grammar."""

    def __init__(self, matcher: LLMatcher, end_tokens: Collection[int]) -> None:
        self._matcher, self._end_tokens, self._owns_matcher = matcher, end_tokens, False
        self._state = self._look()

    @property
    def allowed(self) -> NDArray[np.uint8] | None:
        return self._state.allowed

    @property
    def failure(self) -> str:
        return self._state.failure

    def restarted(self) -> Self:
        """For another answer. Only a guide that never advances may be asked, since the two share a matcher so far."""
        twin = copy.copy(self)
        twin._state = replace(self._state, after={})
        return twin

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._matcher, twin._owns_matcher = self._matcher.deep_copy(), True
        return twin

    def advance(self, token: int) -> None:
        allowed, after = self._state.allowed, self._state.after
        if allowed is None or not allowed[token >> 3] & 1 << (token & 7):  # as a draft's tokens may be
            self._state = _State(failure="a token does not fit")
        elif token in self._end_tokens:
            self._state = _State()
        else:
            if not self._owns_matcher:
                self._matcher, self._owns_matcher = self._matcher.deep_copy(), True
            self._matcher.consume_token(token)
            self._state = after[token] = after.get(token) or self._look()

    def _look(self) -> _State:
        matcher = self._matcher
        mask = b"" if matcher.is_stopped() else matcher.compute_bitmask()
        if matcher.is_stopped():
            return _State(failure=_reason(matcher.get_error()) if matcher.is_error() else "")
        allowed, may_end = np.frombuffer(bytearray(mask), np.uint8), matcher.is_accepting()
        for token in self._end_tokens:
            bit = 1 << (token & 7)
            allowed[token >> 3] = allowed[token >> 3] | bit if may_end else allowed[token >> 3] & (255 - bit)
        return _State(allowed)


class Guides:
    """Compiles grammars for one model, and keeps the last few."""

    def __init__(self, text: Text, vocabulary: int) -> None:
        self._tokenizer, self._vocabulary = LLTokenizer(TokenizerWrapper(_Vocabulary(text, vocabulary))), vocabulary
        self._compiled = lru_cache(maxsize=8)(self._compile)

    def start(self, grammar: str, end_tokens: frozenset[int]) -> Guide:
        return self._compiled(grammar, end_tokens).restarted()

    def _compile(self, grammar: str, end_tokens: frozenset[int]) -> Guide:
        with ThreadPoolExecutor(1) as thread:
            with _stack_size_lock:
                usual = threading.stack_size(_STACK_BYTES)
                matcher = thread.submit(LLMatcher, self._tokenizer, grammar, log_level=0, limits=_LIMITS)
                threading.stack_size(usual)
            guide = Guide(matcher.result(), [token for token in end_tokens if 0 <= token < self._vocabulary])
        if guide.allowed is None:
            raise InputError(f"the schema cannot be enforced ({guide.failure}): change it")
        return guide


class _Vocabulary:
    """As llguidance wants it. Its end token is one past the model's: a model has several, which `Guide` sees to."""

    def __init__(self, text: Text, size: int) -> None:
        spelled = map(text.tokenizer.token_bytes, range(size))
        self.tokens = [b"" if each.startswith(_SPECIAL) else each for each in spelled] + [_SPECIAL + b"<end>"]
        for spelling, token in text.specials.ids.items():
            if token < size:
                self.tokens[token] = _SPECIAL + spelling.encode()
        self.eos_token_id, self.bos_token_id, self._text = size, None, text

    def __call__(self, data: bytes) -> list[int]:
        return self._text.encode_markup(data.decode(errors="replace"))


def _reason(error: str) -> str:
    """Without its place in the grammar, which the caller never saw."""
    cause = re.split(r"\n +\d+ \||\n<", error)[0]
    cause = re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", cause)
    return " ".join(cause.replace("NoExtensionBias", "nothing can satisfy it").split())[:300]
