"""cache, doctor, service and leave, on a machine that is not paired."""

import socket

from nodes.programs import finished, refusal, root, root_json
from swarm import Swarm


def test_cache_lists_by_model_and_never_prunes_what_runs(model, workers):
    def listed():
        return {each["name"]: each for each in root_json("cache")["models"]}

    title = f"{model.name} (q8_0)"
    with Swarm(model, workers=workers.split(",")[0]):
        root("cache", "prune", model.name)
        assert f"{title}, in use" in finished("swarm-worker", "cache").stdout
    with Swarm(model, workers=workers.split(",")[0], quant="none"):  # so the first job is surely over
        root("cache", "prune", title.upper())
    assert title not in listed()
    assert "no cached model" in refusal("cache", "prune", "no such model")


def test_a_limit_is_stored_and_leave_removes_everything(tmp_path):
    home = {"env": {"SWARM_HOME": str(tmp_path)}}
    for name in "cache/units/0a", "cache/kernels/other version/code", "key", "key-1.old", "paused", "notes.txt":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("0" * 2000)
    assert "not a size" in refusal("cache", "limit", "lots", **home)
    assert "has no unit" in refusal("cache", "limit", "50", **home)
    assert root_json("cache", "limit", "1kB", **home) == {"models": [], "kernel_bytes": 2000, "limit_bytes": 1000}
    assert root_json("cache", "prune", **home) == {"models": [], "kernel_bytes": 0, "limit_bytes": 1000}
    assert finished("swarm-worker", "leave", **home).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_leave_spares_other_files_on_the_disk_that_holds_the_cache(tmp_path):
    disk, home, theirs = tmp_path / "disk", tmp_path / "home", {"photos/a.jpg", "models/mine.gguf"}
    for name in *theirs, "units/0a", "models/0123456789abcdef", "speeds/0b/0c":
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).touch()
    home.mkdir()
    (home / "cache").symlink_to(disk)
    assert finished("swarm-worker", "leave", env={"SWARM_HOME": str(home)}).returncode == 0
    assert {path.relative_to(disk).as_posix() for path in disk.rglob("*") if path.is_file()} == theirs


def test_doctor_examines_the_workers_named(workers):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = finished("swarm-root", "doctor", f"127.0.0.1:{deaf.getsockname()[1]}", "--workers", workers)
    assert result.returncode == 1
    assert "not paired" in result.stdout and "start swarm-worker" in result.stdout
    assert result.stdout.count(") answers\n") == 2


def test_a_service_can_be_seen_first_and_needs_pairing():
    assert "swarm" in finished("swarm-worker", "service", "install", "--print").stdout
    assert "has not joined" in refusal("service", "install", program="swarm-worker", env={"PATH": ""})


def test_options_before_a_command_are_not_ignored():
    assert "after `join KEY`" in refusal("--name", "pi", "cache", program="swarm-worker")
