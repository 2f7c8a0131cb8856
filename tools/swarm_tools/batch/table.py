"""Reads prompts from a spreadsheet's CSV or TSV export."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from swarm import InputError
from swarm_tools.batch.questions import NUMBERS
from swarm_tools.batch.rows import MAX_ROW_CHARACTERS, Line, Row, problem_with

_COLUMNS = "prompt", "system", "id", "stop", *NUMBERS
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # for a single column, whose commas a spreadsheet may leave unquoted
_HEADER_WITHIN_LINES = 20
_MOST_WORDS = 3  # of a column's name, where a line could also be a prompt
_DECIMAL_COMMA = re.compile(r"[+-]?(0,\d+|\d+,\d\d?)")  # and not that of thousands


def read_table(lines: Iterator[Line]) -> Iterator[Row]:
    csv.field_size_limit(2 * MAX_ROW_CHARACTERS + 2)  # more than `_cells` ever hands over
    names, delimiter = _header(lines)
    may_be_title = list(filter(None, names)) == ["prompt"]
    for line in lines:
        if may_be_title and line.text.strip(_DELIMITERS + " \n"):
            may_be_title = False
            if (header := _as_header(line)) and all(name.count("_") < _MOST_WORDS for name in header[0]):
                names, delimiter = header
                continue
        try:
            cells = _cells(line, lines, delimiter)
        except csv.Error as error:
            yield Row(line.number, problem=str(error))
            continue
        if any(cells[len(names) :]):
            problem = f"the row has {len(cells)} cells and the header {len(names)}: put quotes around text with a "
            yield Row(line.number, problem=problem + repr(delimiter))
        elif sorted(_names(cells)) == sorted(names):  # files joined end to end repeat the header, in any order
            names = _names(cells)
        elif any(cells):
            named = zip(names, cells, strict=False)
            fields = {name: _value(name, cell) for name, cell in named if cell and name in _COLUMNS}
            yield Row(line.number, fields, other_columns=[name for name in names if name not in _COLUMNS])


def _header(lines: Iterator[Line]) -> tuple[list[str], str]:
    """The columns' names and their delimiter. Titles above them are passed over."""
    if header := next(filter(None, map(_as_header, islice(lines, _HEADER_WITHIN_LINES))), None):
        return header
    raise InputError("no column is named prompt: add a header that has one, or pass --format lines")


def _as_header(line: Line) -> tuple[list[str], str] | None:
    for delimiter in _DELIMITERS:
        names = _names(next(csv.reader([line.text], delimiter=delimiter, skipinitialspace=True)))
        if "prompt" in names:
            if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                raise InputError(f"line {line.number} has two columns named {twice[0]}: rename one")
            return names, delimiter if len(names) > 1 else _NO_DELIMITER
    return None


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _cells(first: Line, rest: Iterator[Line], delimiter: str) -> list[str]:
    """Takes more lines while a quote is open. A bad row is a csv.Error, if it is clear where the next begins."""
    taken = [first.text]

    def feed() -> Iterator[str]:
        yield first.text
        size = len(first.text)
        while size <= MAX_ROW_CHARACTERS and (line := next(rest, None)):
            taken.append(line.text)
            size += len(line.text)
            yield line.text

    try:
        cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        fix = 'end each quoted cell with ", and write "" for a quote inside it'
        if len(taken) > 1:
            raise InputError(f"the quote opened on line {first.number} does not end with its cell: {fix}") from None
        raise csv.Error(problem_with(first.text) or f"the row's quotes are not valid CSV: {fix}") from None
    if problem := problem_with("".join(taken)):
        raise csv.Error(problem)
    return [cell.strip() for cell in cells]


def _value(name: str, cell: str) -> Any:
    """What is not a number stays text, for the option's own check to refuse."""
    number = cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
    for kind in (int, float) if name in NUMBERS else ():
        with suppress(ValueError):
            return None if cell.lower() in ("nan", "null") else kind(number)
    return cell
