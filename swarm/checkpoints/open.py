"""From what the user calls a model to its checkpoint."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.checkpoints.files import readable
from swarm.checkpoints.folder import open_folder
from swarm.checkpoints.gguf import open_gguf
from swarm.errors import ModelError

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<gguf_type>\w+))?", re.ASCII)


def open_checkpoint(model: str | os.PathLike[str], notify: Callable[[str], None] = lambda message: None) -> Checkpoint:
    """Open a folder, a GGUF file, a hub id, or `owner/repo:TYPE` for a GGUF file on the hub.

    A path that exists wins over a hub id. `notify` is told the size of a download before it starts.
    """
    with readable(model):
        return _open(model, notify)


def _open(model: str | os.PathLike[str], notify: Callable[[str], None]) -> Checkpoint:
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path's own method raises on an unknown user)
    if path.is_dir():
        folder = path.absolute()
        return open_folder(folder, folder.name)
    if path.is_file():
        return open_gguf(path, path.name.removesuffix(".gguf"))

    hub_id = _HUB_ID.fullmatch(model) if isinstance(model, str) and not model.endswith(".gguf") else None
    if hub_id is None:
        raise ModelError(f"There is no file or folder {path}; check the path, or give a hub id such as owner/model")

    from swarm.checkpoints.hub import open_hub_folder, open_hub_gguf

    if hub_id["gguf_type"]:
        return open_hub_gguf(hub_id["repository"], hub_id["gguf_type"].upper(), notify)
    return open_hub_folder(hub_id["repository"], notify)
