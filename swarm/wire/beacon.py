"""Discovery's UDP packets, with no I/O. Their layout is the same in every version of the protocol.

A packet is a kind, a nonce, a body and an HMAC. The HMAC also covers the asker's address, which is not sent, so a
recorded question is worthless from any other address. No clock is involved: small boards boot without one.
"""

import hmac
import secrets
from collections import OrderedDict
from dataclasses import dataclass, fields

import msgpack

from swarm.wire.address import Address

PACKET_BYTES = 1400  # the largest
_QUESTION, _ANSWER = b"swarm?", b"swarm!"
_NONCE_BYTES, _MAC_BYTES = 16, 32
_OVERHEAD_BYTES = len(_QUESTION) + _NONCE_BYTES + _MAC_BYTES
_TEXT_CHARACTERS = 100
_REMEMBERED_NONCES = 1 << 16


@dataclass(frozen=True)
class Beacon:
    """What a worker says of itself. Later versions may append fields."""

    process: int  # random at each start: one worker on two networks has one, and clones of a disk have two
    protocol: int
    port: int
    name: str
    platform: str
    busy_with: str
    paused: bool = False


class _Party:
    def __init__(self, key: bytes) -> None:
        self._key = hmac.digest(key, b"swarm discovery", "sha256")

    def _seal(self, content: bytes, asker: Address) -> bytes:
        return content + hmac.digest(self._key, f"{asker}\n".encode() + content, "sha256")

    def _open(self, kind: bytes, packet: bytes, asker: Address) -> tuple[bytes, bytes] | None:
        """The nonce and the body, if the packet is genuine."""
        content = packet[:-_MAC_BYTES]
        if not content.startswith(kind) or not hmac.compare_digest(packet, self._seal(content, asker)):
            return None
        return content[len(kind) :][:_NONCE_BYTES], content[len(kind) + _NONCE_BYTES :]


class Asker(_Party):
    def __init__(self, key: bytes, address: Address) -> None:
        super().__init__(key)
        self._address, self._asked = address, set[bytes]()

    def question(self, size_bytes: int = _OVERHEAD_BYTES) -> bytes:
        self._asked.add(nonce := secrets.token_bytes(_NONCE_BYTES))
        return self._seal(_QUESTION + nonce + bytes(size_bytes - _OVERHEAD_BYTES), self._address)

    def read(self, packet: bytes) -> Beacon | None:
        opened = self._open(_ANSWER, packet, self._address)
        if not opened or opened[0] not in self._asked:
            return None
        try:
            beacon = Beacon(*msgpack.unpackb(opened[1])[: len(fields(Beacon))])
        except (ValueError, TypeError, LookupError):
            return None
        typed = all(type(getattr(beacon, field.name)) is field.type for field in fields(Beacon))
        return beacon if typed and 0 < beacon.port <= 65535 else None


class Answerer(_Party):
    def __init__(self, key: bytes) -> None:
        super().__init__(key)
        self._answered = OrderedDict[bytes, None]()

    def answer(self, packet: bytes, asker: Address, beacon: Beacon) -> bytes | None:
        opened = self._open(_QUESTION, packet, asker)
        if not opened or (nonce := opened[0]) in self._answered:
            return None
        self._answered[nonce] = None
        if len(self._answered) > _REMEMBERED_NONCES:
            self._answered.popitem(last=False)
        values = [each[:_TEXT_CHARACTERS] if isinstance(each, str) else each for each in vars(beacon).values()]
        return self._seal(_ANSWER + nonce + msgpack.packb(values, unicode_errors="replace"), asker)
