"""Verified, resumable downloads from the Hugging Face hub into the cache.

`hf_hub_download` verifies no checksum over plain HTTP and cannot resume after a kill, so the
hub's library supplies only the URL, the token and the metadata.
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from reconbench.data.downloads import (
    TIMEOUT_SECONDS,
    DownloadError,
    has_checksum,
    make_cache_directory,
    resume_download,
)
from reconbench.files import PARTIAL
from reconbench.options import Progress


@dataclass(frozen=True)
class HubFile:
    """A file at one commit. `sha256` is None for a small file that is stored without Git LFS."""

    repository: str
    filename: str
    commit: str
    sha256: str | None
    repository_type: str = "model"

    def is_stored_at(self, path: Path) -> bool:
        """Return whether `path` holds this file."""
        return has_checksum(path, self.sha256) if self.sha256 else path.exists()


def resolve_hub_file(
    repository: str, filename: str, revision: str = "main", repository_type: str = "model"
) -> HubFile:
    """Ask the hub for the commit and checksum of `filename` at `revision`."""
    url = _get_url(repository, filename, revision, repository_type)
    _check_online(url)
    from huggingface_hub import get_hf_file_metadata

    try:
        metadata = get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
    except Exception as error:  # the classes depend on the HTTP client of the hub's version
        if (response := getattr(error, "response", None)) is None:
            raise DownloadError(f"{url}: no connection ({type(error).__name__})") from None
        status, reason = response.status_code, response.headers.get("X-Error-Message")
        message = f"{url}: the server answered {status}" + (f" ({reason})" if reason else "")
        raise DownloadError(message, status) from None
    if not (metadata.commit_hash or "").isalnum():
        raise DownloadError(f"{url}: the response names no commit; check HF_ENDPOINT and any proxy")
    sha256 = metadata.etag if re.fullmatch("[0-9a-f]{64}", metadata.etag or "") else None
    return HubFile(repository, filename, str(metadata.commit_hash), sha256, repository_type)


def download_hub_file(file: HubFile, path: Path, progress: Progress) -> None:
    """Store `file` at `path` in the cache. The caller holds the lock for `path`."""
    url = _get_url(file.repository, file.filename, file.commit, file.repository_type)
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers

    make_cache_directory(path.parent)
    partial = path.with_name(f"{PARTIAL}{file.sha256 or file.commit}-{path.name}")
    for leftover in path.parent.glob(f"{PARTIAL}*-{path.name}"):
        if leftover != partial or not os.access(leftover, os.W_OK):  # or another user's
            leftover.unlink()
    copy = try_to_load_from_cache(
        file.repository, file.filename, revision=file.commit, repo_type=file.repository_type
    )
    if isinstance(copy, str) and file.is_stored_at(Path(copy)):
        shutil.copyfile(copy, partial)
    else:
        _check_online(url)
        resume_download(url, partial, progress, build_hf_headers())
        if not file.is_stored_at(partial):
            partial.unlink()
            raise DownloadError(f"{url}: the download does not have the checksum {file.sha256}")
    partial.replace(path)


def _get_url(repository: str, filename: str, revision: str, repository_type: str) -> str:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the library is first imported
    from huggingface_hub import hf_hub_url

    try:
        return hf_hub_url(repository, filename, revision=revision, repo_type=repository_type)
    except ValueError:
        raise DownloadError(
            f"expected a hub repository as OWNER/NAME or OWNER/NAME@REVISION, got {repository!r}"
        ) from None


def _check_online(url: str) -> None:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        variable = "HF_HUB_OFFLINE" if os.environ.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE"
        raise DownloadError(f"{url} is not in the cache, and {variable} forbids downloads")
