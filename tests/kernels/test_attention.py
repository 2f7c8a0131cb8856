from dataclasses import replace

import numpy as np
import pytest

from swarm_kernels.backend import PAGE_TOKENS, Batch, Capacity, Heads, Run
from swarm_kernels.program import Rows

CAPACITY = {"rows": 128, "output_rows": 1, "pages": 48, "context": 700}


def reference(query, key, value, heads, sinks=-np.inf):
    owners = (np.arange(heads.count) + heads.skipped) // heads.group
    scores = np.einsum("qhd,khd->hqk", query, key[:, owners], dtype=np.float64, optimize=True) * heads.scale
    scores[:, np.triu(np.ones(scores.shape[1:], bool), 1)] = -np.inf
    scores[:, np.tril(np.ones(scores.shape[1:], bool), -(heads.window or len(query)))] = -np.inf
    totals = np.logaddexp(np.logaddexp.reduce(scores, axis=2), np.reshape(sinks, (-1, 1)))
    return np.einsum("hqk,khd->qhd", np.exp(scores - totals[..., None]), value[:, owners], optimize=True)


class Layer:
    def __init__(self, backend, heads, exact, sinks=None):
        self.key, self.value = np.zeros((2, CAPACITY["rows"], heads.kv_count * heads.size), np.float32)
        ops = backend.record(heads.count * heads.size, Capacity(**CAPACITY, exact=exact, window=heads.window), 0, 1)
        self.window = heads.window
        query = ops.inputs()
        stored = ops.store(Rows(self.key, query.used), Rows(self.value, query.used), heads)
        self.program = ops.finish(ops.attend(query, stored, heads, sinks))

    def step(self, *parts):
        """Each part is (a sequence's query, key and value, its pages, start, end)."""
        runs = tuple(self.run(*part[1:]) for part in parts)
        query, key, value = (np.concatenate([p[0][i][p[2] : p[3]] for p in parts]) for i in range(3))
        rows = len(query)
        self.key[:rows], self.value[:rows] = key.reshape(rows, -1), value.reshape(rows, -1)
        return self.program.run(Batch(runs, query.reshape(rows, -1), ()), None).reshape(query.shape).copy()

    def run(self, pages, start, end):
        """A window's pages go round in a ring, so that those before it are soon overwritten."""
        seen = range(max(0, start + 1 - self.window) // PAGE_TOKENS, -(-end // PAGE_TOKENS))
        ring = 5 + -(-self.window // PAGE_TOKENS)
        return Run(start, end - start, pages[: seen.stop], tuple(page % ring for page in seen))

    def feed(self, sequence, pages, chunk):
        length = len(sequence[0])
        return np.concatenate(
            [self.step((sequence, pages, i, min(i + chunk, length))) for i in range(0, length, chunk)]
        )


def sequence(heads, length, seed=0, sharpness=1.0):
    """Keys and values that float16 holds exactly, so that one tolerance serves both caches."""
    rng = np.random.default_rng(seed)
    query = (rng.normal(size=(length, heads.count, heads.size)) * sharpness).astype(np.float32)
    return query, *rng.normal(size=(2, length, heads.kv_count, heads.size)).astype(np.float16).astype(np.float32)


PAGES = tuple(np.random.default_rng(0).permutation(48).tolist())
GROUPED, UNGROUPED = Heads(4, 2, 3, 2, 32, 0.2), Heads(2, 2, 1, 0, 96, 0.1)


@pytest.mark.parametrize(
    ("heads", "exact"),
    [(GROUPED, False), (UNGROUPED, True), *((replace(GROUPED, window=n), False) for n in (1, 33, 256, 300))],
)
def test_attention_matches_numpy_with_the_same_bits_for_any_chunking(backend, heads, exact):
    layer, data = Layer(backend, heads, exact), sequence(heads, 531)
    whole = layer.feed(data, PAGES, 128)
    np.testing.assert_allclose(whole, reference(*data, heads), atol=5e-6)
    for chunk in (1, 7, 45):
        np.testing.assert_array_equal(layer.feed(data, PAGES[chunk % 20 :], chunk), whole)


def test_huge_scores_pick_one_value(backend):
    data = sequence(GROUPED, 300, sharpness=1e9)
    np.testing.assert_allclose(
        Layer(backend, GROUPED, False).feed(data, PAGES, 100), reference(*data, GROUPED), atol=1e-6
    )


def test_neighbours_and_stale_pages_change_nothing(backend):
    layer, first, second = Layer(backend, GROUPED, False), sequence(GROUPED, 40, 1), sequence(GROUPED, 70, 2)
    alone = layer.feed(first, PAGES, 40), layer.feed(second, PAGES, 70)
    layer.feed([each * np.nan for each in sequence(GROUPED, 300)], PAGES, 100)
    layer.step((first, PAGES, 0, 39))
    mixed = layer.step((second, PAGES[5:], 0, 70), (first, PAGES, 39, 40))
    np.testing.assert_array_equal(mixed, np.concatenate([alone[1], alone[0][39:]]))


@pytest.mark.parametrize("pages", [(), (0,), (0, 1, 2), (0, 19), (-1, 0)])
def test_a_windows_pages_are_checked_too(backend, pages):
    batch = Batch((Run(64, 1, (0, 1, 2), pages),), np.zeros((1, 128), np.float32), ())
    with pytest.raises(ValueError, match="outside"):
        Layer(backend, replace(GROUPED, window=33), False).program.run(batch, None)


@pytest.mark.parametrize(
    ("run", "rows", "outputs"),
    [
        (Run(0, 2, (48,)), 2, ()),
        (Run(0, 2, (-1,)), 2, ()),
        (Run(-1, 2, (0,)), 2, ()),
        (Run(31, 2, (0,)), 2, ()),
        (Run(699, 2, tuple(range(22))), 2, ()),
        (Run(0, 129, tuple(range(5))), 129, ()),
        (Run(0, 2, (0,)), 1, ()),
        (Run(0, 2, (0,)), 2, (2,)),
        (Run(0, 2, (0,)), 2, (0, 1)),
    ],
)
def test_a_step_out_of_range_never_reaches_a_kernel(backend, run, rows, outputs):
    with pytest.raises(ValueError, match=r"outside|capacity"):
        Layer(backend, GROUPED, False).program.run(Batch((run,), np.zeros((rows, 128), np.float32), outputs), None)


def test_a_sink_takes_its_part_of_the_softmax(backend):
    sinks, data = np.float32([-300, 0, 4, 300]), sequence(GROUPED, 270)
    layer = Layer(backend, GROUPED, False, sinks)
    np.testing.assert_allclose(layer.feed(data, PAGES, 100), reference(*data, GROUPED, sinks), atol=1e-6)
    np.testing.assert_array_equal(layer.feed(data, PAGES, 7), layer.feed(data, PAGES, 100))
