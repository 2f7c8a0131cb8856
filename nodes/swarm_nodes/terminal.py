"""The standard streams. Results go to standard output, and everything else to standard error."""

import io
import json
import sys
from collections.abc import Iterator, Mapping

from swarm.errors import InputError, SwarmError

# Models and other devices choose much of what is shown, and a terminal would obey their escape sequences.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"}


def use_utf8() -> None:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")


def harmless(text: str) -> str:
    """With its control characters spelled out, other than tabs and line ends."""
    return text.replace("\r", "").translate(_CONTROLS)


def say(text: str, end: str = "\n") -> None:
    print(harmless(text), end=end, file=sys.stderr, flush=True)


def write(text: str) -> None:
    """A pipe or a file gets the exact text."""
    try:
        print(harmless(text) if sys.stdout and sys.stdout.isatty() else text, end="", flush=True)
    except OSError as error:
        raise SwarmError(f"cannot write to standard output ({error.strerror}): check what it is sent to") from None


def write_json(figures: Mapping[str, object]) -> None:
    write(json.dumps(figures) + "\n")


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def input_lines() -> Iterator[str]:
    try:
        yield from sys.stdin or ()
    except UnicodeDecodeError:
        raise InputError("standard input is not UTF-8 text: convert it to UTF-8") from None
