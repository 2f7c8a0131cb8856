"""Lists and prunes this machine's cache, by model."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from swarm.errors import InputError
from swarm.home import cache_folder
from swarm.worker import cache


@dataclass(frozen=True)
class CachedModel:
    title: str
    units: frozenset[str]
    size_bytes: int
    used_at: float
    in_use: bool


def cached_models() -> list[CachedModel]:
    """The most recently used first."""
    files, held = cache.unit_files(), cache.held_units()
    records = filter(None, map(cache.read_record, cache.model_records()))
    groups = {record["title"]: files.keys() & record["units"] for record in records}
    groups["Other weights"] = files.keys() - set().union(*groups.values())
    models = (
        CachedModel(
            title,
            frozenset(units),
            sum(files[name].size_bytes for name in units),
            max(files[name].used_at for name in units),
            not units.isdisjoint(held),
        )
        for title, units in groups.items()
        if units
    )
    return sorted(models, key=lambda model: -model.used_at)


def kernel_bytes() -> int:
    return _size_bytes(cache_folder("kernels"))


def prune(part_of_title: str = "") -> int:
    """Removes those models' weights, except what a running job uses. Returns the bytes freed."""
    with cache.locked():
        chosen = [model for model in cached_models() if part_of_title.casefold() in model.title.casefold()]
        if part_of_title and not chosen:
            raise InputError(f"no cached model has {part_of_title!r} in its name: `cache` lists them")
        files = cache.unit_files()
        doomed = {name for model in chosen for name in model.units} - cache.held_units().keys()
        cache.remove_units(doomed)
    return sum(files[name].size_bytes for name in doomed)


def prune_kernels() -> int:
    """Removes those of other versions of swarm. Returns the bytes freed."""
    from swarm_kernels.cpu.compiler import fingerprint  # brings in numba, which listing does without

    before = kernel_bytes()
    for folder in set(cache_folder("kernels").glob("*")) - {cache_folder("kernels") / fingerprint()}:
        shutil.rmtree(folder, ignore_errors=True)
    return before - kernel_bytes()


def _size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
