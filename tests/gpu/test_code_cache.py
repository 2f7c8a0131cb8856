"""The cache of a card's machine code, around a stand-in for the assembler that counts its calls."""

import os
from unittest.mock import Mock

import pytest

from swarm_kernels.cuda import compiler
from swarm_kernels.cuda.card import Launch

pytestmark = pytest.mark.cuda

CODE = b"some machine code"


@pytest.fixture
def assemble(monkeypatch):
    monkeypatch.setattr(compiler, "to_ptx", Mock())
    monkeypatch.setattr(compiler, "assemble", Mock(return_value=CODE))
    return compiler.assemble


def code(folder):
    return compiler.Compiler((8, 6), folder).code(Launch(code, {}, (1, 1, 1), 32, ()))


@pytest.mark.parametrize("size", [0, 12])
def test_code_is_reused_unless_its_file_was_cut_short(tmp_path, assemble, size):
    assert (code(tmp_path), code(tmp_path), assemble.call_count) == (CODE, CODE, 1)
    (file,) = tmp_path.rglob("*.cubin")
    os.truncate(file, size)
    assert (code(tmp_path), code(tmp_path), assemble.call_count) == (CODE, CODE, 2)


def test_kernels_compile_without_a_cache_folder(tmp_path, assemble):
    (tmp_path / "file").touch()
    assert code(tmp_path / "file" / "kernels") == CODE
