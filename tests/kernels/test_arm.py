"""The kernel tests again, on emulated Raspberry Pis. Needs qemu-user-static, libc6-arm64-cross and micromamba."""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import platformdirs
import pytest

pytestmark = [pytest.mark.arm, pytest.mark.timeout(3000)]

PROJECT = Path(__file__).parents[2]
PACKAGES = "filelock gguf hypothesis ml_dtypes numba pytest pytest-timeout pytest-xdist xxhash"


@pytest.fixture(scope="module")
def arm():
    """A folder with an Arm Python and Arm wheels, kept between runs."""
    folder = platformdirs.user_cache_path("swarm-tests") / f"arm-{zlib.crc32(PACKAGES.encode()):x}"
    if not (folder / "ready").exists():
        conda = "micromamba create --yes --quiet --channel conda-forge --platform linux-aarch64 python=3.12 libstdcxx"
        subprocess.run([*conda.split(), "--prefix", folder / "python"], check=True)
        platforms = " ".join(f"--platform manylinux_2_{minor}_aarch64" for minor in (17, 27, 28))
        pip = f"-m pip install --quiet --upgrade --only-binary :all: --python-version 3.12 {platforms} {PACKAGES}"
        subprocess.run(
            [sys.executable, *pip.split(), "--platform", "manylinux2014_aarch64", "--target", folder / "site"],
            check=True,
        )
        (folder / "ready").touch()
    return folder


@pytest.mark.parametrize(
    ("name", "cpu", "features"), [("dotprod", "cortex-a76", "+neon,+dotprod"), ("neon", "cortex-a72", "+neon")]
)
def test_kernels_give_the_right_answers(arm, name, cpu, features):
    paths = os.pathsep.join(map(str, (arm / "site", PROJECT / "kernels")))
    environment = os.environ | {"PYTHONPATH": paths, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    emulator = "qemu-aarch64-static", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", arm / "python/bin/python3.12"
    ignored = (f"--ignore=tests/kernels/test_{name}.py" for name in ("arm", "compiler", "instructions", "pool"))
    tests = "-m", "pytest", "tests/kernels", *ignored, "-k", name
    subprocess.run([*emulator, *tests], cwd=PROJECT, env=environment, check=True)
