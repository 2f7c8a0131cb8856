"""Reads a TOML description of devices that need not exist. docs/planner.md gives the format."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from swarm.errors import InputError
from swarm.plan.plan import Device, Pool
from swarm.plan.survey import ASSUMED_LINK, ROOT, LinkSpeed, Speed, Survey
from swarm.sizes import parse_size

HARDWARE = Path(__file__).with_name("hardware.toml")

_MOST_DEVICES = 256
_KIND_KEYS = "threads", "memory", "read_gb_per_second", "gmac_per_second", "message_microseconds"
_DEVICE_KEYS = "name", "kind", "count", "link", "site", *_KIND_KEYS


@dataclass(frozen=True)
class _Table:
    title: str  # what errors call it
    values: Mapping[str, Any]

    @classmethod
    def of(cls, title: str, values: object, keys: tuple[str, ...] | None = None) -> "_Table":
        if not isinstance(values, dict):
            raise InputError(f"{title} cannot be {values!r:.60}: write it as a table")
        if keys and (unknown := values.keys() - keys):
            raise InputError(f"{title} has no key {min(unknown)!r}: choose from {', '.join(keys)}")
        return cls(title, values)

    def number(self, key: str, default: float | None = None) -> float:
        if type(value := self.values.get(key, default)) not in (int, float) or not 1e-6 <= value <= 1e9:
            raise self._invalid(key, "a positive number, without quotes")
        return float(value)

    def count(self, key: str, most: int) -> int:
        if type(value := self.values.get(key, 1)) is not int or not 1 <= value <= most:
            raise self._invalid(key, f"a whole number from 1 to {most}")
        return value

    def text(self, key: str, default: str | None = None) -> str:
        if not isinstance(value := self.values.get(key, default), str):
            raise self._invalid(key, "text in quotes")
        return value

    def word(self, key: str, default: str | None = None) -> str:
        return self.text(key, default).strip().lower()

    def size(self, key: str) -> int:
        try:
            return parse_size(str(self.values.get(key)))
        except InputError:
            raise self._invalid(key, 'a size in quotes, such as "8GB"') from None

    def choice(self, key: str, choices: Mapping[str, "_Table"], default: str | None = None) -> "_Table":
        if (name := self.word(key, default)) not in choices:
            raise self._invalid(key, f"one of {', '.join(choices)}")
        return choices[name]

    def _invalid(self, key: str, expected: str) -> InputError:
        found = f"{self.values[key]!r:.60}" if key in self.values else "missing"
        return InputError(f"{key} is {found} in {self.title}: give {expected}")


def read_devices(path: Path) -> Survey:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML ({error}): correct it there") from None
    return survey_of(document, str(path))


def survey_of(document: Mapping[str, Any], source: str) -> Survey:
    """The root runs on the first device."""
    file = _Table.of(source, document, ("device", "kind", "link", "between_sites"))
    links = _named(file, "link", ("round_trip_ms", "mbit_per_second"))
    entries = list(_entries(file))
    if len(entries) > _MOST_DEVICES:
        raise InputError(f"{source} has {len(entries)} devices: list at most {_MOST_DEVICES}")
    bridge = file.choice("between_sites", links, "wifi")

    def link(one: _Table, other: _Table) -> LinkSpeed:
        path = [end.choice("link", links, "ethernet") for end in (one, other)]
        path += [bridge] * (one.word("site", "") != other.word("site", ""))
        return LinkSpeed(
            max(each.number("round_trip_ms") for each in path) / 1e3,
            max(end.number("message_microseconds", 150) for end in (one, other)) / 1e6,
            min(each.number("mbit_per_second") for each in path) * 1e6 / 8,
        )

    tables = [table for _, table in entries]
    pairs = {(one, other): link(tables[one], tables[other]) for one, other in combinations(range(len(tables)), 2)}
    pairs |= {(ROOT, index): link(tables[0], table) for index, table in enumerate(tables)}
    pairs[ROOT, 0] = replace(ASSUMED_LINK, message_seconds=pairs[ROOT, 0].message_seconds)  # over its loopback
    names = _numbered([name for name, _ in entries])
    devices = (
        Device(name, "", str(index), table.count("threads", 1024), (Pool(str(index), table.size("memory")),))
        for index, (name, table) in enumerate(zip(names, tables, strict=True))
    )
    speeds = (Speed(each.number("read_gb_per_second") * 1e9, each.number("gmac_per_second") * 1e9) for each in tables)
    return Survey(tuple(devices), tuple(speeds), pairs)


def _entries(file: _Table) -> Iterator[tuple[str, _Table]]:
    kinds, listed = _named(file, "kind", _KIND_KEYS), file.values.get("device")
    if not (isinstance(listed, list) and listed):
        raise InputError(f"{file.title} lists no devices: start each with a line [[device]]")
    for number, values in enumerate(listed, 1):
        own = _Table.of(f"device {number} of {file.title}", values, _DEVICE_KEYS)
        table = _Table(own.title, {**(own.choice("kind", kinds).values if "kind" in values else {}), **values})
        name = own.text("name", "").strip() or own.text("kind", f"device-{number}")
        yield from [(name, table)] * own.count("count", _MOST_DEVICES)


def _numbered(names: list[str]) -> Iterator[str]:
    """Those that occur more than once."""
    totals, seen = Counter(names), Counter[str]()
    for name in names:
        seen[name] += 1
        yield f"{name}-{seen[name]}" if totals[name] > 1 else name


def _named(file: _Table, section: str, keys: tuple[str, ...]) -> dict[str, _Table]:
    """Ours, and the file's own."""
    own = _Table.of(f"{section} in {file.title}", file.values.get(section, {})).values
    tables = tomllib.loads(HARDWARE.read_text())[section] | {name.lower(): values for name, values in own.items()}
    return {name: _Table.of(f"[{section}.{name}] of {file.title}", values, keys) for name, values in tables.items()}
