"""Checks of the numbers that callers give."""

from numbers import Integral
from typing import Any

from swarm.errors import InputError


def is_a(kind: type, value: object) -> bool:
    """True and False do not count as numbers."""
    return isinstance(value, kind) and not isinstance(value, bool)


def check_count(name: str, value: Any) -> None:
    if value is not None and not (is_a(Integral, value) and value >= 1):
        raise InputError(f"{name} cannot be {value!r}: give a whole number from 1 up")
