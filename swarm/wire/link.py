"""A TLS connection that carries messages. One thread at a time owns it, and nothing stands between the two.

Other threads may only use `hang_up` and `hung_up`, which reach below TLS to the socket itself.
"""

import selectors
import socket
import ssl
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from swarm.errors import WorkerError
from swarm.wire.address import Address
from swarm.wire.codec import Decoder, ProtocolError, VersionError, encode
from swarm.wire.messages import Failure, Message
from swarm.wire.tls import Tls

HANDSHAKE_SECONDS = 10.0
_SLICE_BYTES = 1 << 16
_RECORD_BYTES = 1 << 14  # the most that one TLS record holds, so one read leaves nothing decrypted behind
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}  # a device that vanishes is noticed in 30 s

Expected = TypeVar("Expected", bound=Message)


class LinkError(WorkerError):
    def __init__(self, link: "Link", problem: str, failure: Failure | None = None) -> None:
        super().__init__(f"{link.name} {problem}")
        self.link, self.problem, self.failure = link, problem, failure  # if the other side sent one


class OtherVersionError(LinkError):
    pass


class UnreachableError(WorkerError):
    def __init__(self, address: Address, cause: OSError) -> None:
        super().__init__(
            f"cannot reach a worker at {address} ({cause.strerror or cause}): "
            "start swarm-worker there, or ask `swarm-root doctor` with that address"
        )
        self.cause = cause


class Link:
    def __init__(self, connection: ssl.SSLSocket, name: str) -> None:
        self.name, self.inbox = name, deque[Message]()
        self.moved_bytes, self.awaited = 0, False  # for heartbeats: bytes in both directions, and if its owner waits
        self._socket, self._decoder, self._outbox = connection, Decoder(), deque[memoryview]()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in _KEEPALIVE.keys() & vars(socket).keys():
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])

    @classmethod
    def dial(cls, address: Address, tls: Tls, seconds: float = HANDSHAKE_SECONDS) -> "Link":
        try:
            connection = socket.create_connection(address, seconds)
        except OSError as error:
            raise UnreachableError(address, error) from None
        try:
            return cls(tls.client.wrap_socket(connection), f"worker {address}")
        except ssl.SSLCertVerificationError:
            raise WorkerError(f"worker {address} has another swarm key: give every device the same one") from None
        except OSError as error:
            raise WorkerError(
                f"got no worker's handshake from {address} ({error.strerror or error}): "
                "check that swarm-worker, and no other program, runs on that port"
            ) from None

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def hang_up(self) -> None:
        """Makes both ends fail at once, even in a wait. The owner still closes it."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    @property
    def hung_up(self) -> bool:
        """Whether the other side is gone, and nothing is left to read."""
        try:
            return not socket.socket.recv(self._socket, 1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def post(self, frame: bytes | memoryview) -> None:
        """Sends what it can at once. `settle` sends the rest."""
        self._outbox.append(memoryview(frame))
        self.write()

    def send(self, message: Message) -> None:
        self.post(encode(message))
        settle([self], [])

    def receive(self, kind: type[Expected], seconds: float | None = None) -> Expected:
        settle([self], [self], seconds=seconds)
        return self.take(kind)

    def receive_any(self) -> Message:
        settle([self], [self])
        return self.inbox.popleft()

    def take(self, kind: type[Expected]) -> Expected:
        if not isinstance(message := self.inbox.popleft(), kind):
            raise LinkError(self, f"sent {type(message).__name__} out of turn")
        return message

    @property
    def sending(self) -> bool:
        return bool(self._outbox)

    @property
    def buffered(self) -> bool:
        """Whether it has decrypted bytes that nobody has read. Waiting on the socket does not show those."""
        return bool(self._socket.pending())

    def write(self) -> None:
        outbox = self._outbox
        try:
            while outbox:
                sent = self._socket.send(outbox[0][:_SLICE_BYTES])  # after WantWrite, this must be the same slice
                self.moved_bytes += sent
                if sent < len(outbox[0]):
                    outbox[0] = outbox[0][sent:]
                else:
                    outbox.popleft()
        except (ssl.SSLWantWriteError, ssl.SSLWantReadError):
            pass
        except OSError as error:
            while self.read():  # the other side may have said why
                pass
            raise self._lost(error) from None

    def read(self) -> bool:
        """Reads up to the end of the next message, and says whether there was one."""
        try:
            while data := self._socket.read(_RECORD_BYTES):
                self.moved_bytes += len(data)
                if messages := list(self._decoder.feed(data)):
                    if isinstance(last := messages[-1], Failure):
                        raise LinkError(self, last.reason, last)
                    self.inbox += messages
                    return True
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return False
        except ProtocolError as error:
            raise (OtherVersionError if isinstance(error, VersionError) else LinkError)(self, str(error)) from None
        except OSError as error:
            raise self._lost(error) from None
        raise self._lost("it closed the connection")

    def read_into(self, space: memoryview) -> memoryview:
        """For a frame of known length, which the caller checks. Returns the space that is still unfilled."""
        try:
            while space:
                if not (count := self._socket.recv_into(space, len(space))):
                    raise self._lost("it closed the connection")
                space = space[count:]
                self.moved_bytes += count
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            raise self._lost(error) from None
        return space

    def _lost(self, cause: object) -> LinkError:
        return LinkError(self, f"was lost ({cause})")


def settle(links: Sequence[Link], expected: Sequence[Link], *, seconds: float | None = None) -> None:
    """Returns once `links` have sent everything and each of `expected` has a message.

    It reads while it writes, or two large frames would wait for each other. Any of `links` failing raises LinkError.
    """
    started = time.perf_counter()
    while waiting := [link for link in links if link.sending or (not link.inbox and link in expected)]:
        waited = time.perf_counter() - started
        if seconds is not None and waited >= seconds:
            raise LinkError(waiting[0], f"did not answer in {seconds:.0f} s: check that it is running")
        for link in waiting:
            link.awaited = True
        readable = sleep_on(links, None if seconds is None else seconds - waited)
        for link in waiting:
            link.awaited = False
            link.write()
        for link in readable:  # only now, since a read that finds nothing is costly
            if not link.inbox:
                link.read()


def sleep_on(links: Sequence[Link], seconds: float | None) -> list[Link]:
    """Until some of them can read or write more. Returns those."""
    with _Selector() as selector:
        for link in links:
            if events := selectors.EVENT_READ * (not link.inbox) | selectors.EVENT_WRITE * link.sending:
                selector.register(link, events, link)
        return [key.data for key, _ in selector.select(seconds)]


_Selector: type[selectors.BaseSelector] = getattr(selectors, "PollSelector", selectors.SelectSelector)  # no set-up cost
