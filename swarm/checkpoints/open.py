"""From what the user calls a model to its checkpoint."""

import os
from collections.abc import Callable

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.checkpoints.config import Config
from swarm.checkpoints.files import expanded, read_json, readable
from swarm.checkpoints.folder import CONFIG, open_folder
from swarm.checkpoints.gguf import open_gguf
from swarm.checkpoints.hub_files import HubId
from swarm.checkpoints.outline import outline
from swarm.errors import ModelError


def open_checkpoint(model: str | os.PathLike[str], notify: Callable[[str], None] = lambda message: None) -> Checkpoint:
    """Open a folder, a GGUF file, a hub id, or `owner/repo:TYPE` for a GGUF file on the hub.

    A path that exists wins over a hub id. `notify` is told the size of a download before it starts.
    """
    with readable(model):
        return _open(model, notify)


def open_outline(model: str | os.PathLike[str]) -> Checkpoint:
    """For planning: as `open_checkpoint`, but config.json or a folder with it is enough, and no weights are fetched."""
    with readable(model):
        path = expanded(model)
        if (config := path if path.suffix == ".json" else path / CONFIG).is_file():
            return outline(Config(str(model), read_json(config)))
        return outline_before_download(model) or open_checkpoint(model)


def outline_before_download(model: str | os.PathLike[str]) -> Checkpoint | None:
    """None if nothing need be downloaded."""
    with readable(model):
        if expanded(model).exists() or not (hub_id := HubId.parse(model)):
            return None
        from swarm.checkpoints.hub import is_cached

        if is_cached(hub_id):
            return None
        from swarm.checkpoints.download import download_config, download_gguf_outline

        return download_gguf_outline(*hub_id) if hub_id.gguf_type else outline(download_config(hub_id.repository))


def _open(model: str | os.PathLike[str], notify: Callable[[str], None]) -> Checkpoint:
    path = expanded(model)
    if path.is_dir():
        folder = path.absolute()
        return open_folder(folder, folder.name)
    if path.is_file():
        return open_gguf(path, path.name.removesuffix(".gguf"))
    if not (hub_id := HubId.parse(model)):
        raise ModelError(f"There is no file or folder {path}; check the path, or give a hub id such as owner/model")
    from swarm.checkpoints.hub import fetch

    return (open_gguf if hub_id.gguf_type else open_folder)(fetch(hub_id, notify), str(hub_id))
