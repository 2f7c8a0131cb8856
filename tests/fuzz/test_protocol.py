"""Whole conversations with a real worker under a memory cap, each with one message damaged or out of turn."""

import struct
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from random import Random

import numpy as np
import psutil
import pytest

from fuzz.mutations import damaged_bytes, damaged_value
from support.daemons import daemon
from swarm.errors import WorkerError
from swarm.generation.candidates import Changes, Want
from swarm.model.description import Attention, DeltaNet, FeedForward, Layer, Model, Rope, SharedExpert
from swarm.plan.holdings import vector_sizes
from swarm.plan.plan import LayerShare, Share
from swarm.plan.units import unit_bytes, units
from swarm.wire import messages as m
from swarm.wire.codec import Decoder, ProtocolError, encode
from swarm.wire.key import load_key
from swarm.wire.link import Link
from swarm.wire.tls import Tls
from swarm_kernels.backend import Batch, Capacity, Routing, Run, State

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")

SPARE_BYTES, MOST_WEIGHT_BYTES, ANSWER_SECONDS = 2_000_000_000, 20_000_000, 120
FULL = Attention(heads=4, kv_heads=2, head_size=32, scale=0.2, rope=Rope((0.5,) * 16))
LAYERS = (
    Layer(FULL, FeedForward(64)),
    Layer(replace(FULL, window=32, sinks=True), FeedForward(64, "silu", Routing(3, 2), SharedExpert(64, False))),
    Layer(replace(FULL, rope=Rope(), delta=DeltaNet(4)), FeedForward(64)),
    Layer(replace(FULL, kv_layer=0), FeedForward(64)),
)
MODEL, SHARE = Model(96, 100, 128, 1e-5, LAYERS), Share(0, 0, (LayerShare(range(4), range(64)),) * 4, range(100))
CAPACITY = Capacity(rows=8, output_rows=2, pages=4, context=128, exact=True, window=32, recurrent=True)
UNITS = list(units(MODEL, SHARE))
FORMATS = {cut.tensor: "f32" for unit in UNITS for cut in unit}
GAINS = {name: np.ones(size, np.float32) for name, size in vector_sizes(MODEL, SHARE).items()}
TOKENS = np.array([1, 2], np.int32)
WANT = Want(3, 0.5, Changes(TOKENS, 1.1, TOKENS, np.ones(2, np.float32)))
RUNS = Run(0, 2, (0,), (0,), (State(0, 0), State(2, 0))), Run(33, 1, (1, 2), (1, 2), (State(32, 1), State(34, 1)))
BATCH = Batch(RUNS, np.ones((3, 96), np.float32), (1, 2))
STRAYS = m.Weights(b"a"), m.Partial(b"", b""), m.PeerHello(5, 0), m.Exchange(2**40, 1), m.Watch(1), m.Ping(), m.Loaded()


def script(itself, keys):
    """Each message with the kind of its answer."""
    load = m.Load(5, MODEL, SHARE, FORMATS, GAINS, keys, CAPACITY, 0, (itself,), (), False)
    return [
        (m.Hello("a fuzzer"), m.Welcome),
        (m.AskSpeeds(("f32",), "", 0.0), m.Speeds),
        (m.Stock("a title", (b"a", b"b"), (8, 40)), m.Missing),
        (load, m.Missing),
        (m.Connect(), m.Ready),
        (m.Step(5, BATCH, (WANT, None)), m.Result),
        (m.Ask(0, WANT), m.Result),
        (m.AskUsage(), m.Usage),
    ]


def damaged_frame(random, message, others):
    if (how := random.random()) < 0.1:
        return encode(random.choice([*others, *STRAYS]))
    if how < 0.3:
        body = damaged_bytes(random, encode(message)[4:], within=300)
        return struct.pack(">I", len(body)) + body
    try:
        return encode(damaged_value(random, message, keep_types=True))
    except OverflowError:
        return encode(message)


def meaning(frame):
    try:
        return next(Decoder().feed(frame))
    except ProtocolError:
        return None


def is_fit_to_send(message, itself):
    """The worker is never told an address but its own, nor asked to time its kernels, which takes seconds."""
    match message:
        case m.Load(peers=peers):
            return peers in ((), (itself,))
        case m.AskSpeeds(seconds=seconds):
            return not 0 < seconds < 100
    return not isinstance(message, m.AskLink)


def push(link, offer, missing):
    if isinstance(offer, m.Stock):
        sizes = offer.unit_bytes
    else:
        sizes = [unit_bytes(unit, offer.formats) for unit in units(offer.model, offer.share)]
    if sum(sizes) > MOST_WEIGHT_BYTES:
        raise WorkerError("is not worth filling")
    for index in missing.units:
        if size := sizes[index]:
            link.send(m.Weights(np.full(size // 4 + 1, 0.01, np.float32).tobytes()[:size]))
    link.receive(m.Loaded, ANSWER_SECONDS)


def converse(worker, tls, random=None):
    """Returns the answers. Without `random`, nothing is damaged."""
    itself, answers = m.Peer("itself", str(worker.address)), []
    turns = script(itself, tuple((random or Random()).randbytes(16) for _ in UNITS))
    frames = [encode(message) for message, _ in turns]
    if random:
        (at,) = random.choices(range(len(turns)), [1, 1, 1, 12, 1, 8, 3, 1])
        frame = damaged_frame(random, turns[at][0], [message for message, _ in turns])
        frames[at] = frame if is_fit_to_send(meaning(frame), itself) else frames[at]
    with closing(Link.dial(worker.address, tls, ANSWER_SECONDS)) as link:
        for frame, (_, kind) in zip(frames, turns, strict=True):
            link.post(frame)
            answers.append(link.receive(kind, ANSWER_SECONDS))
            if kind is m.Missing:
                push(link, meaning(frame), answers[-1])
    return answers


@pytest.mark.parametrize("cases", [50, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_a_worker_answers_or_says_what_is_wrong_and_then_computes_as_before(tmp_path, swarm_home, cases):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/kernels").symlink_to(swarm_home / "cache/kernels")
    (tmp_path / "settings.json").write_text('{"cache_limit": 0}')
    tls, outcomes = Tls(load_key()), Counter()
    with daemon(home=tmp_path) as worker:
        logits = converse(worker, tls)[-3].values
        worker.process.rlimit(psutil.RLIMIT_AS, (worker.process.memory_info().vms + SPARE_BYTES,) * 2)
        for seed in range(cases):
            try:
                converse(worker, tls, Random(seed))
                outcomes["answered"] += 1
            except WorkerError as error:
                outcomes["refused"] += 1
                assert not any(each in str(error) for each in ("was lost", "did not answer", "cannot reach")), seed
        np.testing.assert_array_equal(converse(worker, tls)[-3].values, logits)
    assert logits.size == 100 and min(outcomes["answered"], outcomes["refused"]) > cases / 10
