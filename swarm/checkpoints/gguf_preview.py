"""Reads the header of a GGUF file on the hub, and none of its weights."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from swarm.checkpoints.files import MappedFile
from swarm.checkpoints.gguf_header import MAGIC, MAX_HEADER_BYTES, Header, read_header
from swarm.errors import ModelError


@dataclass(frozen=True)
class _ArrivingFile(MappedFile):
    """A map of plain memory, which fills from the network only as far as it is read."""

    chunks: Iterator[bytes]

    def need(self, size: int) -> None:
        while self.content.tell() < size:
            if not self.content.write(next(self.chunks, b"")[: len(self.content) - self.content.tell()]):
                raise ModelError(f"{self.path} on the hub has no whole GGUF header; use another file or repository")


def preview_header(repository: str, file: str, commit: str | None, timeout_seconds: float) -> Header:
    url = hf_hub_url(repository, file, revision=commit)
    headers = build_hf_headers() | {"Range": f"bytes=0-{MAX_HEADER_BYTES - 1}"}
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout_seconds) as response:
        hf_raise_for_status(response)
        arriving = _ArrivingFile(Path(repository, file), mmap.mmap(-1, MAX_HEADER_BYTES), url, response.iter_bytes())
        arriving.need(len(MAGIC))
        return read_header(arriving)
