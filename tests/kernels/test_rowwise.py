import ml_dtypes
import numpy as np
import pytest

from swarm_kernels.backend import ACTIVATIONS, Batch, Capacity, Run
from swarm_kernels.cpu import rowwise
from swarm_kernels.cpu.compiler import Compiler
from swarm_kernels.program import Rows

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "width", "size"), [(1, 32, 1.0), (19, 72, 1e15), (3, 576, 1e-12), (2, 40, 0.0)])
def test_rms_norm(compute, rows, width, size):
    x, gain = rng.normal(size=(rows, width)) * size, rng.normal(size=width).astype(np.float32)
    result = compute(lambda ops, rows: ops.rms_norm(rows, gain, 1e-5), x)
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * gain
    np.testing.assert_allclose(result[:, :width], expected, rtol=1e-6)
    assert not result[:, width:].any()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gated(compute, activation):
    gate = (
        np.concatenate([rng.normal(size=346) * 8, [0, -80, 80, -1e30, 1e30, 1e-30]]).astype(np.float32).reshape(11, 32)
    )
    up = rng.normal(size=gate.shape).astype(np.float32) * (5 if activation == "clamped" else 1)
    result = compute(lambda ops, rows: ops.gated(rows, Rows(up, rows.used), activation), gate)
    x = gate.astype(np.float64)
    expected = {
        "silu": x * (1 + np.tanh(x / 2)) / 2 * up,
        "gelu": x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2 * up,
        "sigmoid": (1 + np.tanh(x / 2)) / 2 * up,
        "clamped": x.clip(max=7) * (1 + np.tanh(0.851 * x.clip(max=7))) / 2 * (up.clip(-7, 7) + 1),
    }
    np.testing.assert_allclose(result, expected[activation], rtol=1e-5, atol=1e-7)


def test_soft_cap_and_weigh(compute):
    x, scores = rng.normal(size=(2, 9, 32)).astype(np.float32) * np.float32([40, 3])[:, None, None]
    np.testing.assert_allclose(compute(lambda ops, rows: ops.soft_cap(rows, 30.0), x), 30 * np.tanh(x / 30), atol=1e-5)
    weighed = compute(lambda ops, rows: ops.weigh(rows, Rows(scores, rows.used)), x)
    np.testing.assert_allclose(weighed, x / (1 + np.exp(-scores[:, :1])), rtol=1e-5)


@pytest.mark.parametrize(("pairs", "start"), [(16, 0), (48, 131_000)])
def test_rope(compute, pairs, start):
    x, frequencies = rng.normal(size=(9, 3, 2, pairs)), (1e4 ** -np.linspace(0, 1, pairs)).astype(np.float32)
    result = compute(lambda ops, rows: ops.rotate(rows, tuple(frequencies)), x.reshape(9, -1), start)
    angles = np.arange(start, start + 9, dtype=np.float32)[:, None, None] * frequencies
    turned = (x[:, :, 0] + 1j * x[:, :, 1]) * np.exp(1j * angles.astype(np.float64))
    np.testing.assert_allclose(result, np.stack([turned.real, turned.imag], axis=2).reshape(9, -1), atol=1e-6)


def test_float16_rounds_to_nearest_even_and_saturates(isa, swarm_home):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate([halves[1:], -(halves[1:] + halves[:-1]) / 2, [1e9, np.nan]]).astype(np.float32)
    out = np.empty(len(x), np.float16)
    Compiler(swarm_home / "kernels").call(rowwise.narrow, 1, x, out, len(x), isa=isa)
    np.testing.assert_array_equal(out, x.clip(-65504, 65504).astype(np.float16))


@pytest.mark.parametrize("exact", [True, False])
def test_partial_sums_add_in_rank_order_and_keep_outliers(backend, exact):
    wire = np.float32 if exact else ml_dtypes.bfloat16
    x, *partials = (rng.normal(size=(4, 5, 64)) * 10.0 ** rng.integers(-3, 9, (4, 5, 64))).astype(np.float32)

    def gather(parts, _):
        parts[0], parts[2] = (partials[rank].astype(wire).view(parts.dtype).ravel() for rank in (0, 2))
        return 3

    ops = backend.record(64, Capacity(8, 8, 1, 32, exact), rank=1, devices=3)
    summed = ops.all_reduce(Rows(partials[1].copy(), ops.inputs().used))
    program = ops.finish(ops.keep_output_rows(ops.add(ops.inputs(), summed)))
    total = sum(each.astype(wire).astype(np.float32) for each in partials).astype(wire).astype(np.float32)
    np.testing.assert_array_equal(program.run(Batch((Run(0, 5, (0,)),), x, (4, 1)), gather), (x + total)[[4, 1]])
