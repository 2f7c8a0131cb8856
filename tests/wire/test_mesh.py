"""The all-reduce over real TLS links, with a thread for each rank."""

import gc
import socket
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import reduce
from itertools import combinations

import numpy as np
import pytest
from ml_dtypes import bfloat16

from swarm.errors import WorkerError
from swarm.wire.address import Address
from swarm.wire.link import Link, sleep_on
from swarm.wire.mesh import Mesh
from swarm.wire.messages import Partial
from swarm.wire.tls import Tls
from swarm_kernels.backend import Silent


@pytest.fixture
def links():
    """links[a][b] is rank a's end of its link to rank b."""
    tls, links = Tls(b"a key"), [{}, {}, {}]
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as caller, ExitStack() as stack:
        for a, b in combinations(range(3), 2):
            dialled = caller.submit(Link.dial, Address(*server.getsockname()), tls)
            accepted = Link(tls.server.wrap_socket(server.accept()[0], server_side=True), f"rank {b}")
            links[a][b], links[b][a] = (stack.enter_context(closing(each)) for each in (accepted, dialled.result()))
        yield links


def total(parts):
    return reduce(np.add, parts.astype(np.float32)).astype(parts.dtype)


@pytest.mark.parametrize(("dtype", "carried"), [(np.float32, np.float32), (bfloat16, np.uint16)])
@pytest.mark.parametrize(("one_hop_bytes", "parts_left"), [(1 << 30, 3), (0, 1)], ids=["one hop", "two hops"])
def test_all_get_the_sum_of_16_mb_parts_in_rank_order(links, monkeypatch, dtype, carried, one_hop_bytes, parts_left):
    monkeypatch.setattr("swarm.wire.routes.ONE_HOP_BYTES", one_hop_bytes)
    shape = 3, (16 << 20) // np.dtype(dtype).itemsize
    numbers = (np.random.default_rng(0).standard_normal(shape, np.float32) ** 3 * 1e5).astype(dtype)

    def reduce_twice(rank):
        mesh = Mesh(rank, links[rank])
        for length in shape[1], 32:
            parts = np.zeros_like(numbers)[:, :length]
            parts[rank] = numbers[rank, :length]
            assert mesh.gather(parts.view(carried), Silent()) == parts_left
            yield total(parts[:parts_left]).tobytes()

    with ThreadPoolExecutor(3) as ranks:
        results = list(ranks.map(lambda rank: list(reduce_twice(rank)), range(3)))
    expected = [total(numbers).tobytes(), total(numbers[:, :32]).tobytes()]
    assert [result == expected for result in results] == [True] * 3


@pytest.mark.parametrize("spin_seconds", [0, 0.003])
@pytest.mark.parametrize("length", [32, 8192, 1 << 18], ids=["held", "one hop", "two hops"])
@pytest.mark.parametrize("headless", [(0,), (1,), (0, 2), (1, 2)])
def test_silent_ranks_add_nothing_and_get_every_sum(links, headless, length, spin_seconds):
    turns = [Silent(headless), Silent((), headless)] * 3 + [Silent(headless), Silent()]
    numbers = np.random.default_rng(0).standard_normal((len(turns), 3, length), np.float32)
    numbers[::2, headless] = 0

    def reduce_all(rank):
        mesh, parts = Mesh(rank, links[rank], None, spin_seconds), np.ones((3, length), np.float32)
        for silent, each in zip(turns, numbers, strict=True):
            parts[rank] = each[rank]
            yield total(parts[: mesh.gather(parts, silent)]).tobytes()

    with ThreadPoolExecutor(3) as ranks:
        results = list(ranks.map(lambda rank: list(reduce_all(rank)), range(3)))
    assert [result == [total(each).tobytes() for each in numbers] for result in results] == [True] * 3


def test_nobody_waits_for_a_silent_rank_and_it_is_woken_once_for_two_parts(links):
    lead, parts = Mesh(0, {1: links[0][1]}), np.ones((2, 4), np.float32)
    links[1][0].send(Partial((1).to_bytes(8), bytes(16)))
    lead.gather(parts, Silent((), (1,)))
    assert not sleep_on([links[1][0]], 0)
    lead.gather(parts, Silent((1,)))
    assert sleep_on([links[1][0]], 10) and links[1][0].read()
    assert [each.exchange for each in links[1][0].inbox] == [(1).to_bytes(8), (2).to_bytes(8)]


def test_a_worker_that_is_kept_waiting_holds_nothing_back(links):
    """The root takes the wait that is furthest behind for the broken link."""
    with ThreadPoolExecutor(1) as lead:
        waiting = lead.submit(Mesh(0, links[0]).gather, np.ones((3, 4), np.float32), Silent((), (1, 2)))
        try:
            assert links[1][0].receive(Partial, 10).data == np.ones(4, np.float32).tobytes()
        finally:
            links[2][0].close()
        assert "rank 2 was lost" in str(waiting.exception())


def test_the_buffers_of_earlier_steps_are_freed_without_the_collector():
    mesh, earlier = Mesh(0, {}), []
    gc.disable()
    try:
        for length in range(1, 6):
            earlier.append(weakref.ref(parts := np.zeros((1, length), np.float32)))
            mesh.gather(parts, Silent())
        assert [each() is None for each in earlier] == [True] * 3 + [False] * 2
    finally:
        gc.enable()


@pytest.mark.parametrize("stray", [Partial((2).to_bytes(8), bytes(16)), Partial((1).to_bytes(8), bytes(12))])
def test_a_peer_out_of_step_is_an_error_and_never_a_wrong_sum(links, stray):
    links[1][0].send(Partial((1).to_bytes(8), bytes(16)))
    links[2][0].send(stray)
    with pytest.raises(WorkerError, match="rank 2 is out of step"):
        Mesh(0, links[0]).gather(np.zeros((3, 4), np.float32), Silent())


def test_a_lost_peer_ends_the_wait_for_a_silent_one(links):
    links[2][0].close()
    with pytest.raises(WorkerError, match="rank 2 was lost"):
        Mesh(0, links[0]).gather(np.zeros((3, 4), np.float32), Silent())
