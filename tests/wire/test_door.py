"""A door on loopback, behind which every caller is greeted and then kept until it hangs up."""

import logging
import os
import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest

from support.daemons import wait_until
from swarm.errors import WorkerError
from swarm.wire import door
from swarm.wire.address import Address
from swarm.wire.link import Link
from swarm.wire.messages import Ready
from swarm.wire.tls import Tls

TLS = Tls(b"the key")


def greet(link):
    with closing(link), suppress(WorkerError):
        link.send(Ready())
        link.receive(Ready)


def open_door():
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=door.Door(TLS, greet).serve, args=[listener], daemon=True).start()
    return Address(*listener.getsockname())


def is_greeted(link):
    return link.receive(Ready, 30) == Ready()


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except OSError as error:
        return not isinstance(error, BlockingIOError)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(door, "HANDSHAKE_SECONDS", 200)


def test_silent_callers_take_no_thread_and_keep_nobody_out(stack, caplog):
    caplog.set_level(logging.INFO)
    address, threads = open_door(), threading.active_count()
    silent = [stack.enter_context(socket.create_connection(address)) for _ in range(300)]
    wait_until(lambda: sum(map(is_closed, silent)) == 300 - door.MAX_HANDSHAKES)
    assert threading.active_count() <= threads and 0 < len(caplog.records) < 100
    assert is_greeted(stack.enter_context(closing(Link.dial(address, TLS))))


def test_a_flood_from_one_host_leaves_a_slow_caller_from_another_alone(stack, monkeypatch):
    monkeypatch.setattr(door, "MAX_HANDSHAKES", 4)
    address = open_door()
    try:
        slow = stack.enter_context(socket.create_connection(address, source_address=("127.0.0.2", 0)))
    except OSError:
        pytest.skip("loopback has only one address here")
    flood = [stack.enter_context(socket.create_connection(address)) for _ in range(20)]
    wait_until(lambda: sum(map(is_closed, flood)) == 17)
    assert is_greeted(stack.enter_context(closing(Link(TLS.client.wrap_socket(slow), "door"))))


def test_the_time_for_a_handshake_is_a_total(stack, monkeypatch):
    monkeypatch.setattr(door, "HANDSHAKE_SECONDS", 0.3)
    connection = stack.enter_context(socket.create_connection(open_door()))
    connection.sendall(b"\x16\x03\x01\x3f\x00")  # a record of 16 kB follows
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.send(b"\x01")
            time.sleep(0.02)


@pytest.mark.parametrize("key", [b"another key", None])
def test_a_caller_without_the_key_is_not_let_in(stack, key):
    context = Tls(key).client if key else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # so that the refusal is the door's
    link = stack.enter_context(closing(Link(context.wrap_socket(socket.create_connection(open_door())), "door")))
    with pytest.raises(WorkerError, match="was lost"):
        is_greeted(link)


def test_noise_does_not_stop_the_door():
    address = open_door()
    for noise in b"", b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\x00\x05hello", os.urandom(3000):
        with socket.create_connection(address) as connection:
            connection.sendall(noise)
    with closing(Link.dial(address, TLS)) as link:
        assert is_greeted(link)


def test_one_connection_too_many_is_told_the_limit(stack, monkeypatch):
    monkeypatch.setattr(door, "MAX_CONVERSATIONS", 2)
    address = open_door()
    first, second, third = (stack.enter_context(closing(Link.dial(address, TLS))) for _ in range(3))
    assert is_greeted(first) and is_greeted(second)
    with pytest.raises(WorkerError, match="has 2 connections, which is its limit"):
        is_greeted(third)
    first.close()

    def has_room():
        with closing(Link.dial(address, TLS)) as link, suppress(WorkerError):
            return is_greeted(link)

    wait_until(has_room)
