"""Where sequences wait to start."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from swarm.errors import BusyError

MOST_CALLERS = 1024

Item = TypeVar("Item", bound=Hashable)


class FairQueue(Generic[Item]):
    """Callers take turns, so one with a long list holds up another by a single item."""

    def __init__(self) -> None:
        self._lines: dict[object, OrderedDict[Item, None]] = {}  # by caller, in the order of their turns
        self._callers: dict[Item, object] = {}

    def __len__(self) -> int:
        return len(self._callers)

    def add(self, items: Iterable[Item]) -> None:
        """As one caller."""
        if len(self._lines) >= MOST_CALLERS:
            raise BusyError(f"{MOST_CALLERS} calls are waiting already: try later, or pass lists of prompts")
        if line := OrderedDict.fromkeys(items):
            self._lines[caller := object()] = line
            self._callers |= dict.fromkeys(line, caller)

    def first(self) -> Item:
        return next(iter(next(iter(self._lines.values()))))

    def remove(self, item: Item) -> None:
        """Its caller goes to the back."""
        if caller := self._callers.pop(item, None):
            line = self._lines.pop(caller)
            del line[item]
            if line:
                self._lines[caller] = line
