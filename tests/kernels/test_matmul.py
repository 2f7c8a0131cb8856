import ml_dtypes
import numpy as np
import pytest

from support.blocks import HALVES, SEARCHED, dequantized, random_blocks, searched_values, set_scales
from swarm_kernels.backend import MatrixShape
from swarm_kernels.formats import FILE_FORMATS, FORMATS

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
NARROWED = [name for name in FORMATS if name.partition("/")[0] in HALVES and "/" in name]
EACH_KIND = {*FLOATS, "q8_0", "q4_0", "q4_k", "q6_k/64", "iq4_xs"}


def cases(*names):
    """A format takes seconds to compile. The rest of them are in the default run too, as whole models."""
    return [pytest.param(name, marks=() if name in EACH_KIND else pytest.mark.slow) for name in names]


def random_weights(name, rows, columns, fill=None):
    """A matrix as a file stores it, and its values according to NumPy or the gguf package."""
    rng, name = np.random.default_rng(0), name.partition("/")[0]
    if name in FLOATS:
        values = rng.normal(size=(rows, columns)).astype(FLOATS[name])
        return values.view(np.uint8).reshape(rows, columns, -1), values.astype(np.float64)
    stored = random_blocks(rng, name, rows, columns, fill)
    set_scales(name, stored, lambda shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 1, shape))  # subnormal too
    return stored, dequantized(name, stored).astype(np.float64)


def exactly_quantizable(rows, columns):
    """Activations that lose nothing as bytes, so that any error is the kernel's. The sum of each pair fits one too."""
    rng = np.random.default_rng(1)
    codes = rng.integers(-127, 128, (rows, columns // 32, 32))
    codes[..., 5] = 127
    codes[..., ::2] = (codes[..., ::2] + codes[..., 1::2]).clip(-127, 127) - codes[..., 1::2]
    return (codes * 2.0 ** rng.integers(-9, 3, (rows, columns // 32, 1))).reshape(rows, columns)


def as_bytes(x, name, isa):
    blocks = x.reshape(len(x), -1, 32)
    pairs = blocks[..., ::2] + blocks[..., 1::2] if isa.name == "avx2" and FORMATS[name].signed else blocks
    steps = np.abs(np.dstack([blocks, pairs])).max(axis=2, keepdims=True) / 127
    return (np.rint(blocks / steps) * steps).reshape(x.shape)


@pytest.fixture
def multiply(backend, compute):
    def multiply(name, stored, x):
        (matrix,) = backend.allocate([MatrixShape(name, len(stored), x.shape[1])])
        backend.place(matrix, 0, 0, FORMATS[name].pack(stored))
        return compute(lambda ops, rows: ops.linear(rows, matrix)[0], x)[:, : len(stored)]

    return multiply


def assert_product(result, x, weights):
    """Within float32 rounding of the sum's terms."""
    assert np.all(np.abs(result - x @ weights.T) <= 2e-6 * (np.abs(x) @ np.abs(weights.T)))


@pytest.mark.parametrize("name", cases(*FILE_FORMATS, *NARROWED))
def test_products_match_numpy_and_do_not_depend_on_the_row_count(multiply, name):
    stored, weights = random_weights(name, 80, 2304)
    x = exactly_quantizable(59, 2304)
    together = multiply(name, stored, x)
    assert_product(together, x, weights)
    for rows in (1, 2, 3, 4, 5, 7, 13, 39, 40, 41, 44):
        np.testing.assert_array_equal(multiply(name, stored, x[-rows:]), together[-rows:])


@pytest.mark.parametrize("name", cases(*HALVES, *NARROWED))
@pytest.mark.parametrize("fill", [0x00, 0x7F, 0x80, 0xFF])
def test_extreme_codes_do_not_overflow(multiply, isa, name, fill):
    stored, weights = random_weights(name, 16, 256, fill)
    for rows in (2, 42):
        x = np.resize([[127.0], [-127.0]], (rows, 1)) * np.full(256, 2.0**40)
        assert_product(multiply(name, stored, x), as_bytes(x, name, isa), weights)


@pytest.mark.parametrize("name", cases(*SEARCHED))
def test_products_in_our_own_formats_match_numpy(multiply, name):
    rng, format = np.random.default_rng(0), FORMATS[name]
    stored = rng.integers(0, 256, (32, 512 // format.stored_columns, format.stored_bytes), np.uint8)
    stored[..., :2].view(np.float16)[:] = rng.normal(size=(*stored.shape[:2], 1))
    stored[..., -format.stored_columns :] %= 2**format.bits
    for x in exactly_quantizable(3, 512), exactly_quantizable(41, 512):
        assert_product(multiply(name, stored, x), x, searched_values(name, stored))


@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_activations_are_rounded_to_the_nearest_of_255_steps(multiply, isa, name):
    stored, weights = random_weights(name, 16, 96)
    x = np.random.default_rng(2).normal(size=(3, 96)).astype(np.float32)
    assert_product(multiply(name, stored, x), as_bytes(x, name, isa), weights)


@pytest.mark.parametrize("name", ["q4_0", "f16"])
def test_zeros_stay_zero_and_nan_stays_visible(multiply, name):
    x = np.zeros((2, 64))
    x[1, 40] = np.nan
    result = multiply(name, random_weights(name, 16, 64)[0], x)
    assert not result[0].any()
    assert np.isnan(result[1]).all()


@pytest.mark.parametrize("name", ["q4_0", "f16"])
@pytest.mark.parametrize("rows", [1, 41])
def test_a_matrix_without_columns_gives_zeros(backend, compute, name, rows):
    up, down = backend.allocate([MatrixShape(name, 0, 32), MatrixShape(name, 32, 0)])
    result = compute(lambda ops, x: ops.linear(ops.linear(x, up)[0], down)[0], np.ones((rows, 32)))
    np.testing.assert_array_equal(result, np.zeros((rows, 32)))


@pytest.mark.parametrize("name", FILE_FORMATS)
def test_decoding_equals_the_reference(name):
    stored, weights = random_weights(name, 4, 512)
    np.testing.assert_array_equal(FORMATS[name].decode(stored.reshape(-1, stored.shape[2])).reshape(4, 512), weights)


@pytest.mark.parametrize("name", HALVES)
def test_packing_takes_no_more_bytes_than_the_file(name):
    stored, _ = random_weights(name, 16, 512)
    assert FORMATS[name].pack(stored).nbytes == stored.nbytes
