"""The header of a GGUF file: metadata, then a table of tensors. Little-endian, versions 2 and 3."""

import struct
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from swarm.checkpoints.files import damaged, quoted
from swarm.checkpoints.mapped import MappedFile, StoredTensor
from swarm.errors import ModelError

MAGIC = b"GGUF"

# Every tensor type by its number, also those missing from ENCODINGS, so that they are refused by name.
_TENSOR_TYPES = {
    0: "f32", 1: "f16", 2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1", 8: "q8_0", 9: "q8_1",
    10: "q2_k", 11: "q3_k", 12: "q4_k", 13: "q5_k", 14: "q6_k", 15: "q8_k",
    16: "iq2_xxs", 17: "iq2_xs", 18: "iq3_xxs", 19: "iq1_s", 20: "iq4_nl", 21: "iq3_s", 22: "iq2_s", 23: "iq4_xs",
    24: "i8", 25: "i16", 26: "i32", 27: "i64", 28: "f64", 29: "iq1_m", 30: "bf16",
    34: "tq1_0", 35: "tq2_0", 39: "mxfp4", 40: "nvfp4", 41: "q1_0", 42: "q2_0",
}  # fmt: skip

# The types of metadata values. struct and NumPy read these format codes alike.
_NUMBERS = {0: "<B", 1: "<b", 2: "<H", 3: "<h", 4: "<I", 5: "<i", 6: "<f", 7: "<?", 10: "<Q", 11: "<q", 12: "<d"}
_STRING, _ARRAY = 8, 9

# Far beyond any real model. They keep a wrong count from walking through gigabytes of weights.
_MAX_ENTRIES = 2**16
_MAX_ARRAY_ITEMS = 2**22
_MAX_STRINGS = 2**21  # in all arrays together
MAX_HEADER_BYTES = 2**28
_MAX_AXES = 4


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]  # numbers, str, list[str], and NumPy arrays of numbers
    tensors: list[StoredTensor]


def read_header(file: MappedFile) -> Header:
    if file.content[: len(MAGIC)] != MAGIC:
        raise ModelError(f"{file.path} is not a GGUF file; pass a GGUF file, or the folder of a safetensors model")
    cursor = _Cursor(file, len(MAGIC))
    version = cursor.number("<I")
    if version not in (2, 3):
        raise ModelError(f"{file.path} has GGUF version {version}; use a little-endian file of version 2 or 3")
    tensor_count = cursor.count("<Q", _MAX_ENTRIES, "tensors")
    key_count = cursor.count("<Q", _MAX_ENTRIES, "metadata keys")
    metadata = {cursor.string(): cursor.value() for _ in range(key_count)}
    tensors = [cursor.tensor() for _ in range(tensor_count)]
    if len(metadata) < key_count or len({tensor.name for tensor in tensors}) < tensor_count:
        raise damaged(file.path, "its header repeats a name")

    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise damaged(file.path, f"its alignment is {quoted(alignment)}")
    data_start = cursor.position + -cursor.position % alignment
    return Header(metadata, [replace(tensor, offset=data_start + tensor.offset) for tensor in tensors])


class _Cursor:
    def __init__(self, file: MappedFile, position: int) -> None:
        self.file = file
        self.position = position
        self._strings_left = _MAX_STRINGS

    def advance(self, size: int) -> int:
        """Step over `size` bytes, and return where they start."""
        start = self.position
        self.position += size
        if self.position > MAX_HEADER_BYTES:
            raise damaged(self.file.path, f"its header runs past {MAX_HEADER_BYTES:,} bytes")
        self.file.need(self.position)
        return start

    def number(self, code: str) -> Any:
        return struct.unpack_from(code, self.file.content, self.advance(struct.calcsize(code)))[0]

    def count(self, code: str, limit: int, what: str) -> int:
        count: int = self.number(code)
        if count > limit:
            raise damaged(self.file.path, f"its header claims {count:,} {what}")
        return count

    def string(self) -> str:
        start = self.advance(self.number("<Q"))
        return self.file.content[start : self.position].decode(errors="replace")

    def strings(self, count: int) -> list[str]:
        """A vocabulary and its merges are up to half a million strings, so all but the odd ones are read in bulk."""
        self._strings_left -= count
        if self._strings_left < 0:
            raise damaged(self.file.path, f"its header claims more than {_MAX_STRINGS:,} strings")
        strings: list[str] = []
        while len(strings) < count:
            window = bytearray(self.file.content[self.position : self.position + 2**16])
            leading, size = _leading_strings(window, count - len(strings))
            self.advance(size)
            strings += leading
            strings += [self.string() for _ in range(min(32, count - len(strings)))]
        return strings

    def value(self) -> Any:
        kind = self.number("<I")
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.number(self._number_code(kind))
        kind = self.number("<I")
        count = self.count("<Q", _MAX_ARRAY_ITEMS, "items in an array")
        if kind == _STRING:
            return self.strings(count)
        dtype = np.dtype(self._number_code(kind))
        return np.frombuffer(self.file.content, dtype, count, self.advance(count * dtype.itemsize))

    def tensor(self) -> StoredTensor:
        """Its offset counts from the start of the data, which is not known yet."""
        name = self.string()
        innermost_first = [self.number("<Q") for _ in range(self.count("<I", _MAX_AXES, "axes in a tensor"))]
        kind = self.number("<I")
        return StoredTensor(name, _TENSOR_TYPES.get(kind, f"type {kind}"), innermost_first[::-1], self.number("<Q"))

    def _number_code(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise damaged(self.file.path, f"its metadata has a value of the unknown type {kind}")
        return _NUMBERS[kind]


def _leading_strings(window: bytearray, limit: int) -> tuple[list[str], int]:
    """Some of the strings with which `window` begins, and their size in bytes. It overwrites the window.

    A string is an 8-byte length and then text. Guess that one starts wherever a small length is followed by a byte
    other than zero, and keep the guesses for as long as each string ends where the next was guessed to start.
    """
    words = np.ndarray(max(len(window) - 8, 0), "<i8", window, strides=(1,))  # one at every byte
    starts = np.flatnonzero((words >> 16 == 0) & (np.frombuffer(window, np.uint8)[8:] != 0))[: limit + 1]
    if not starts.size or starts[0] != 0:
        return [], 0
    count = np.logical_and.accumulate(words[starts[:-1]] == np.diff(starts) - 8).sum()
    size = int(starts[count])
    separator = "\0" * 7 + "\1"  # inside a kept string, this would have made another guess
    words[starts[:count]] = int.from_bytes(separator.encode(), "little")
    return window[:size].decode(errors="replace").split(separator)[1:], size
