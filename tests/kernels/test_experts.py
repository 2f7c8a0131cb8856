import numpy as np
import pytest

from swarm_kernels.backend import MatrixShape, Routing
from swarm_kernels.formats import FORMATS
from swarm_kernels.program import Rows

EXPERTS, OUTPUTS, WIDTH = 19, 96, 64
rng = np.random.default_rng(0)
WEIGHTS = rng.normal(size=(EXPERTS, OUTPUTS, WIDTH)).astype(np.float32)
BIASES, GAINS = np.float32(rng.normal(size=(EXPERTS, OUTPUTS))), np.float32(rng.uniform(0.5, 1, EXPERTS))


@pytest.fixture
def mixture(backend, compute):
    def mixture(x, scores, routing, weights=WEIGHTS):
        (matrix,) = backend.allocate([MatrixShape("f32", EXPERTS * OUTPUTS, WIDTH)])
        backend.place(matrix, 0, 0, FORMATS["f32"].pack(weights.reshape(-1, WIDTH, 1).view(np.uint8)))
        padded = np.pad(scores, [(0, 0), (0, 32 - EXPERTS)]).astype(np.float32)

        def forward(ops, rows):
            copies = ops.dispatch(rows, Rows(padded, rows.used), routing, GAINS)
            return ops.combine(ops.add_bias(ops.linear(copies, matrix)[0], BIASES.ravel()))

        return compute(forward, x)

    return mixture


@pytest.mark.parametrize(("chosen", "normalized"), [(1, False), (3, True), (4, False), (EXPERTS, True)])
def test_a_mixture_matches_numpy_and_each_row_alone(mixture, chosen, normalized):
    x, scores = rng.normal(size=(70, WIDTH)), rng.normal(size=(70, EXPERTS)) - 5  # below the padding's zeros
    shares = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    shares[shares < np.sort(shares)[:, [-chosen]]] = 0
    shares /= shares.sum(axis=1, keepdims=True) if normalized else 1
    result = mixture(x, scores, routing := Routing(EXPERTS, chosen, normalized))
    expected = np.einsum("re,eoi,ri->ro", shares * GAINS, WEIGHTS, x) + shares * GAINS @ BIASES
    np.testing.assert_allclose(result, expected, atol=2e-5)
    np.testing.assert_array_equal(mixture(x[41:42], scores[41:42], routing), result[41:42])


def test_experts_that_nobody_chose_and_a_neighbours_nan_change_nothing(mixture):
    x, scores, routing = (
        rng.normal(size=(3, WIDTH)),
        np.tile(np.arange(EXPERTS, dtype=float), (3, 1)),
        Routing(EXPERTS, 2),
    )
    expected, weights = mixture(x, scores, routing), WEIGHTS.copy()
    weights[:-2], scores[1] = np.nan, np.nan
    result = mixture(x, scores, routing, weights)
    np.testing.assert_array_equal(result[[0, 2]], expected[[0, 2]])
    assert np.isnan(result[1]).all()
