"""The operations of a template whose result or work can far exceed their arguments, each with an estimate of it.

An estimate takes the budget and then the operation's own arguments. All other operations are measured afterwards.
"""

import re
from collections.abc import Callable
from string import Formatter
from typing import Any

from swarm.text.budget import ITEM_SIZE, Budget

_PERCENT_WIDTHS = re.compile(r"[%)]([-+ #.*\d]+)")
_COMPARED_AT_ONCE = 64  # characters


def _padded(budget: Budget, text: Any, /, *numbers: Any, **named: Any) -> int:
    return sum(abs(each) for each in (*numbers, *named.values()) if isinstance(each, int))


def _filled(budget: Budget, items: Any, /, *numbers: Any, **named: Any) -> int:
    return _itemized(budget, items) + ITEM_SIZE * _padded(budget, items, *numbers, **named)


def _itemized(budget: Budget, value: Any, /, *_: Any, **__: Any) -> int:
    """Each character may become an item."""
    return ITEM_SIZE // 2 * len(value) if isinstance(value, str) else 0


def _indented(budget: Budget, s: Any, width: Any = 4, *_: Any, **__: Any) -> int:
    return (len(str(s).splitlines()) + 1) * (width if isinstance(width, int) else len(width))


def _replaced(budget: Budget, text: str, old: str, new: str, count: int = -1) -> int:
    return text.count(old) * len(new)


def _searched(budget: Budget, text: Any, /, *patterns: Any, **named: Any) -> int:
    """Python tries the whole pattern at each place."""
    return budget.size(text) * sum(map(budget.size, (*patterns, *named.values()))) // _COMPARED_AT_ONCE


def _split_from_the_end(budget: Budget, text: Any, /, *patterns: Any, **named: Any) -> int:
    return max(_itemized(budget, text), _searched(budget, text, *patterns, **named))


def _joined_by(budget: Budget, separator: str, items: Any) -> int:
    return len(items) * len(separator) + _itemized(budget, items)


def _joined(budget: Budget, value: Any, d: Any = "", attribute: Any = None) -> int:
    return _joined_by(budget, str(d), value)


def _summed(budget: Budget, iterable: Any, attribute: Any = None, start: Any = 0) -> int:
    """Adding up lists copies the sum each time."""
    return len(iterable) * budget.size(iterable) // _COMPARED_AT_ONCE if isinstance(start, list | tuple) else 0


def _fields(budget: Budget, count: int, widths: str, values: Any) -> int:
    """A width that comes from an argument counts as endless."""
    if "*" in widths or "{" in widths:
        return 1 << 62
    return count * budget.size(values) + sum(map(int, re.findall(r"\d+", widths)))


def _formatted(budget: Budget, pattern: str, /, *values: Any, **named: Any) -> int:
    widths = [spec for _, _, spec, _ in Formatter().parse(pattern) if spec is not None]
    return _fields(budget, len(widths), " ".join(widths), max([(), *values, *named.values()], key=budget.size))


def _percent_formatted(budget: Budget, pattern: Any, /, *values: Any, **named: Any) -> int:
    """Only a field with a name can repeat a value."""
    text = str(pattern)
    return _fields(budget, 1 + text.count("%("), " ".join(_PERCENT_WIDTHS.findall(text)), (values, named))


def _product(budget: Budget, left: Any, right: Any) -> int:
    if isinstance(left, int) == isinstance(right, int):
        return 0
    return left * budget.size(right) if isinstance(left, int) else int(right) * budget.size(left)


def _power(budget: Budget, base: Any, exponent: Any) -> int:
    if isinstance(base, int) and isinstance(exponent, int):
        budget.allow_bits((base.bit_length() - 1) * exponent)
    return 0


def _remainder(budget: Budget, left: Any, right: Any) -> int:
    return _percent_formatted(budget, left, right) if isinstance(left, str) else 0


Estimate = Callable[..., int]

OPERATORS: dict[str, Estimate] = {"*": _product, "**": _power, "%": _remainder}
STRING_METHODS: dict[str, Estimate] = {
    **dict.fromkeys(["center", "ljust", "rjust", "zfill"], _padded),
    **dict.fromkeys(["strip", "lstrip", "rstrip", "rfind", "rindex", "rpartition"], _searched),
    **dict.fromkeys(["split", "splitlines"], _itemized),
    **dict.fromkeys(["format", "format_map"], _formatted),
    "rsplit": _split_from_the_end,
    "replace": _replaced,
    "join": _joined_by,
}
FILTERS: dict[str, Estimate] = {
    **dict.fromkeys(["list", "sort", "groupby", "title", "wordcount", "urlencode"], _itemized),
    **dict.fromkeys(["map", "select", "selectattr", "reject", "rejectattr"], _itemized),
    "sum": _summed,
    **dict.fromkeys(["batch", "slice", "round"], _filled),
    "center": _padded,
    "indent": _indented,
    "trim": _searched,
    "join": _joined,
    "format": _percent_formatted,
}

# No chat template has a use for these, and they have no estimate.
REFUSED_METHODS = {"encode", "expandtabs", "translate", "to_bytes", "striptags", "unescape"}
REFUSED_FILTERS = {"pprint", "striptags", "urlize", "wordwrap"}
