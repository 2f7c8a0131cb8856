"""One real worker, spoken to by hand. Whatever it is sent, it says what is wrong and serves the next root."""

import os
import socket
import ssl
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from support.daemons import daemon
from swarm.errors import WorkerError
from swarm.generation.candidates import Want
from swarm.model.description import Attention, DeltaNet, FeedForward, Layer, Model, Rope, SharedExpert
from swarm.plan.plan import LayerShare, Share
from swarm.plan.units import unit_bytes, units
from swarm.wire import messages
from swarm.wire.key import load_key
from swarm.wire.link import Link
from swarm.wire.messages import Ask, Hello, Load, Peer, PeerHello, Result, Step, Weights, Welcome
from swarm.wire.tls import Tls
from swarm_kernels.backend import Batch, Capacity, Routing, Run

ATTENTION = Attention(heads=4, kv_heads=2, head_size=32, scale=0.2, rope=Rope((0.5,) * 16))
MODEL = Model(96, 100, 128, 1e-5, (Layer(ATTENTION, FeedForward(64)),))
SHARE = Share(0, 0, (LayerShare(range(4), range(64)),), range(100))
CAPACITY = Capacity(rows=8, output_rows=2, pages=4, context=128, exact=True)
FORMATS = {cut.tensor: "f32" for unit in units(MODEL, SHARE) for cut in unit}
SIZES = [unit_bytes(unit, FORMATS) for unit in units(MODEL, SHARE)]
GAINS = dict.fromkeys(["0.attention_norm", "0.feed_forward_norm", "output_norm"], np.ones(96, np.float32))
EPOCH = 5


def load(**changes):
    keys = tuple(os.urandom(16) for _ in SIZES)
    return replace(
        Load(EPOCH, MODEL, SHARE, FORMATS, GAINS, keys, CAPACITY, 0, (Peer("a", "a"),), (), False), **changes
    )


def with_attention(**changes):
    return load(model=replace(MODEL, layers=(Layer(replace(ATTENTION, **changes), FeedForward(64)),)))


def with_block(**changes):
    return load(model=replace(MODEL, layers=(Layer(ATTENTION, FeedForward(64, **changes)),)))


def reading_layer_0(heads, **changes):
    layers = *MODEL.layers, Layer(replace(ATTENTION, kv_layer=0, **changes), FeedForward(64))
    shares = *SHARE.layers, LayerShare(heads, range(64))
    return load(model=replace(MODEL, layers=layers), share=replace(SHARE, layers=shares))


def step(*runs, shape=(2, 96), outputs=(1,), wants=(None,), epoch=EPOCH):
    return Step(epoch, Batch(runs or (Run(0, 2, (0,)),), np.ones(shape, np.float32), outputs), wants)


@pytest.fixture(scope="module")
def dial():
    with daemon() as worker:
        tls = Tls(load_key())
        yield lambda: closing(Link.dial(worker.address, tls))


@contextmanager
def greeted(dial):
    with dial() as link:
        link.send(Hello("a test"))
        link.receive(Welcome)
        yield link


def start_job(link, job):
    """All its weights are zero."""
    link.send(job)
    for index in link.receive(messages.Missing).units:
        link.send(Weights(bytes(SIZES[index])))
    link.receive(messages.Loaded)
    link.send(messages.Connect())


@contextmanager
def ready(dial):
    with greeted(dial) as link:
        start_job(link, load())
        link.receive(messages.Ready)
        yield link


