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
