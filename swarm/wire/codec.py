"""Messages to frames and back, with no I/O.

A frame is a 32-bit big-endian length, then the msgpack array [version, message name, fields]. A dataclass is the array
of its fields. Decoding follows the annotations, so what comes out has the declared types or raises ProtocolError.
"""

import dataclasses
import struct
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgpack
import numpy as np
from numpy.typing import NDArray

from swarm.wire.messages import VERSION, Message, Partial

MAX_FRAME_BYTES = 1 << 28
MAX_FRAME_VALUES = 1 << 21
_NIL = 0xC0
_LENGTH = struct.Struct(">I")
_MESSAGES = {kind.__name__: kind for kind in get_args(Message)}


class ProtocolError(Exception):
    pass


class VersionError(ProtocolError):
    def __init__(self, theirs: object) -> None:
        super().__init__(f"speaks protocol {theirs!r:.20} and this device {VERSION}: install the same swarm on both")


def encode(message: Message) -> bytes:
    body: bytes = msgpack.packb((VERSION, type(message).__name__, tuple(vars(message).values())), default=_plain)
    return _LENGTH.pack(len(body)) + body


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, np.ascontiguousarray(value).ravel().data
    if isinstance(value, np.generic):
        return value.item()
    return (value.start, value.stop) if isinstance(value, range) else tuple(vars(value).values())


class PartialFrame:
    """The frame of a `Partial` of known size, encoded once and then refilled.

    A token's weights flush the caches between any two exchanges, and then `encode` and `Decoder` take longer than TCP.
    """

    def __init__(self, size_bytes: int) -> None:
        marker = b"\xff" * 8
        self.view = memoryview(bytearray(encode(Partial(marker, bytes(size_bytes)))))
        self.data = self.view[len(self.view) - size_bytes :]
        self._head = self.view[: len(self.view) - size_bytes]
        self._before, _, self._after = bytes(self._head).partition(marker)

    def fill(self, exchange: int, data: memoryview) -> None:
        self._head[:], self.data[:] = self._before + exchange.to_bytes(8) + self._after, data

    def belongs_to(self, exchange: int, missing_bytes: int = 0) -> bool:
        head = self._before + exchange.to_bytes(8) + self._after
        return head.startswith(self._head[: len(self.view) - missing_bytes] if missing_bytes else self._head)


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[Message]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
            if end > MAX_FRAME_BYTES:
                raise ProtocolError(f"sent a frame of {end} bytes, and the limit is {MAX_FRAME_BYTES}")
            if len(buffer) < end:
                return
            with memoryview(buffer)[_LENGTH.size : end] as body:  # a view that outlived an error would lock the buffer
                message = _decode(body)
            del buffer[:end]
            yield message


class _Body:
    """A frame's values in order. msgpack builds only numbers and strings, so a frame nests no deeper than its type."""

    def __init__(self, data: memoryview) -> None:
        self.values = msgpack.Unpacker(max_buffer_size=len(data) + 1, max_array_len=0, max_map_len=0, max_ext_len=0)
        self.values.feed(data)
        self._data, self._room = data, MAX_FRAME_VALUES

    def array(self, length: int) -> None:
        if (found := self.values.read_array_header()) != length:
            raise ValueError(f"expected {length} fields, got {found}")

    def counted(self, count: int) -> int:
        self._room -= count
        if self._room < 0:
            raise ProtocolError(f"sent a frame with too many values, and the limit is {MAX_FRAME_VALUES}")
        return count

    def plain(self, kind: type) -> Any:
        if type(value := self.values.unpack()) is kind:
            return value
        if kind is float and type(value) is int:
            return float(value)
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")

    def integers(self) -> tuple[int, ...]:
        """Page tables are long, and this is far quicker than a call for each number."""
        count = self.counted(self.values.read_array_header())
        values = tuple(islice(self.values, count))
        if len(values) < count or not set(map(type, values)) <= {int}:
            raise TypeError(f"expected {count} integers")
        return values

    def is_nil(self) -> bool:
        return bool(self._data[self.values.tell()] == _NIL)


def _decode(data: memoryview) -> Message:
    body = _Body(data)
    try:
        parts = body.values.read_array_header()
        if (version := body.values.unpack()) != VERSION:
            raise VersionError(version)
        message: Message = _reader(_MESSAGES[body.plain(str)])(body)
        if parts != 3 or body.values.tell() != len(data):
            raise ValueError("the frame holds more or less than one message")
    except (ValueError, TypeError, LookupError, OverflowError, msgpack.OutOfData) as error:
        raise ProtocolError(f"sent a malformed message ({error!r:.100})") from None
    return message


@cache
def _reader(kind: Any) -> Callable[[_Body], Any]:
    origin, inner = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return _fields(kind, *get_type_hints(kind).values())
    if kind is range:
        return _fields(range, int, int)
    if origin in (NDArray, np.ndarray):  # before NumPy 2.5, NDArray[X] was ndarray[Any, dtype[X]]
        (dtype,) = get_args(inner[-1]) or inner
        return _fields(lambda shape, data: np.frombuffer(data, dtype).reshape(shape), tuple[int, ...], bytes)
    if origin in (UnionType, Union) and inner[1] is NoneType:
        present = _reader(inner[0])
        return lambda body: body.values.unpack() if body.is_nil() else present(body)
    if origin is tuple and inner[0] is int:
        return _Body.integers
    if origin is tuple:
        item = _reader(inner[0])
        return lambda body: tuple([item(body) for _ in range(body.counted(body.values.read_array_header()))])
    if origin is dict:
        key, item = map(_reader, inner)
        return lambda body: {key(body): item(body) for _ in range(body.counted(body.values.read_map_header()))}
    return lambda body: body.plain(kind)


def _fields(build: Callable[..., Any], *kinds: Any) -> Callable[[_Body], Any]:
    readers = list(map(_reader, kinds))

    def read(body: _Body) -> Any:
        body.array(body.counted(len(readers)))
        return build(*[each(body) for each in readers])

    return read
