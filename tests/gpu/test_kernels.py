"""The card's kernels against NumPy and the gguf package. The CPU's tests serve as they are, where they are small."""

# ruff: noqa: F401, F811

import numpy as np
import pytest

from kernels import test_attention as attention
from kernels import test_recurrence as recurrence
from kernels.conftest import compute
from kernels.test_matmul import (
    assert_product,
    exactly_quantizable,
    multiply,
    random_weights,
    test_a_matrix_without_columns_gives_zeros,
    test_zeros_stay_zero_and_nan_stays_visible,
)
from kernels.test_recurrence import step
from kernels.test_rowwise import (
    test_gated,
    test_partial_sums_add_in_rank_order_and_keep_outliers,
    test_rms_norm,
    test_rope,
    test_soft_cap_and_weigh,
)
from support.blocks import SEARCHED, searched_values
from swarm_kernels.backend import (
    Batch,
    Capacity,
    Heads,
    MatrixShape,
    Routing,
    Run,
    State,
    padded,
    pages_for,
    seen_pages,
)
from swarm_kernels.cuda.card import OLDEST
from swarm_kernels.cuda.check import OPERATIONS
from swarm_kernels.formats import FORMATS
from swarm_kernels.program import Rows

pytestmark = pytest.mark.cuda


def weights_in(name, rows, columns):
    if name not in SEARCHED:
        return random_weights(name, rows, columns)
    rng, format = np.random.default_rng(0), FORMATS[name]
    stored = rng.integers(0, 256, (rows, columns // format.stored_columns, format.stored_bytes), np.uint8)
    stored[..., :2].view(np.float16)[:] = rng.normal(size=(*stored.shape[:2], 1))
    stored[..., -format.stored_columns :] %= 2**format.bits
    return stored, searched_values(name, stored)


def check_product(multiply, name, rows, outputs, columns):
    (stored, weights), x = weights_in(name, outputs, columns), exactly_quantizable(rows, columns)
    assert_product(multiply(name, stored, x), x, weights)


@pytest.mark.parametrize("name", FORMATS)
def test_one_row_in_every_format(multiply, name):
    check_product(multiply, name, 1, 32, max(64, 2 * FORMATS[name].stored_columns))


@pytest.fixture(params=[True, False], ids=["tensor-cores", "old-card"])
def any_card(request, card, monkeypatch):
    if not request.param:
        monkeypatch.setattr(card, "capability", OLDEST)


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [("q3_k", 3, 256), ("bf16", 3, 96), ("q5_1", 5, 64), ("q4_0", 33, 32), ("q8_0", 1, 1088)],
)
def test_every_kind_of_tile(any_card, multiply, name, rows, columns):
    check_product(multiply, name, rows, 48, columns)


@pytest.mark.parametrize("name", ["q5_1", "q8_0", "q6_k/32", "q3_k/32", "q2_k/32", "mxfp4", "f16"])
def test_tensor_cores_take_every_kind_of_code(multiply, name):
    check_product(multiply, name, 8, 32, max(64, FORMATS[name].stored_columns))


@pytest.mark.parametrize("name", ["f32", "f16", "bf16"])
def test_unquantized_prompts_keep_float32s_precision(any_card, multiply, monkeypatch, name):
    """Where they go through cuBLAS, that is in two bands."""
    monkeypatch.setattr("swarm_kernels.cuda.cublas.BAND_FLOATS", 3 * 16 * 32)
    (stored, weights), x = random_weights(name, 64, 32), np.random.default_rng(0).standard_normal((33, 32), np.float32)
    assert_product(multiply(name, stored, x), x, weights)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_in_every_kind_of_tile(real, any_card, multiply, name):
    for rows in 1, 3, 11, 150:
        check_product(multiply, name, rows, 176, 4352)


def test_matrices_share_a_launch_and_are_placed_in_pieces(backend, compute):
    shapes = [MatrixShape(name, rows, 64) for name, rows in (("q4_0", 64), ("f16", 32), ("q4_0", 0), ("q4_0", 32))]
    matrices, x = backend.allocate(shapes), exactly_quantizable(2, 64)
    stored, weights = random_weights("q4_0", 96, 64)
    backend.place(matrices[0], 0, 0, FORMATS["q4_0"].pack(stored[:64]))
    for block in 0, 1:
        backend.place(matrices[3], 0, 32 * block, FORMATS["q4_0"].pack(stored[64:, block : block + 1].copy()))
    for index, rows in (0, slice(64)), (3, slice(64, 96)):
        assert_product(compute(lambda ops, x, index=index: ops.linear(x, *matrices)[index], x), x, weights[rows])
    with pytest.raises(ValueError, match="outside"):
        backend.place(matrices[3], 16, 0, FORMATS["q4_0"].pack(stored[:32]))


def test_activations_are_rounded_to_the_nearest_of_255_steps(backend, compute):
    (stored, weights), (matrix,) = random_weights("q4_1", 32, 96), backend.allocate([MatrixShape("q4_1", 32, 96)])
    backend.place(matrix, 0, 0, FORMATS["q4_1"].pack(stored))
    x = np.random.default_rng(2).normal(size=(3, 3, 32)).astype(np.float32)
    steps = np.abs(x).max(axis=2, keepdims=True) / 127
    result = compute(lambda ops, rows: ops.linear(ops.scale(rows, 2.0), matrix)[0], x.reshape(3, 96))
    assert_product(result, 2 * (np.rint(x / steps) * steps).reshape(3, 96), weights)


def test_partial_sums_keep_a_cards_nan_which_is_all_ones(backend):
    ops = backend.record(32, Capacity(1, 1, 1, 32, exact=False), rank=0, devices=2)
    x = np.full((1, 32), 0x7FFFFFFF, np.uint32).view(np.float32)
    assert np.isnan(ops.finish(ops.all_reduce(ops.inputs())).run(Batch((Run(0, 1, (0,)),), x, ()), lambda *_: 2)).all()


@pytest.mark.parametrize("work", OPERATIONS[1::2], ids=["attention", "delta net"])
def test_a_second_program_goes_on_from_the_firsts_cache_and_states(backend, work):
    ops, programs = backend.record(32, Capacity(2, 2, 1, 32, exact=True, recurrent=True), 0, 1), []
    for _ in range(2):
        programs.append(ops.finish(ops.keep_output_rows(work(backend, ops, ops.inputs()))))
        ops.begin_again()
    x = np.random.default_rng(0).normal(size=(2, 32)).astype(np.float32)

    def run(program, start, end):
        states = State(start, 0), State(end, 0)
        return program.run(Batch((Run(start, end - start, (0,), (), states),), x[start:end], (end - start - 1,)), None)

    run(programs[0], 0, 1)
    in_turns = run(programs[1], 1, 2).copy()
    np.testing.assert_allclose(in_turns, run(programs[0], 0, 2), rtol=1e-4, atol=1e-6)


def check_mixture(backend, compute, rows, routing):
    """The rows are their own scores, all below the padding's zeros. The last is NaN, and must harm no other."""
    rng, count = np.random.default_rng(0), routing.experts
    x, (stored, weights) = rng.normal(size=(rows, count)) - 5, random_weights("f16", 32 * count, padded(count))
    gains, biases = np.float32(rng.uniform(0.5, 1, count)), np.float32(rng.normal(size=(count, 32)))
    (matrix,) = backend.allocate([MatrixShape("f16", 32 * count, padded(count))])
    backend.place(matrix, 0, 0, FORMATS["f16"].pack(stored))

    def forward(ops, rows):
        scores = Rows(np.pad(x, [(0, 0), (0, padded(count) - count)]).astype(np.float32), rows.used)
        copies = ops.dispatch(rows, scores, routing, gains)
        return ops.combine(ops.add_bias(ops.linear(copies, matrix)[0], biases.ravel()))

    x[-1] = np.nan
    shares = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    shares[shares < np.sort(shares)[:, [-routing.chosen]]] = 0
    shares *= gains / (shares.sum(axis=1, keepdims=True) if routing.normalized else 1)
    expected = np.einsum("re,eoi,ri->ro", shares, weights.reshape(count, 32, -1)[..., :count], x) + shares @ biases
    result = compute(forward, x)
    np.testing.assert_allclose(result[:-1], expected[:-1], atol=2e-6 * np.abs(expected[:-1]).max())
    assert np.isnan(result[-1]).all()


@pytest.mark.parametrize(("rows", "routing"), [(4, Routing(5, 2, normalized=False)), (2, Routing(35, 3))])
def test_a_mixture_matches_numpy(backend, compute, rows, routing):
    check_mixture(backend, compute, rows, routing)


@pytest.mark.parametrize("routing", [Routing(4, 3), Routing(300, 40, normalized=False)])
def test_a_mixture_on_a_whole_prompt(real, backend, compute, routing):
    check_mixture(backend, compute, 200, routing)


def check_attention(backend, heads, exact, sinks, first, steps):
    """Two sequences at once, from position `first`. Before it are the zeros of pages that were never written."""
    context, width, kv_width = first + sum(steps), heads.count * heads.size, heads.kv_count * heads.size
    pages = 2 * pages_for(context)
    ops = backend.record(width, Capacity(2 * max(steps), 1, 9 * pages, context, exact, heads.window), 0, 1)
    key, value = (ops.side_inputs(range(start, start + kv_width)) for start in (0, kv_width))
    program = ops.finish(ops.attend(ops.inputs(), ops.store(key, value, heads), heads, sinks))
    texts = [attention.sequence(heads, context, seed) for seed in (0, 1)]
    for _, keys, values in texts:
        keys[:first] = values[:first] = 0
    expected = np.array([attention.reference(*each, heads, -np.inf if sinks is None else sinks) for each in texts])
    for count in steps:
        rows, ring = slice(first, first + count), len(seen_pages(first, first + count, heads.window))
        tables = [range(own, 2 * pages_for(rows.stop), 2) for own in (1, 0)]
        runs = tuple(Run(first, count, tuple(table), tuple(table[-ring:])) for table in tables)
        query, *side = (np.vstack([text[i][rows].reshape(count, -1) for text in texts]) for i in range(3))
        result = program.run(Batch(runs, query, (), np.hstack(side)), None)
        np.testing.assert_allclose(result, expected[:, rows].reshape(2 * count, -1), atol=5e-6)
        first += count


@pytest.mark.parametrize(
    ("heads", "exact", "sinks", "first", "steps"),
    [
        (Heads(3, 2, 3, 2, 32, 0.2), False, np.float32([-300, 1, 300]), 24, (9, 1)),
        (Heads(1, 1, 1, 0, 96, 0.1), True, None, 255, (2,)),
        (Heads(2, 1, 2, 0, 32, 0.2, window=5), False, None, 254, (3,)),
    ],
)
def test_attention_matches_numpy(backend, heads, exact, sinks, first, steps):
    check_attention(backend, heads, exact, sinks, first, steps)


@pytest.mark.parametrize("window", [0, 300])
@pytest.mark.parametrize("size", [32, 96, 128, 512, 1024])
def test_attention_on_long_sequences(real, backend, size, window):
    heads = Heads(9, 2, 7, 3, size, size**-0.5, window)
    check_attention(backend, heads, size == 96, None, 0, (128, 1, 200, 7, 250, 3, 1))


def test_a_delta_net_matches_numpy_through_a_wrong_draft_and_a_snapshot(step):
    text, other = recurrence.TEXT, recurrence.OTHER
    expected = np.array(list(recurrence.reference(text)))
    np.testing.assert_allclose(
        step((np.vstack([text[:3], other[3:]]), 0, 4, (0, 0), (1, 0)))[:3], expected[:3], atol=2e-6
    )
    np.testing.assert_allclose(step((text, 3, 7, (1, 0), (5, 1), (7, 0))), expected[3:7], atol=2e-6)
    both = step((text, 5, 6, (5, 1), (6, 2)), (text, 7, 8, (7, 0), (8, 0)))
    np.testing.assert_allclose(both, expected[[5, 7]], atol=2e-6)


def test_a_delta_net_on_a_whole_prompt(real, step):
    expected = list(recurrence.reference(recurrence.TEXT))
    np.testing.assert_allclose(recurrence.whole(step, recurrence.TEXT), expected, atol=2e-6)


def test_launches_that_overlap_give_the_bits_of_launches_in_turn(real, card, backend, monkeypatch):
    """Layers share their buffers, so a kernel that read or wrote too early would show."""
    x, heads = np.random.default_rng(0).standard_normal((70, 4096), np.float32), Heads(32, 32, 1, 0, 128, 0.1)
    matrices = backend.allocate([MatrixShape(name, 4096, 4096) for name in ("q4_0", "bf16")])
    for matrix in matrices:
        backend.place(matrix, 0, 0, matrix.format.pack(random_weights(matrix.format.name, 4096, 4096)[0]))

    def results():
        ops, gain = backend.record(4096, Capacity(70, 1, 3, 70, exact=False), 0, 1), np.full(4096, 0.01, np.float32)
        hidden = ops.inputs()
        for _ in range(16):
            key, value = ops.linear(ops.rms_norm(hidden, gain, 1e-5), *matrices)
            attended = ops.attend(key, ops.store(key, value, heads), heads)
            hidden = ops.add(hidden, ops.linear(attended, matrices[0])[0])
            ops.forget()
        program, steps = ops.finish(hidden), 20 * (70, 1, 3, 7, 19)
        batches = (Batch((Run(70 - rows, rows, (0, 1, 2)),), x[:rows], ()) for rows in steps)
        return np.vstack([program.run(batch, None).copy() for batch in batches])

    overlapped = results()
    monkeypatch.setattr(card, "_overlaps", False)
    assert np.isfinite(overlapped).all()
    np.testing.assert_array_equal(overlapped, results())
