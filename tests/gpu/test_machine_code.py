"""What the simulator cannot show: that the kernels compile, and to what."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from swarm_kernels.cuda.card import BYTE_TENSORS, FLOAT_TENSORS, OLDEST, OVERLAPPING

pytestmark = pytest.mark.cuda

FLOATS, QUANTIZED = ["f32", "bf16"], ["s4/256", "q8_0", "q4_k", "q6_k", "q3_k", "iq4_xs/32", "mxfp4"]


def assembled(capability, *subjects):
    """In a process of its own, since one that simulates cannot compile."""
    command = sys.executable, Path(__file__).with_name("assemble.py"), *map(str, capability), *subjects
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "0"}
    reports = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    return {each["name"]: each for each in reports}


@pytest.fixture(scope="module", params=[(8, 6), OVERLAPPING], ids=str)
def generation(request):
    return request.param


@pytest.fixture(scope="module")
def kernels(generation):
    return assembled(generation, "operations", *FLOATS, *QUANTIZED)


def uses(kernel, part):
    return any(part in instruction for instruction in kernel["instructions"])


def test_every_kernel_assembles_and_takes_the_parameters_that_it_is_given(kernels):
    for name, kernel in kernels.items():
        assert kernel["is_loadable"] and kernel["parameter_bits"] == kernel["argument_bits"], name


def test_nothing_spills_and_only_a_log_and_large_angles_use_the_stack(kernels):
    assert not [name for name, kernel in kernels.items() if kernel["spill stores"]]
    assert {name for name, kernel in kernels.items() if kernel["stack"]} == {
        "each_element angles False",
        "_recur 128 4",
    }


def test_only_large_angles_take_float64(kernels):
    assert {name for name, kernel in kernels.items() if uses(kernel, "f64")} == {"each_element angles False"}


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_products_use_integer_instructions_and_wide_loads(kernels, name):
    for kernel in f"_shared_out {name} 1", f"_shared_out {name} 4":
        assert uses(kernels[kernel], "dp4a") and uses(kernels[kernel], "ld.global.v4")
    assert uses(kernels[f"_shared_out {name} 1"], "shfl.sync")
    assert uses(kernels[f"_tiled {name} 16 True"], "mma.sync")


def test_every_kernel_awaits_the_launches_that_it_may_overlap(kernels, generation):
    assert {uses(kernel, "griddepcontrol.wait") for kernel in kernels.values()} == {generation >= OVERLAPPING}


@pytest.mark.parametrize("capability", [OLDEST, BYTE_TENSORS, FLOAT_TENSORS])
def test_older_cards_get_only_instructions_that_they_have(capability):
    """Or the assembler would refuse them."""
    kernels = assembled(capability, "bf16", "q4_0")
    assert all(each["is_loadable"] for each in kernels.values())
    assert ("_widen uint16" in kernels) == (capability < FLOAT_TENSORS)
