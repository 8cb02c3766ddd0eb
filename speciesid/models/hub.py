"""Files from the Hugging Face Hub. Only a full commit hash is used without asking the Hub."""

import re
from dataclasses import replace
from errno import EACCES, EFBIG, ENOSPC, EROFS
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from speciesid.errors import ModelError, describe
from speciesid.models.cache import file_sha256
from speciesid.plugin.contracts import HubFile
from speciesid.progress import log, shows_bars

PREFIX = "hf:"


def parse_reference(reference: str) -> HubFile:
    match = re.fullmatch(r"hf(?:-hub)?:([\w.-]+/[\w.-]+)(?:@([\w./-]+))?", reference)
    if not match or ".." in reference:
        raise ModelError(f"{reference!r} is not a Hub reference. Write hf:owner/name[@revision].")
    return HubFile(match[1], match[2])


def fetch(file: HubFile) -> tuple[Path, HubFile]:
    """The local copy, and `file` pinned to that copy's commit and hash."""
    path = _local_copy(file)
    status = path.stat()
    digest = _hashed(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if file.sha256 not in (None, digest):
        raise ModelError(
            f"The cached copy of {file.repo} is damaged. "
            f"Delete {path.resolve()} and run again to download it anew."
        )
    # The Hub's cache keeps files under snapshots/<commit>/.
    commit = path.parents[file.filename.count("/")].name
    return path, replace(file, revision=commit, sha256=digest)


@lru_cache(32)
def _hashed(path: Path, *stamp: int) -> str:
    """A run asks for one file several times, and a gigabyte takes seconds."""
    return file_sha256(path)


def _local_copy(file: HubFile) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tqdm import tqdm

    try:
        cached = try_to_load_from_cache(file.repo, file.filename, revision=file.revision)
        if isinstance(cached, str) and re.fullmatch(r"[0-9a-f]{40}", file.revision or ""):
            return Path(cached)
        if not isinstance(cached, str):
            log.info(f"Downloading {file.filename} of {file.repo} from the Hugging Face Hub.")
        # This follows a branch, and falls back on the cache when the Hub cannot be reached.
        bar: Any = partial(tqdm, disable=not shows_bars())
        return Path(
            hf_hub_download(file.repo, file.filename, revision=file.revision, tqdm_class=bar)
        )
    except Exception as error:  # The Hub's errors, its HTTP client's and the disk's share no base.
        raise ModelError(
            f"Cannot download {file.filename} of {file.repo}: {_advice(error)}"
        ) from error


def status_of(error: Exception) -> int | None:
    # A refusal can arrive wrapped in a "not in the local cache" error.
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return getattr(response, "status_code", None)


def _advice(error: Exception) -> str:
    if (status := status_of(error)) in (401, 403, 404):
        return (
            f"the Hub answered {status}. Check the name and revision, and that the repository "
            "has this file. For a private or gated one, run `hf auth login`."
        )
    if status == 429:
        return (
            "the Hub answered 429, too many requests. Wait a few minutes and run again. "
            "The limit is higher after `hf auth login`."
        )
    if status:
        return f"the Hub answered {status}. Try again later."
    if isinstance(error, OSError) and error.errno in (ENOSPC, EFBIG, EACCES, EROFS):
        from huggingface_hub.constants import HF_HUB_CACHE

        return f"{error.strerror} in {HF_HUB_CACHE}. Set HF_HOME to a writable folder with room."
    return (
        f"{describe(error.__cause__ or error).rstrip('.')}. It is needed once: "
        "connect to the internet, unset HF_HUB_OFFLINE, and run again."
    )
