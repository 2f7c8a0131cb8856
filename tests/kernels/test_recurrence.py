import numpy as np
import pytest

from swarm_kernels.backend import UNSETTLED_ROWS, Batch, Capacity, DeltaWeights, Heads, Run, State, pages_for

HEADS, TAPS, LENGTH = Heads(3, 2, 3, 2, 64, 0.125), 4, 70
KV_HEADS, WIDTHS = [0, 1, 1], [128, 128, 192, 5, 5]  # of queries, keys, values, decays and write strengths
rng = np.random.default_rng(0)
FILTERS = tuple(rng.normal(size=(width, TAPS)).astype(np.float32) for width in WIDTHS[:3])
WEIGHTS = DeltaWeights(FILTERS, np.float32([-0.02, -1, -16]), (4, 0, 2))
TEXT, OTHER = rng.normal(size=(2, LENGTH, sum(WIDTHS))).astype(np.float32) * 2


def reference(inputs):
    *parts, decay, write = np.split(inputs.astype(np.float64), np.cumsum(WIDTHS)[:-1], axis=1)
    windows = (np.lib.stride_tricks.sliding_window_view(np.pad(x, [(TAPS - 1, 0), (0, 0)]), TAPS, 0) for x in parts)
    mixed = ((window * taps).sum(axis=2) for window, taps in zip(windows, FILTERS, strict=True))
    query, key, value = ((x / (1 + np.exp(-x))).reshape(LENGTH, -1, HEADS.size) for x in mixed)
    query, key = (x[:, KV_HEADS] / np.sqrt((x * x).sum(axis=2) + 1e-6)[:, KV_HEADS, None] for x in (query, key))
    kept = np.exp(WEIGHTS.rates * np.logaddexp(0, decay[:, WEIGHTS.columns]))
    strength, memory = 1 / (1 + np.exp(-write[:, WEIGHTS.columns])), np.zeros((HEADS.count, HEADS.size, HEADS.size))
    for t in range(LENGTH):
        memory *= kept[t, :, None, None]
        memory += key[t, :, :, None] * strength[t, :, None, None] * (value[t, :, None] - key[t, :, None] @ memory)
        yield (HEADS.scale * query[t, :, None] @ memory).ravel()


@pytest.fixture
def step(backend):
    """Each part is (inputs, start, end, pairs of position and slot)."""
    ops = backend.record(32, Capacity(128, 1, 12, 96, True, recurrent=True), 0, 1)
    inputs = [ops.side_inputs(range(end - width, end)) for width, end in zip(WIDTHS, np.cumsum(WIDTHS), strict=True)]
    program = ops.finish(ops.recur(*inputs, HEADS, WEIGHTS))

    def step(*parts):
        runs = tuple(
            Run(start, end - start, (0,) * pages_for(end), (), tuple(State(*each) for each in states))
            for _, start, end, *states in parts
        )
        side = np.vstack([text[start:end] for text, start, end, *_ in parts])
        return program.run(Batch(runs, np.zeros((len(side), 32), np.float32), (), side), None).copy()

    return step


def whole(step, text):
    return step((text, 0, LENGTH, (0, 5), (LENGTH, 5)))


def test_it_matches_numpy_and_rounds_alike_a_row_at_a_time(step):
    np.testing.assert_allclose(whole(step, TEXT), list(reference(TEXT)), atol=2e-6)
    rows = [step((OTHER, t, t + 1, (t, 1), (t + 1, 1)), (TEXT, t, t + 1, (t, 5), (t + 1, 5)))[1] for t in range(LENGTH)]
    np.testing.assert_array_equal(rows, whole(step, TEXT))


def test_two_sequences_go_on_from_a_snapshot_after_its_maker_has_moved_on(step):
    branch = np.vstack([TEXT[:32], OTHER[32:]])
    step((TEXT, 0, 2, (0, 0), (2, 0)))
    step((TEXT, 2, 60, (2, 0), (32, 1), (60, 0)))
    both = step((TEXT, 32, LENGTH, (32, 1), (LENGTH, 2)), (branch, 32, LENGTH, (32, 1), (LENGTH, 3)))
    np.testing.assert_array_equal(both, np.vstack([whole(step, TEXT)[32:], whole(step, branch)[32:]]))


@pytest.mark.parametrize("settled", [0, 1, 30])
@pytest.mark.parametrize("right", [0, 1, UNSETTLED_ROWS])
def test_a_wrong_draft_is_undone_and_a_right_one_kept(step, settled, right):
    start, expected = settled + right, whole(step, TEXT)
    step((np.vstack([TEXT[:start], OTHER[start:]]), 0, settled + UNSETTLED_ROWS, (0, 0), (settled, 0)))
    after = step((TEXT, start, LENGTH, (settled, 0), (settled + 1, 1), (LENGTH, 0)))
    np.testing.assert_array_equal(after, expected[start:])
    from_snapshot = step((TEXT, settled + 1, LENGTH, (settled + 1, 1), (LENGTH, 2)))
    np.testing.assert_array_equal(from_snapshot, expected[settled + 1 :])


@pytest.mark.parametrize(
    "states",
    [
        [(20, 0)],
        [(20, 0), (40, 6)],
        [(20, -1), (40, 0)],
        [(21, 0), (40, 0)],
        [(7, 0), (40, 0)],
        [(20, 0), (41, 0)],
        [(20, 0), (27, 0)],
        [(20, 0), (99, 1), (40, 0)],
        [(20, 0), (30, 0), (40, 0)],
        [(20, 4), (40, 0)],
    ],
)
def test_impossible_states_are_refused(step, states):
    with pytest.raises(ValueError, match="state"):
        step((TEXT, 20, 40, *states), (TEXT, 0, 1, (0, 4), (1, 4)))


def test_a_step_without_its_side_inputs_is_refused(step):
    with pytest.raises(ValueError, match="side inputs"):
        step((TEXT[:, 1:], 0, 1, (0, 0), (1, 0)))
