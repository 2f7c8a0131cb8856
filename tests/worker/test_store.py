"""What the cache keeps and what it lets go."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import xxhash

from support.daemons import wait_until
from swarm.home import cache_folder
from swarm.stored import Stored
from swarm.worker import cache, store
from swarm.worker.store import UnitStore
from swarm_tools.caches import cached_models, prune

DATA = memoryview(bytes(984))  # a file of 1000 bytes


@pytest.fixture(autouse=True)
def room_for_four_units(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path))
    Stored(cache_limit="4kB").save()


def job(letters, title="model"):
    """Loads a unit for each letter, after an hour has passed for all the others."""
    for path in cache_folder("units").glob("*"):
        os.utime(path, (path.stat().st_mtime - 3600,) * 2)
    keys = [letter.encode() for letter in letters]
    with closing(UnitStore(title)) as units:
        units.hold(keys)
        missing = [key for key in keys if not units.read(key, memoryview(bytearray(len(DATA))))]
        units.make_room(dict.fromkeys(missing, len(DATA)))
        for key in missing:
            units.write(key, DATA)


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


def test_two_stores_of_one_worker_each_hold_their_own():
    job("ab")
    with closing(UnitStore("model")) as first:
        first.hold([b"a"])
        job("c")
        assert prune() == 2000 and kept() == "a"


def test_a_job_from_before_a_power_cut_holds_nothing_though_its_id_is_in_use():
    job("ab")
    another_job(os.getpid(), "ab")
    os.utime(cache_folder("jobs") / str(os.getpid()), (1e9, 1e9))
    assert prune() == 2000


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


def test_a_stalled_disk_does_not_hold_up_a_push_and_no_half_unit_shows(monkeypatch):
    stall, replace = threading.Event(), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: stall.wait() and replace(*paths))
    monkeypatch.setattr(store, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(store, "_BACKLOG_BYTES", 1500)
    try:
        job("abcd")
        assert not (cache_folder("units") / b"a".hex()).exists()
    finally:
        stall.set()
    wait_until(lambda: sorted(cache.unit_files()) == [b"a".hex(), b"b".hex()])
    monkeypatch.setattr(store, "_PATIENCE_SECONDS", 60)
    job("abcd")
    assert kept() == "abcd"


def test_a_disk_that_fills_up_is_left_clean(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    job("ab")
    assert cache.unit_files() == {}


def test_a_frozen_worker_with_the_lock_does_not_hold_up_a_push(monkeypatch):
    monkeypatch.setattr(store, "_LOCK_SECONDS", 0.01)
    with cache.locked():
        job("ab")
    assert kept() == ""


def test_a_file_is_read_in_the_form_that_every_version_writes_and_only_under_its_own_key():
    cache_folder("units").mkdir(parents=True)
    for name in "61", "62":
        (cache_folder("units") / name).write_bytes(xxhash.xxh3_128_digest(b"aweights") + b"weights")
    units, into = UnitStore("model"), memoryview(bytearray(7))
    assert units.read(b"a", into) and into == b"weights"
    assert not units.read(b"b", into)
