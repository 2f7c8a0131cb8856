"""The input file, which is read twice: once to check and count its rows, and once as they are answered."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal

from swarm import InputError
from swarm_tools.batch.openai import is_request
from swarm_tools.batch.questions import slips
from swarm_tools.batch.rows import Line, Row, problem_with, read_lines
from swarm_tools.batch.table import read_table

Format = Literal["jsonl", "csv", "lines"]
_BY_SUFFIX: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}
_ARRAY_OF_ROWS = re.compile(r'\s*\[\s*["{]')  # unless it is one of messages
_MOST_WARNINGS = 10
# Python writes a missing value as NaN. Neither that nor Infinity is JSON, so neither may reach the output as a number.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else name)


class Source:
    def __init__(self, path: Path, file_format: Format | None = None) -> None:
        if not path.is_file():
            raise InputError(f"{path} is not a file: give the path of one, since a pipe or a folder cannot be read")
        self.path, self._format = path, file_format or _BY_SUFFIX.get(path.suffix.lower())
        self._version = self._stat()
        self.count, self.has_openai_requests, digest = 0, False, hashlib.sha256()
        self.warnings: dict[str, str] = {}  # by the field that each is about
        for row in self:
            self.count += 1
            self.has_openai_requests |= is_request(row)
            self._note_slips(row)
            digest.update(json.dumps([row.fields, row.problem is None], sort_keys=True).encode())
        if not self.count:
            raise InputError(f"{path} has no rows: put at least one prompt in it")
        self.digest = digest.hexdigest()

    def __iter__(self) -> Iterator[Row]:
        with self.path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            try:
                for row in self._rows(read_lines(file)):
                    self._check_unchanged()
                    yield row
                self._check_unchanged()
            except InputError as error:
                raise InputError(f"in {self.path}, {error}") from None

    def _note_slips(self, row: Row) -> None:
        for name, meant in slips(row) if len(self.warnings) < _MOST_WARNINGS else ():
            doubt = "it is no option in such a row" if name == meant else f"did you mean {meant}?"
            self.warnings.setdefault(name, f"{name!r} on line {row.line} is ignored, as your own data: {doubt}")

    def _rows(self, lines: Iterator[Line]) -> Iterator[Row]:
        if not (first := next((line for line in lines if line.text.strip()), None)):
            return iter(())
        if "\0" in first.text or first.text.startswith("\udcff\udcfe"):  # UTF-16, or a workbook
            raise InputError("the contents are not UTF-8 text: save the file as UTF-8 text or CSV")
        lines = chain([first], lines)
        file_format = self._format or ("jsonl" if _is_json_question(first) else "lines")
        if file_format == "csv":
            return read_table(lines)
        if file_format == "jsonl" and first.text.strip() in ("[", "{", "[{"):
            raise InputError(
                f"the JSON on line {first.number} spans several lines: write each row on one, as JSON Lines"
            )
        if file_format == "jsonl" and _ARRAY_OF_ROWS.match(first.text) and '"role"' not in first.text:
            raise InputError(f"line {first.number} is a JSON array of rows: write each on a line, as JSON Lines")
        read = _json_row if file_format == "jsonl" else _plain_row
        return (read(line) for line in lines if line.text.strip())

    def _check_unchanged(self) -> None:
        if self._stat() != self._version:
            raise InputError("the contents changed during the job: restore them to resume, or start on another output")

    def _stat(self) -> tuple[int, int]:
        stat = self.path.stat()
        return stat.st_size, stat.st_mtime_ns


def _plain_row(line: Line) -> Row:
    problem = problem_with(line.text)
    return Row(line.number, problem=problem) if problem else Row(line.number, {"prompt": line.text.strip()})


def _json_row(line: Line) -> Row:
    if problem := problem_with(line.text):
        return Row(line.number, problem=problem)
    try:
        value = _DECODER.decode(line.text.strip())
    except (ValueError, RecursionError) as error:
        return Row(line.number, problem=f"the row is not JSON ({getattr(error, 'msg', error)}): correct it")
    if isinstance(value, dict):
        return Row(line.number, {name.strip().lower(): each for name, each in value.items()})
    return Row(line.number, {"messages" if isinstance(value, list) else "prompt": value})


def _is_json_question(line: Line) -> bool:
    return line.text.lstrip().startswith("{") and bool(_json_row(line).fields.keys() & {"prompt", "messages", "body"})
