"""What the cache keeps and what it lets go."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from swarm.home import cache_folder
from swarm.stored import Stored
from swarm.worker import cache
from swarm.worker.store import UnitStore
from swarm_tools.caches import cached_models, prune

DATA = memoryview(bytes(984))  # a file of 1000 bytes


@pytest.fixture(autouse=True)
def room_for_four_units(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path))
    Stored(cache_limit=4000).save()


def job(letters, title="model"):
    """Loads a unit for each letter, after an hour has passed for all the others."""
    for path in cache_folder("units").glob("*"):
        os.utime(path, (path.stat().st_mtime - 3600,) * 2)
    keys = [letter.encode() for letter in letters]
    with closing(UnitStore(title)) as store:
        store.hold(keys)
        missing = [key for key in keys if not store.read(key, memoryview(bytearray(len(DATA))))]
        store.make_room(dict.fromkeys(missing, len(DATA)))
        for key in missing:
            store.write(key, DATA)


def kept():
    return "".join(sorted(bytes.fromhex(name).decode() for name in cache.unit_files()))


def another_job(pid, letters, size=0):
    cache.write_record(cache_folder("jobs") / str(pid), {letter.encode().hex(): size for letter in letters})


def test_the_least_recently_used_go_first():
    for letters in "ab", "c", "d", "a", "ef":
        job(letters)
    assert kept() == "adef"


def test_a_job_larger_than_the_limit_keeps_what_it_has():
    job("ef")
    job("abcdef")
    assert kept() == "abef"


def test_another_running_jobs_units_and_room_are_left_to_it():
    job("ab")
    another_job(os.getppid(), "abx", size=1000)
    job("cde")
    assert kept() == "abc"
    assert prune() == 1000 and kept() == "ab"


def test_a_dead_workers_job_holds_nothing():
    job("ab")
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        another_job(dead.pid, "ab")
    job("cdef")
    assert kept() == "cdef"


def test_a_tenth_of_the_disk_stays_free(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=100_000, free=12_500))
    job("abcd")
    assert kept() == "ab"


def test_kernels_unused_for_a_month_go():
    for name in "old", "new":
        (cache_folder("kernels") / name).mkdir(parents=True)
    os.utime(cache_folder("kernels") / "old", (0, 0))
    job("a")
    assert [path.name for path in cache_folder("kernels").iterdir()] == ["new"]


def test_models_are_listed_and_pruned_by_name():
    for letters, title in ("a", "Llama"), ("b", "Llama"), ("c", "Qwen"):
        job(letters, title)
    assert [(model.title, model.size_bytes) for model in cached_models()] == [("Qwen", 1000), ("Llama", 2000)]
    assert prune("llama") == 2000 and kept() == "c"
