"""Reads the header of a GGUF file on the hub, and none of its weights."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from numpy.typing import NDArray

from swarm.checkpoints.gguf_header import MAGIC, MAX_HEADER_BYTES, Header, read_header
from swarm.checkpoints.mapped import MappedFile
from swarm.errors import ModelError

_ONES = np.ones(4096, np.float32).view(np.uint8)


@dataclass(frozen=True)
class _ArrivingFile(MappedFile):
    """A map of plain memory, which fills from the network only as far as it is read."""

    chunks: Iterator[bytes]
    size_bytes: int

    def need(self, size: int) -> None:
        while self.content.tell() < size:
            if not self.content.write(next(self.chunks, b"")[: len(self.content) - self.content.tell()]):
                raise ModelError(f"{self.path} on the hub has no whole GGUF header; use another file or repository")

    def rows_at(self, offset: int, rows: int, row_bytes: int) -> NDArray[np.uint8]:
        """Blanks. One short row may be RoPE's factors, which are checked, so it holds ones."""
        if offset + rows * row_bytes > self.size_bytes:
            raise ModelError(f"{self.path} on the hub is cut short; use another file or repository")
        if rows == 1 and row_bytes <= len(_ONES):
            return _ONES[None, :row_bytes]
        return np.broadcast_to(np.uint8(0), (rows, row_bytes))


def preview_part(
    repository: str, file: str, commit: str | None, size_bytes: int, timeout_seconds: float
) -> tuple[MappedFile, Header]:
    url = hf_hub_url(repository, file, revision=commit)
    headers = build_hf_headers() | {"Range": f"bytes=0-{MAX_HEADER_BYTES - 1}"}
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout_seconds) as response:
        hf_raise_for_status(response)
        content = mmap.mmap(-1, MAX_HEADER_BYTES)
        arriving = _ArrivingFile(Path(repository, file), content, url, lambda: None, response.iter_bytes(), size_bytes)
        arriving.need(len(MAGIC))
        return arriving, read_header(arriving)
