"""A worker's listening socket. One thread shakes hands with all callers at once, and waits for none of them.

So a caller without the key costs a socket for a few seconds, and never a thread or the place of a caller with it.
"""

import logging
import selectors
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple, NoReturn

from swarm.wire.codec import encode
from swarm.wire.link import HANDSHAKE_SECONDS, Link, LinkError
from swarm.wire.messages import Failure
from swarm.wire.tls import Tls

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 128
MAX_CONVERSATIONS = 256
_LOG_EVERY_SECONDS = 1.0


class _Caller(NamedTuple):
    host: str
    deadline: float


class Door:
    """Each caller that proves the key gets a thread, which runs `converse`."""

    def __init__(self, tls: Tls, converse: Callable[[Link], None]) -> None:
        self._tls, self._converse, self._selector = tls, converse, selectors.DefaultSelector()
        self._callers: dict[ssl.SSLSocket, _Caller] = {}  # the oldest first
        self._seats, self._quiet_until = threading.Semaphore(MAX_CONVERSATIONS), 0.0

    def serve(self, listener: socket.socket) -> NoReturn:
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ)
        while True:
            for key, _ in self._selector.select(self._refuse_late_callers()):
                if key.fileobj is listener:
                    self._accept(listener)
                elif key.data in self._callers:
                    self._shake_hands(key.data)

    def _refuse_late_callers(self) -> float | None:
        """Returns the seconds until the next is late."""
        for connection, caller in list(self._callers.items()):
            if (seconds := caller.deadline - time.monotonic()) > 0:
                return seconds
            self._refuse(connection, f"did not prove the key in {HANDSHAKE_SECONDS:.0f} s")
        return None

    def _accept(self, listener: socket.socket) -> None:
        try:
            plain, (host, *_) = listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # out of file descriptors
            self._make_room()
            return
        with plain, suppress(OSError):
            plain.setblocking(False)
            connection = self._tls.server.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
            self._selector.register(connection, selectors.EVENT_READ, connection)
            self._callers[connection] = _Caller(host, time.monotonic() + HANDSHAKE_SECONDS)
        if len(self._callers) > MAX_HANDSHAKES:
            self._make_room()

    def _make_room(self) -> None:
        """The host with the most callers loses its oldest, so a flood pushes out only itself."""
        if not self._callers:
            time.sleep(0.1)
            return
        counts = Counter(caller.host for caller in self._callers.values())
        oldest = max(self._callers, key=lambda connection: counts[self._callers[connection].host])
        self._refuse(oldest, "has too many unfinished handshakes")

    def _shake_hands(self, connection: ssl.SSLSocket) -> None:
        try:
            connection.do_handshake()
            link = Link(connection, self._callers[connection].host)
        except ssl.SSLWantReadError:
            self._selector.modify(connection, selectors.EVENT_READ, connection)
        except ssl.SSLWantWriteError:
            self._selector.modify(connection, selectors.EVENT_WRITE, connection)
        except OSError as error:
            self._refuse(connection, f"may have another key: {error}")
        else:
            self._forget(connection)
            self._seat(link)

    def _seat(self, link: Link) -> None:
        def converse() -> None:
            try:
                self._converse(link)
            finally:
                self._seats.release()

        if self._seats.acquire(blocking=False):
            threading.Thread(target=converse, daemon=True).start()
            return
        with closing(link), suppress(LinkError):
            link.post(encode(Failure(f"has {MAX_CONVERSATIONS} connections, which is its limit: stop some roots")))

    def _refuse(self, connection: ssl.SSLSocket, reason: str) -> None:
        caller = self._forget(connection)
        connection.close()
        if (now := time.monotonic()) >= self._quiet_until:  # a flood must not fill the disk
            self._quiet_until = now + _LOG_EVERY_SECONDS
            log.info("Refused %s, which %s", caller.host, reason)

    def _forget(self, connection: ssl.SSLSocket) -> _Caller:
        self._selector.unregister(connection)
        return self._callers.pop(connection)
