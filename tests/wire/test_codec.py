import dataclasses
import struct
import tracemalloc
from itertools import pairwise
from typing import get_args, get_origin, get_type_hints

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.typing import NDArray

from swarm.wire.codec import MAX_FRAME_BYTES, MAX_FRAME_VALUES, Decoder, ProtocolError, VersionError, encode
from swarm.wire.messages import VERSION, Message, PeerHello

INTEGERS = st.integers(-(2**63), 2**63 - 1)


def values_of(kind):
    origin, inner = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        return st.builds(kind, *map(values_of, get_type_hints(kind).values()))
    if origin in (NDArray, np.ndarray):
        return arrays((get_args(inner[-1]) or inner)[0], array_shapes(min_side=0, max_side=3)).map(np.transpose)
    if origin is tuple:
        return st.lists(values_of(inner[0]), max_size=3).map(tuple)
    if origin is dict:
        return st.dictionaries(*map(values_of, inner), max_size=2)
    if inner:
        return st.one_of(map(values_of, inner))
    return {int: INTEGERS, range: st.builds(range, INTEGERS, INTEGERS)}.get(kind, st.from_type(kind))


def plain(value):
    """Comparable with ==, down to types and bits."""
    if dataclasses.is_dataclass(value):
        return type(value), plain(vars(value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, tuple | list) else repr(value)


def framed(*parts):
    body = msgpack.packb(parts)
    return struct.pack(">I", len(body)) + body


def decoded(data):
    return list(Decoder().feed(data))


@given(st.lists(values_of(Message), min_size=1, max_size=4))
def test_messages_survive_at_once_and_a_byte_at_a_time(messages):
    data, decoder = b"".join(map(encode, messages)), Decoder()
    assert plain(decoded(data)) == plain(messages)
    assert plain([message for byte in data for message in decoder.feed(bytes([byte]))]) == plain(messages)


@given(st.lists(values_of(Message), min_size=1, max_size=3), st.data())
def test_messages_survive_any_cuts_and_none_comes_early(messages, data):
    stream, decoder = b"".join(map(encode, messages)), Decoder()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream) - 1))))
    early = [each for start, end in pairwise([0, *cuts]) for each in decoder.feed(stream[start:end])]
    assert len(early) < len(messages)
    assert plain([*early, *decoder.feed(stream[max(cuts, default=0) :])]) == plain(messages)


@given(values_of(Message), st.data())
def test_a_body_that_is_cut_short_or_runs_on_is_refused(message, data):
    body = encode(message)[4:]
    for wrong in body[: data.draw(st.integers(0, len(body) - 1))], body + data.draw(st.binary(min_size=1)):
        with pytest.raises(ProtocolError, match="malformed"):
            decoded(struct.pack(">I", len(wrong)) + wrong)


@pytest.mark.parametrize(
    ("units", "cause"),
    [
        (b"\x91" * 100_000 + b"\0", "malformed"),
        (b"\xdd\0\1\0\0" * 1000 + bytes(100_000), "malformed"),
        (b"\xdd\0\1\0\0" + b"\x81\0" * 100_000, "malformed"),
        (b"\xdd" + struct.pack(">I", MAX_FRAME_VALUES + 1), f"the limit is {MAX_FRAME_VALUES}"),
    ],
    ids=["deep", "deep and wide", "maps", "long"],
)
def test_nesting_and_claimed_lengths_take_no_memory(units, cause):
    body = framed(VERSION, "Missing", [None])[4:-1] + units
    tracemalloc.start()
    try:
        with pytest.raises(ProtocolError, match=cause):
            decoded(struct.pack(">I", len(body)) + body)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_a_frame_is_as_documented():
    assert encode(PeerHello(np.int64(7), 2)) == framed(VERSION, "PeerHello", [7, 2])


@given(values_of(Message), st.data())
def test_a_damaged_frame_is_a_protocol_error_or_a_valid_message(message, data):
    frame = bytearray(encode(message))
    frame[data.draw(st.integers(4, len(frame) - 1))] = data.draw(st.integers(0, 255))
    try:
        messages = decoded(frame)
    except ProtocolError:
        return
    assert len(messages) == 1 and plain(decoded(encode(messages[0]))) == plain(messages)


@pytest.mark.parametrize(
    "parts",
    [
        (),
        ("Shutdown", []),
        ("PeerHello", [1]),
        ("PeerHello", [1, 2, 3]),
        ("PeerHello", [1, "2"]),
        ("PeerHello", [1, True]),
        ("PeerHello", {"epoch": 1, "rank": 2}),
        ("Missing", [[1, 2.0]]),
        ("Usage", [1, {"a": "b"}, {}]),
        ("Result", [1, [], []]),
        ("Result", [1, [], [b"four"]]),
        ("Result", [1, [], [[2], b"four"]]),
        ("Result", [1, [], [[1], b"odd"]]),
        ("Result", [1, [], [[2**62, 2**62], b""]]),
    ],
)
def test_a_malformed_message_is_refused(parts):
    with pytest.raises(ProtocolError, match="malformed"):
        decoded(framed(VERSION, *parts))


def test_a_decoder_that_has_failed_fails_the_same_way_again():
    decoder = Decoder()
    with pytest.raises(ProtocolError) as first:
        list(decoder.feed(framed(VERSION)))
    with pytest.raises(ProtocolError) as second:
        list(decoder.feed(encode(PeerHello(1, 2))))
    assert str(first.value) == str(second.value)


def test_an_oversized_frame_is_refused_by_its_length_alone():
    with pytest.raises(ProtocolError, match=f"the limit is {MAX_FRAME_BYTES}"):
        decoded(struct.pack(">I", MAX_FRAME_BYTES))


def test_another_version_is_named_whatever_follows_it():
    with pytest.raises(VersionError, match=f"protocol {VERSION + 1} and this device {VERSION}"):
        decoded(framed(VERSION + 1, {"a new": "layout"}))
