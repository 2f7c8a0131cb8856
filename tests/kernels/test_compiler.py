import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import swarm_kernels
from swarm_kernels.cpu import compiler, rowwise

SCRIPT = """
import sys, numpy as np
from pathlib import Path
from swarm_kernels.cpu import rowwise
from swarm_kernels.cpu.compiler import Compiler
x = np.ones(32, np.float32)
Compiler(Path(sys.argv[1])).call(rowwise.gated, 1, x, x.copy(), 32, activation="silu")
print(x[0])
"""


def test_compiled_code_is_reused_until_any_kernel_source_changes(tmp_path):
    sources, cache = tmp_path / "swarm_kernels", tmp_path / "cache"
    shutil.copytree(Path(swarm_kernels.__file__).parent, sources, ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        value = float(subprocess.check_output([sys.executable, "-c", SCRIPT, cache], env=environment))
        return round(value, 4), {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}

    value, files = first = run()
    assert (value, len(files)) == (0.7311, 1)  # 1 / (1 + e^-1)
    assert run() == first
    helper = sources / "floats.py"  # not the kernel's own file, which is all that numba would look at
    helper.write_text(helper.read_text().replace("LOG2_E = 1 /", "LOG2_E = 2 /"))
    assert run()[0] == 0.8808  # 1 / (1 + e^-2)


@pytest.fixture
def silu_of_one(monkeypatch):
    """As a process that has just started would compute it."""

    def silu_of_one(folder):
        monkeypatch.setattr(compiler, "_compiled", {})
        x = np.ones(32, np.float32)
        compiler.Compiler(folder).call(rowwise.gated, 1, x, x.copy(), 32, activation="silu")
        return round(float(x[0]), 4)

    return silu_of_one


@pytest.mark.parametrize(("pattern", "size"), [("*.nbi", 0), ("*.nbc", 100)])
def test_a_cache_file_that_was_cut_short_is_made_again(tmp_path, silu_of_one, pattern, size):
    silu_of_one(tmp_path)
    (file,) = tmp_path.rglob(pattern)
    os.truncate(file, size)
    assert silu_of_one(tmp_path) == silu_of_one(tmp_path) == 0.7311
    assert file.stat().st_size > size


def test_kernels_run_without_a_cache_folder(tmp_path, silu_of_one):
    (tmp_path / "file").touch()
    assert silu_of_one(tmp_path / "file" / "kernels") == 0.7311
