"""Seeded damage to bytes, and to trees of values."""

import dataclasses
import math
import re

import numpy as np

INTEGERS = [0, 1, -1, 2, 3, 7, 31, 32, 33, 255, 256, 1025, 65536, 2**24, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-40, 1e30, 1e308, math.inf, -math.inf, math.nan]
TEXTS = ["", " ", "a", "\0", "\n", "猫", "../a", "(", "-1", "9" * 400, "a" * 5000]
ANYTHING = [*INTEGERS, *FLOATS, *TEXTS, 10**400, None, True, False, [], {}, [None], [[1]], [1.5, "a"], {"a": {}}]
SNIPPETS = [*b""" " ' , : ; . = [ ] { } \\ % e999 \xff \0 \xef\xbb\xbf""".split(), b"\n", b"\r", b"\t", b" "]


def damaged_bytes(random, data, within=None):
    """`within` is how many leading bytes matter."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 1, 2, 5])):
        at = random.randrange(min(within or len(data), len(data)) + 1)
        match random.randrange(9):
            case 0 | 1:
                data[at : at + 1] = random.randbytes(1)
            case 2:
                size = random.choice([4, 8])
                data[at : at + size] = (random.choice(INTEGERS) % 256**size).to_bytes(size, "little")
            case 3:
                del data[at : at + random.choice([1, 2, 8, len(data)])]
            case 4:
                data[at:at] = random.choice(SNIPPETS) * random.choice([1, 1, 2, 5000])
            case 5:
                data[at:at] = data[at : at + random.randrange(40)] * random.choice([1, 300])
            case 6 if value := re.compile(rb"[:=] ").search(data, at):
                data[value.end() : value.end()] = b"[" * 5000
            case _ if number := re.compile(rb"\d+").search(data, at, at + 100):
                data[number.start() : number.end()] = str(random.choice([*INTEGERS, *FLOATS, "9" * 5000])).encode()
    return bytes(data)


def damaged_value(random, value, keep_types=False):
    """A copy with one part changed. With `keep_types`, a message stays well formed."""
    if not keep_types and random.random() < 0.15:
        return random.choice(ANYTHING)
    if dataclasses.is_dataclass(value):
        if not (fields := vars(value)):
            return value
        name = random.choice(list(fields))
        return dataclasses.replace(value, **{name: damaged_value(random, fields[name], keep_types)})
    match value:
        case dict() if value:
            key = random.choice(list(value))
            rest = {name: each for name, each in value.items() if name != key}
            return rest if random.random() < 0.15 else value | {key: damaged_value(random, value[key], keep_types)}
        case list() | tuple() if value:
            at = random.randrange(len(value))
            changed = [damaged_value(random, value[at], keep_types)]
            return type(value)([*value[:at], *random.choice([changed] * 5 + [[], [value[at]] * 2]), *value[at + 1 :]])
        case np.ndarray():
            edges = np.array(FLOATS[-3:] if value.dtype.kind == "f" else [-1, 2**31 - 1]).astype(value.dtype)
            shapes = [value[:0], value[..., 1:], value[None], value.ravel(), value.T, np.concatenate([value, value])]
            return random.choice([*shapes, np.full_like(value, random.choice(edges))])
        case range():
            start, stop = (damaged_value(random, each, True) for each in (value.start, value.stop))
            return random.choice([range(start, value.stop), range(value.start, stop)])
        case bool():
            return not value
        case int():
            return random.choice([*INTEGERS, value - 1, value + 1, value // 2])
        case float():
            return random.choice(FLOATS)
        case str():
            return random.choice(TEXTS)
        case bytes():
            return damaged_bytes(random, value)
    return value if keep_types else random.choice(ANYTHING)
