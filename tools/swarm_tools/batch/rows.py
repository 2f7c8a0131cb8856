"""What every kind of input file is made of, and what it is read into."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TextIO

MAX_ROW_CHARACTERS = 2_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")  # what errors="surrogateescape" makes of a stray byte


@dataclass(frozen=True)
class Row:
    line: int  # where it starts, from 1
    fields: Mapping[str, Any] = field(default_factory=dict)
    problem: str | None = None  # why it has no fields
    other_columns: Sequence[str] = ()  # of a table: those that are left out of `fields`


class Line(NamedTuple):
    number: int
    text: str


def read_lines(file: TextIO) -> Iterator[Line]:
    """Of a line past the limit, only enough is kept to show that it is. Joined files keep their BOMs."""
    for number, text in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), start=1):
        rest = text
        while rest and not rest.endswith("\n"):
            rest = file.readline(MAX_ROW_CHARACTERS)
        yield Line(number, text if len(text) > MAX_ROW_CHARACTERS else text.removeprefix("\ufeff"))


def problem_with(text: str) -> str | None:
    if len(text.removesuffix("\n")) > MAX_ROW_CHARACTERS:
        return f"the row has over {MAX_ROW_CHARACTERS:,} characters: shorten it"
    return "the row is not UTF-8 text: save the file as UTF-8" if _UNDECODED.search(text) else None
