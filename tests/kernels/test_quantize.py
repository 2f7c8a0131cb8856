import gguf
import ml_dtypes
import numpy as np
import pytest

from support.blocks import dequantized, gguf_type, searched_values
from swarm_kernels.cpu.quantize import Quantizer
from swarm_kernels.formats import FORMATS

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
WEIGHTS = np.random.default_rng(0).normal(size=(64, 512)).astype(np.float32)
EVEN = np.ones(512, np.float32)


@pytest.fixture(scope="module")
def error(swarm_home):
    quantizer = Quantizer(swarm_home / "kernels")

    def error(weights, target, source="f32", importance=EVEN):
        stored = weights.astype(FLOATS[source])[..., None].view(np.uint8)
        blocks = quantizer(stored, FORMATS[source], FORMATS[target], importance)
        return (dequantized if target == "q8_0" else searched_values)(target, blocks) - weights

    return error


def their_error(weights, name):
    return dequantized(name, gguf.quantize(weights, gguf_type(name))) - weights


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize(
    ("target", "theirs", "share"), [("q8_0", "q8_0", 1.005), ("s4/256", "q4_0", 0.96), ("s5/32", "q5_0", 0.96)]
)
def test_quantizing_loses_no_more_than_the_gguf_package(error, source, target, theirs, share):
    weights = WEIGHTS.astype(FLOATS[source]).astype(np.float32)
    weights[3] = 0
    ours = error(weights, target, source)
    assert np.linalg.norm(ours) <= share * np.linalg.norm(their_error(weights, theirs))
    assert not ours[3].any()


@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_the_size_of_the_weights_hardly_matters(error, size):
    weights = WEIGHTS * np.float32(size)
    assert np.linalg.norm(error(weights, "s4/256")) < np.linalg.norm(their_error(weights, "q4_0"))


def test_an_outlier_is_kept_and_spoils_only_its_own_group(error):
    weights = WEIGHTS.copy()
    weights[:, 5] = 30
    ours = error(weights, "s4/256")
    assert np.abs(ours[:, 5]).max() < 2
    assert np.linalg.norm(ours[:, 32:256]) < 1.05 * np.linalg.norm(their_error(weights, "q4_0")[:, 32:256])


def test_important_columns_get_smaller_errors(error):
    importance = EVEN.copy()
    importance[293] = 1000
    assert error(WEIGHTS, "s4/256", importance=importance)[:, 293].std() < error(WEIGHTS, "s4/256")[:, 293].std() / 2
