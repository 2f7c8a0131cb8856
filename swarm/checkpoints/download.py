"""Downloading a model into the hub cache, after refusing all that can be refused without its weights."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import (
    RepoFile,
    constants,
    errors,
    hf_hub_download,
    list_repo_tree,
    model_info,
    try_to_load_from_cache,
)

from swarm.checkpoints.checkpoint import Checkpoint
from swarm.checkpoints.config import Config
from swarm.checkpoints.encodings import SUPPORTED_TYPES, is_supported_mix
from swarm.checkpoints.families import family_of_gguf
from swarm.checkpoints.files import check_size, quoted, read_json
from swarm.checkpoints.folder import CONFIG, INDEX, describe, weight_files
from swarm.checkpoints.gguf import gguf_checkpoint
from swarm.checkpoints.gguf_preview import preview_part
from swarm.checkpoints.hub_files import TOKENIZERS, find_gguf, gguf_types, text_files
from swarm.errors import ModelError
from swarm.sizes import show_size

_TIMEOUT_SECONDS = 15


def download_config(repository: str) -> Config:
    with _explained(repository):
        return Config(repository, read_json(_download_config(repository)[0] / CONFIG))


def download_folder(repository: str, notify: Callable[[str], None]) -> Path:
    with _explained(repository):
        snapshot, sizes = _download_config(repository)
        commit = snapshot.name
        describe(Config(repository, read_json(snapshot / CONFIG)))

        if INDEX in sizes:
            hf_hub_download(repository, INDEX, revision=commit)
        wanted = text_files(sizes) + weight_files(repository, snapshot, sizes)
        if sizes.keys().isdisjoint(TOKENIZERS):
            raise ModelError(f"{repository} has no {' or '.join(TOKENIZERS)}; use a copy of the model that has one")
        if missing := [file for file in wanted if not (snapshot / file).is_file()]:
            _announce(repository, sum(sizes[file] for file in missing), notify)
        for file in missing:
            hf_hub_download(repository, file, revision=commit)
        return snapshot


def download_gguf_outline(repository: str, gguf_type: str) -> Checkpoint:
    """From the headers alone: its weights are blank."""
    with _explained(repository):
        return _preview_gguf(repository, gguf_type)[0]


def download_gguf(repository: str, gguf_type: str, notify: Callable[[str], None]) -> Path:
    with _explained(repository):
        commit, sizes = _preview_gguf(repository, gguf_type)[1:]
        missing = [part for part in sizes if not try_to_load_from_cache(repository, part, revision=commit)]
        _announce(f"{repository}:{gguf_type}", sum(sizes[part] for part in missing), notify)
        first, *rest = sizes
        path = Path(hf_hub_download(repository, first))  # from the main branch, for the cache to note its commit
        for part in rest:
            hf_hub_download(repository, part, revision=commit)
        return path


def _preview_gguf(repository: str, gguf_type: str) -> tuple[Checkpoint, str | None, dict[str, int]]:
    """The model's outline, its commit, and the sizes of its parts in order."""
    if not is_supported_mix(gguf_type):
        raise ModelError(f"The GGUF type {gguf_type} is not supported; after the colon, put one of {SUPPORTED_TYPES}")
    info = model_info(repository, timeout=_TIMEOUT_SECONDS)
    if info.gguf and "architecture" in info.gguf:
        family_of_gguf(Config(repository, {"general.architecture": info.gguf["architecture"]}))
    sizes = _file_sizes(repository, info.sha)
    parts = find_gguf(repository, gguf_type, sizes)
    if not parts:
        raise ModelError(f"{repository} has no {gguf_type} file; {_gguf_choices(repository, sizes)}")
    if lacking := [part for part in parts if part not in sizes]:
        raise ModelError(f"{repository} lacks {lacking[0]} of its split GGUF set; use another type or repository")
    previews = [preview_part(repository, part, info.sha, sizes[part], _TIMEOUT_SECONDS) for part in parts]
    return gguf_checkpoint(previews, f"{repository}:{gguf_type}"), info.sha, {part: sizes[part] for part in parts}


def _download_config(repository: str) -> tuple[Path, dict[str, int]]:
    """The snapshot that it lands in, and the sizes of all the repository's files."""
    sizes = _file_sizes(repository, model_info(repository, timeout=_TIMEOUT_SECONDS).sha)
    if CONFIG not in sizes:
        raise ModelError(f"{repository} has no {CONFIG}; {_gguf_choices(repository, sizes)}")
    for file in sizes.keys() & {CONFIG, INDEX}:  # they are fetched before any size is announced
        check_size(f"{file} of {repository}", sizes[file])
    return Path(hf_hub_download(repository, CONFIG)).parent, sizes


def _file_sizes(repository: str, commit: str | None) -> dict[str, int]:
    entries = list_repo_tree(repository, revision=commit, recursive=True)
    return {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}


def _gguf_choices(repository: str, sizes: Mapping[str, int]) -> str:
    usable = sorted({found for found in gguf_types(sizes).values() if is_supported_mix(found)})
    if usable:
        return "use " + " or ".join(f"{repository}:{found}" for found in usable)
    return f"use a repository in transformers' format, or one with a GGUF file in one of {SUPPORTED_TYPES}"


def _announce(name: str, size_bytes: int, notify: Callable[[str], None]) -> None:
    cache = Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(cache).free
    if size_bytes > free_bytes:
        raise ModelError(
            f"{name} needs {show_size(size_bytes)} of disk and {cache} has {show_size(free_bytes)} free; "
            "make room, or point HF_HOME at a larger disk"
        )
    notify(f"Downloading {name} ({show_size(size_bytes)}) to {cache}")


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    """Turn the client's errors, which run to paragraphs, into one line each."""
    try:
        yield
    except ModelError:
        raise
    except errors.LocalEntryNotFoundError as error:  # what the client makes of most refusals and of a lost connection
        raise ModelError(_explanation(repository, error.__cause__ or error)) from error
    except Exception as error:  # the client's transports, httpx and Xet, share no narrower base class
        raise ModelError(_explanation(repository, error)) from error


def _explanation(repository: str, error: BaseException) -> str:
    match error:
        case errors.GatedRepoError():
            page = f"{constants.ENDPOINT}/{repository}"
            return f"{repository} is gated; accept its terms at {page}, then run `hf auth login`"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                f"{repository} is neither a path here nor a model on the hub; "
                "check the spelling, or run `hf auth login` if it is private"
            )
        case errors.OfflineModeIsEnabled():
            return f"{repository} is not fully downloaded; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE"
        case errors.HfHubHTTPError():
            reason = f" ({quoted(error.server_message, 300)})" if error.server_message else ""
            return (
                f"The hub answered {error.response.status_code} for {repository}{reason}; "
                "check the spelling and your token (`hf auth login`), or try again later"
            )
    cause = str(error).partition("\n")[0] or type(error).__name__
    return f"Cannot download {repository} from {constants.ENDPOINT} ({cause}); check the network and disk, and retry"