@pytest.fixture(autouse=True)
def still_serves(dial):
    yield
    with ready(dial) as link:
        link.send(step())
        np.testing.assert_array_equal(link.receive(Result).values, np.zeros((1, 100), np.float32), strict=True)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (load(rank=1), "ranks"),
        (load(rank=-1), "ranks"),
        (load(dial=(0,)), "ranks"),
        (load(dial=(3,)), "ranks"),
        (load(capacity=replace(CAPACITY, pages=0)), "capacity"),
        (load(capacity=replace(CAPACITY, output_rows=9)), "capacity"),
        (load(capacity=replace(CAPACITY, pages=2**60)), "failed"),
        (load(model=replace(MODEL, width=0)), "width"),
        (load(share=replace(SHARE, vocabulary=range(101))), "vocabulary"),
        (load(share=replace(SHARE, first_layer=-1)), "layers"),
        (load(share=replace(SHARE, layers=())), "layers"),
        (load(share=replace(SHARE, layers=(LayerShare(range(1, 5), range(64)),))), "heads"),
        (load(share=replace(SHARE, layers=(LayerShare(range(4), range(-64, 0)),))), "columns"),
        (with_attention(kv_heads=0), "heads"),
        (with_attention(kv_heads=3), "heads"),
        (with_attention(rope=Rope((0.5,) * 48)), "heads"),
        (with_attention(head_size=4096, rope=Rope((0.5,) * 2048)), "heads"),
        (load(vectors=GAINS | {"output_norm": np.ones(95, np.float32)}), "norms"),
        (load(vectors={}), "norms"),
        (load(formats=FORMATS | {"output": "q3"}), "formats"),
        (load(formats=FORMATS | {"output": "q6_k"}), "formats"),
        (with_attention(rope=Rope((0.5,) * 16, 1.0, (0.5,) * 32, 1)), "heads"),
        (with_attention(window=16), "windows"),
        (with_attention(head_norms=True), "norms"),
        (with_attention(delta=DeltaNet(4)), "delta nets"),
        (replace(with_attention(delta=DeltaNet(2**30)), capacity=replace(CAPACITY, recurrent=True)), "delta nets"),
        (with_attention(kv_layer=0), "shared keys"),
        (with_attention(kv_layer=-1), "shared keys"),
        (reading_layer_0(range(4), head_size=64), "shared keys"),
        (reading_layer_0(range(2)), "shared keys"),
        (with_attention(sinks=True), "norms"),
        (load(model=replace(MODEL, layer_embedding=-32)), "width"),
        (with_block(shared=SharedExpert(64, False)), "experts"),
        (with_block(routing=Routing(2, 1), shared=SharedExpert(-64, False)), "experts"),
        (with_block(activation="relu"), "activations"),
        (with_block(routing=Routing(4, 5)), "experts"),
        (with_block(routing=Routing(4, 0)), "experts"),
        (with_block(routing=Routing(2**40, 2)), "experts"),
        (replace(with_block(routing=Routing(2, 1)), formats=FORMATS | {"0.0.up": "f16", "0.1.up": "f32"}), "experts"),
        (load(peers=(Peer("a", "a"), Peer("b", "b")), headless=(0,)), "ranks"),
        (load(headless=(3,)), "ranks"),
        (load(unit_keys=()), "keys"),
    ],
)
def test_an_inconsistent_job_is_refused(dial, job, cause):
    with greeted(dial) as link, pytest.raises(WorkerError, match=cause):
        start_job(link, job)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (step(Run(0, 2, (4,))), "page lies outside"),
        (step(Run(0, 2, (-1,))), "page lies outside"),
        (step(Run(31, 2, (0,))), "their pages"),
        (step(Run(-1, 2, (0,))), "outside the context"),
        (step(Run(127, 2, (0, 1, 2, 3, 0))), "outside the context"),
        (step(Run(0, 3, (0,)), Run(5, -1, (1,))), "outside the context"),
        (step(Run(100, 1, (0, 1, 2, 3)), Run(0, 1, (0,))), "more pages"),
        (step(Run(0, 9, (0,)), shape=(9, 96)), "capacity"),
        (step(shape=(3, 96)), "inputs"),
        (step(shape=(2, 95)), "inputs"),
        (step(shape=(2,)), "inputs"),
        (step(outputs=(2,)), "output row"),
        (step(outputs=(0, 1, 1), wants=(None,) * 3), "capacity"),
        (step(wants=()), "wants"),
        (step(epoch=6), "another plan"),
        (Ask(0, Want(1)), "IndexError"),
        (Hello("again"), "out of turn"),
    ],
)
def test_a_malformed_step_is_refused(dial, message, cause):
    with ready(dial) as link, pytest.raises(WorkerError, match=cause):
        link.send(message)
        link.receive(Result)


def test_too_many_bytes_for_a_unit_are_refused(dial):
    with greeted(dial) as link, pytest.raises(WorkerError, match=f"for a unit of {SIZES[0]}"):
        link.send(load())
        link.receive(messages.Missing)
        link.send(Weights(bytes(SIZES[0] + 1)))
        link.receive(messages.Loaded)


@pytest.mark.parametrize(("frame", "cause"), [(b"\0\0\0\1\xc1", "malformed"), (b"\xff" * 4, "the limit is")])
def test_a_bad_frame_is_refused(dial, frame, cause):
    with dial() as link, pytest.raises(WorkerError, match=cause):
        link.post(frame)
        link.receive(Welcome)


def test_a_peer_of_another_plan_is_refused(dial):
    with ready(dial), dial() as peer, pytest.raises(WorkerError, match="not part of this plan"):
        peer.send(PeerHello(EPOCH + 1, 1))
        peer.receive(PeerHello)


def test_a_root_that_leaves_while_a_peer_is_awaited_frees_the_worker(dial):
    with greeted(dial) as link:
        start_job(link, load(peers=(Peer("a", "a"), Peer("b", "b"))))
    with greeted(dial) as link:
        link.send(load())
        assert link.receive(messages.Missing, seconds=20).units  # sooner than the worker would give up on the peer


def test_a_caller_without_the_key_is_told_nothing():
    context = Tls(b"another key").client
    context.verify_mode = ssl.CERT_NONE  # so that the refusal is the worker's
    with daemon() as worker:
        connection = context.wrap_socket(socket.create_connection(worker.address))
        with closing(Link(connection, "the worker")) as link, pytest.raises(WorkerError, match="was lost"):
            link.send(Hello("a stranger"))
            link.receive(Welcome)
