"""A model on the Hugging Face hub, from the shared cache if it is complete there.

The cache's documented layout is read directly: importing huggingface_hub's client takes longer than opening a model.
"""

from collections.abc import Callable
from pathlib import Path

from huggingface_hub import constants

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.checkpoints.folder import CONFIG, open_folder, weight_files
from swarm.checkpoints.gguf import open_gguf
from swarm.checkpoints.hub_files import TOKENIZER_CONFIG, TOKENIZERS, find_gguf
from swarm.errors import ModelError


def open_hub_folder(repository: str, notify: Callable[[str], None]) -> Checkpoint:
    snapshot, files = _cached_snapshot(repository)
    if not _is_complete(snapshot, files):
        from swarm.checkpoints.download import download_folder

        snapshot = download_folder(repository, notify)
    return open_folder(snapshot, repository)


def open_hub_gguf(repository: str, gguf_type: str, notify: Callable[[str], None]) -> Checkpoint:
    if not (path := _cached_gguf(repository, gguf_type)):
        from swarm.checkpoints.download import download_gguf

        path = download_gguf(repository, gguf_type, notify)
    return open_gguf(path, f"{repository}:{gguf_type}")


def is_cached(repository: str, gguf_type: str | None) -> bool:
    return bool(_cached_gguf(repository, gguf_type)) if gguf_type else _is_complete(*_cached_snapshot(repository))


def _cached_gguf(repository: str, gguf_type: str) -> Path | None:
    snapshot, files = _cached_snapshot(repository)
    parts = find_gguf(repository, gguf_type, files)
    return snapshot / parts[0] if parts and files.issuperset(parts) else None


def _cached_snapshot(repository: str) -> tuple[Path, set[str]]:
    """The main branch's folder, and the files in it. A file appears there only once it is whole."""
    cache = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    ref = cache / "refs" / "main"
    if not ref.is_file():
        return cache, set()
    snapshot = cache / "snapshots" / ref.read_text().strip()
    return snapshot, {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}


def _is_complete(snapshot: Path, files: set[str]) -> bool:
    try:
        weight_files(str(snapshot), snapshot, files)
    except ModelError:
        return False
    return files >= {CONFIG, TOKENIZER_CONFIG} and not files.isdisjoint(TOKENIZERS)
