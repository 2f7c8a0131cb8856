"""Byte counts as people write them."""

import re

from swarm.errors import InputError

_LEAST_BARE_BYTES = 1_000_000  # less is surely meant in some other unit


def parse_size(size: int | str) -> int:
    """2GiB, 1.5 GB, 850M or a number of bytes. Units with an i are powers of 1024."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"{size!r:.60} is not a size: write it like 2GiB or 850MB")
    number, unit, binary = match.groups()
    if not unit and 0 < float(number) < _LEAST_BARE_BYTES:
        raise InputError(f"{size!r} has no unit, and would be so many bytes: write it like 2GiB or 850MB")
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit or " "))


def show_size(size_bytes: float) -> str:
    if size_bytes >= 1e9:
        return f"{size_bytes / 1e9:,.2f} GB"
    return f"{size_bytes / 1e6:.{0 if size_bytes >= 1e7 else 1}f} MB"
