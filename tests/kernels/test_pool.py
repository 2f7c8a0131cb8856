import time

import numpy as np
import psutil
import pytest

from swarm_kernels.cpu.compiler import Compiler, Variant, to_word
from swarm_kernels.cpu.pool import Pool
from swarm_kernels.cpu.replay import Grid
from swarm_kernels.vector import loop


def add_mirrored(task, source, target, last, columns):
    """Reads what another thread wrote in the operation before."""
    for row in loop(task.first_row, task.end_row):
        cell = row * columns + task.column
        target[cell] = (target[cell] + source[last - cell] + 1) % 1009


@pytest.fixture
def compiler(swarm_home):
    return Compiler(swarm_home / "kernels")


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_task_runs_once_and_after_the_operation_before(compiler, threads):
    cells, rows = np.zeros((2, 37 * 5), np.int64), np.array([37])
    calls = [(cells[i % 2], cells[1 - i % 2], 37 * 5 - 1, 5) for i in range(100)]
    address = compiler.address(Variant.of(add_mirrored, calls[0]))
    operations = np.array([Grid(rows, 3, 5).operation(address, list(map(to_word, call))) for call in calls])
    pool, expected = Pool(compiler, threads), np.zeros_like(cells)
    for _ in range(50):
        pool.replay(to_word(operations), 0, 100)
        for i in range(100):
            expected[1 - i % 2] = (expected[1 - i % 2] + expected[i % 2, ::-1] + 1) % 1009
    pool.close()
    np.testing.assert_array_equal(cells, expected)


def note_scratch(task, notes, counter):
    """Slowly, so that every thread gets some rows."""
    for _ in loop(0, 2000):
        counter[task.first_row] = counter[task.first_row] * 3 % 1009
    notes[task.first_row] = task.scratch.address


def test_threads_that_are_still_awake_get_the_scratch_memory_that_replaced_theirs(compiler):
    arguments = notes, _ = np.ones((2, 200), np.int64)
    address, rows = compiler.address(Variant.of(note_scratch, tuple(arguments))), np.array([200])
    operations, pool = np.array([Grid(rows, 1).operation(address, list(map(to_word, arguments)))]), Pool(compiler, 2)
    for size_bytes in range(4096, 50 * 4096, 4096):
        pool.reserve(size_bytes)
        pool.replay(to_word(operations), 0, 1)
        assert set(notes) <= set(map(to_word, pool._scratch))
    pool.close()


def test_idle_threads_fall_asleep(compiler):
    def busy_seconds():
        return sum(each.user_time + each.system_time for each in psutil.Process().threads() if each.id not in others)

    others = {each.id for each in psutil.Process().threads()}
    pool = Pool(compiler, 4)
    pool.replay(0, 0, 0)
    for _ in range(100):
        before = busy_seconds()
        time.sleep(0.3)
        if idle := busy_seconds() == before:
            break
    pool.close()
    assert idle
