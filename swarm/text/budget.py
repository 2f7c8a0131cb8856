"""The time and memory that one rendering of a template may use. Both grow with the conversation."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from time import monotonic, thread_time
from types import MethodType
from typing import Any, TypeVar

from jinja2.exceptions import SecurityError

ITEM_SIZE = 16  # a size counts characters, and this much for each item of a list or dict
SECONDS, _SECONDS_PER_GIVEN = 5.0, 5e-5
_SIZE, _SIZE_PER_GIVEN = 1 << 20, 8
_BYTES_PER_SIZE = 16  # all values together may take this many times the size of the largest
_ENTRY_BYTES = 160
_INTEGER_BITS = 1 << 14  # as long as JSON's

Value = TypeVar("Value")


class Budget:
    """Running out raises SecurityError."""

    def __init__(self, given: object) -> None:
        self._known: dict[int, tuple[object, int]] = {}  # values and their sizes, by id
        self._known_bytes = 0
        given_size = self.size(given)
        self._most, self._seconds = _SIZE + _SIZE_PER_GIVEN * given_size, SECONDS + _SECONDS_PER_GIVEN * given_size
        self._soonest, self._deadline = monotonic() + self._seconds, thread_time() + self._seconds

    def tick(self) -> None:
        """Only this thread's own time counts. That clock is the slower to read."""
        if monotonic() > self._soonest and thread_time() > self._deadline:
            raise SecurityError(f"it runs for more than {self._seconds:.0f} s")

    def each(self, items: Iterable[Value]) -> Iterator[Value]:
        for item in items:
            self.tick()
            yield item

    def allow(self, size: int) -> None:
        """Asked before something of about this size is made."""
        if size > self._most:
            raise SecurityError(f"it makes a value of more than {self._most:,} characters")

    def allow_bits(self, bits: int) -> None:
        if bits > _INTEGER_BITS:
            raise SecurityError(f"it makes a number of more than {_INTEGER_BITS:,} bits")

    def keep(self, value: Value) -> Value:
        """Told of each value that was made."""
        self.tick()
        self.allow(self.size(value))
        if self._known_bytes > 2 * _BYTES_PER_SIZE * self._most:
            self._forget_unused()
            if self._known_bytes > _BYTES_PER_SIZE * self._most:
                raise SecurityError(f"it holds more than {_BYTES_PER_SIZE * self._most:,} bytes")
        return value

    def join(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in filter(None, pieces):
            kept.append(piece)
            self.allow(size := size + len(piece))
        return self.keep("".join(kept))

    def size(self, value: Any) -> int:
        """About its length in print. So a list that holds another twice counts it twice."""
        if known := self._known.get(id(value)):
            return known[1]
        if isinstance(value, str):
            size = len(value)
        elif isinstance(value, int):
            self.allow_bits(value.bit_length())
            return value.bit_length() // 3
        elif isinstance(value, Collection):
            parts = [*value, *value.values()] if isinstance(value, Mapping) else value
            size = ITEM_SIZE * len(parts) + sum(map(self.size, parts))
        else:
            return self.size(value.__self__) if isinstance(value, MethodType) else 0
        self._known[id(value)] = value, size
        self._known_bytes += sys.getsizeof(value) + _ENTRY_BYTES
        return size

    def _forget_unused(self) -> None:
        """The newest first, so that a list goes before its items."""
        for key in reversed(list(self._known)):
            if sys.getrefcount(self._known[key][0]) <= 2:  # the entry's, and the argument's
                self._known_bytes -= sys.getsizeof(self._known.pop(key)[0]) + _ENTRY_BYTES


current: ContextVar[Budget] = ContextVar("budget")
