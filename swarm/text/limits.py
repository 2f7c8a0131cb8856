"""Bounds on the JSON that callers pass: schemas, tools, arguments and template variables."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from swarm.errors import InputError

DEEPEST = 64
LONGEST_SCHEMA = 128_000  # characters; the worst of this size takes seconds to compile
LONGEST_GRAMMAR = 1_000_000  # of all the schemas that one answer is held to
LONGEST_TOOLS = 2_000_000  # of all their definitions
LONGEST_PATTERN = 2_000
HIGHEST_MAX_ITEMS = 10_000  # llguidance 1.6 writes a rule for each
_CONTAINERS = list, tuple, Mapping


def check_nesting(value: Any, what: str) -> None:
    for _ in _objects(value, what):
        pass


def check_json(value: Any, what: str, longest: int) -> None:
    """That it is JSON, and not too large."""
    check_nesting(value, what)
    try:
        length = len(json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not JSON ({error}): use dicts, lists, strings and finite numbers") from None
    if length > longest:
        raise InputError(f"{what} has {length:,} characters, and the limit is {longest:,}: make it smaller")


def check_schema(schema: Any, what: str) -> None:
    """What its keywords mean is for llguidance to judge."""
    if not isinstance(schema, dict):
        raise InputError(f'{what} is of type {type(schema).__name__}: give a JSON schema, such as {{"type": "object"}}')
    check_json(schema, what, LONGEST_SCHEMA)
    for each in _objects(schema, what):
        by_pattern = each.get("patternProperties")
        patterns = [each.get("pattern"), *(by_pattern if isinstance(by_pattern, dict) else ())]
        if any(isinstance(pattern, str) and len(pattern) > LONGEST_PATTERN for pattern in patterns):
            raise InputError(f"a pattern in {what} is longer than {LONGEST_PATTERN:,} characters: shorten it")
        if isinstance(most := each.get("maxItems"), int | float) and most > HIGHEST_MAX_ITEMS:
            raise InputError(f"maxItems in {what} is above {HIGHEST_MAX_ITEMS:,}: lower it, or leave it out")


def _objects(value: Any, what: str) -> Iterator[Mapping[str, Any]]:
    unread = [(value, 0)] if isinstance(value, _CONTAINERS) else []
    while unread:
        items, depth = unread.pop()
        if depth == DEEPEST:
            raise InputError(f"{what} is nested more than {DEEPEST} deep: flatten it")
        if isinstance(items, Mapping):
            yield items
            items = list(items.values())
        unread += [(item, depth + 1) for item in items if isinstance(item, _CONTAINERS)]
