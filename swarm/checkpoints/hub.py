"""A model on the Hugging Face hub, from the shared cache if it is complete there.

The cache's documented layout is read directly: importing huggingface_hub's client takes longer than opening a model.
"""

from collections.abc import Callable
from pathlib import Path

from huggingface_hub import constants

from swarm.checkpoints.folder import CONFIG, weight_files
from swarm.checkpoints.hub_files import TOKENIZER_CONFIG, TOKENIZERS, HubId, find_gguf
from swarm.errors import ModelError


def fetch(model: HubId, notify: Callable[[str], None]) -> Path:
    """Its folder, or its first GGUF file."""
    for age, snapshot in enumerate(_snapshots(model.repository)):
        if path := _find(model, snapshot):
            if age:
                notify(f"Using {model} as cached at commit {snapshot.name[:7]}, which is not the hub's latest")
            return path
    from swarm.checkpoints.download import download_folder, download_gguf

    return download_gguf(*model, notify) if model.gguf_type else download_folder(model.repository, notify)


def is_cached(model: HubId) -> bool:
    return any(_find(model, snapshot) for snapshot in _snapshots(model.repository))


def _snapshots(repository: str) -> list[Path]:
    """The main branch's and then, newest first, those of no other branch or tag.

    A program that fetches any one file moves `main` to the hub's latest commit, and leaves the other files behind.
    """
    cache = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    commits = {ref: ref.read_text().strip() for ref in (cache / "refs").rglob("*") if ref.is_file()}
    if not (main := commits.get(cache / "refs" / "main")):
        return []
    earlier = (each for each in cache.glob("snapshots/*") if each.name not in commits.values())
    return [cache / "snapshots" / main, *sorted(earlier, key=lambda each: -each.stat().st_mtime)]


def _find(model: HubId, snapshot: Path) -> Path | None:
    """A file appears in a snapshot only once it is whole."""
    files = {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}
    if not model.gguf_type:
        return snapshot if _is_complete(snapshot, files) else None
    parts = find_gguf(*model, files)
    return snapshot / parts[0] if parts and files.issuperset(parts) else None


def _is_complete(snapshot: Path, files: set[str]) -> bool:
    try:
        weight_files(str(snapshot), snapshot, files)
    except ModelError:
        return False
    return files >= {CONFIG, TOKENIZER_CONFIG} and not files.isdisjoint(TOKENIZERS)
