"""Messages to frames and back, with no I/O.

A frame is a 32-bit big-endian length, then the msgpack array [version, message name, fields]. A dataclass is the array
of its fields. Decoding follows the annotations, so what comes out has the declared types or raises ProtocolError.
"""

import dataclasses
import struct
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import msgpack
import numpy as np
from numpy.typing import DTypeLike, NDArray

from swarm.wire.messages import VERSION, Message, Partial

MAX_FRAME_BYTES = 1 << 28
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


def _decode(body: memoryview) -> Message:
    try:
        version, *rest = msgpack.unpackb(body, use_list=False)
        if version != VERSION:
            raise VersionError(version)
        name, fields = rest
        message: Message = _reader(_MESSAGES[name])(fields)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ProtocolError(f"sent a malformed message ({error!r:.100})") from None
    return message


def _checked(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, inner = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = [_reader(each) for each in get_type_hints(kind).values()]
        return lambda value: kind(*[read(each) for read, each in zip(fields, _checked(tuple, value), strict=True)])
    if origin is np.ndarray:
        (dtype,) = get_args(inner[1])
        return lambda value: _array(dtype, *_checked(tuple, value))
    if origin is UnionType and inner[1] is NoneType:
        present = _reader(inner[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _reader(inner[0])
        return lambda value: value if _all_of(inner[0], value) else tuple(map(item, value))
    if origin is dict:
        key, item = map(_reader, inner)
        return lambda value: {key(name): item(each) for name, each in _checked(dict, value).items()}
    if kind is range:
        return lambda value: _range(*_checked(tuple, value))
    if kind is float:
        return lambda value: float(value) if type(value) is int else _checked(float, value)
    return lambda value: _checked(kind, value)


def _array(dtype: DTypeLike, shape: Any, data: Any) -> NDArray[Any]:
    return np.frombuffer(data, dtype).reshape(_checked(tuple, shape))


def _range(start: Any, stop: Any) -> range:
    return range(_checked(int, start), _checked(int, stop))


def _all_of(kind: type, values: Any) -> bool:
    """Page tables are long, and this is far quicker than a call for each number."""
    return set(map(type, _checked(tuple, values))) <= {kind}
