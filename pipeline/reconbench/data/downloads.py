"""Getting files from the web and from apt, and the cache that all of a user's projects share."""

import contextlib
import errno
import fcntl
import hashlib
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import IO

import platformdirs

from reconbench.errors import BadFileError, UserError
from reconbench.files import NO_ROOM, atomic
from reconbench.options import Progress

TIMEOUT_SECONDS = 30


class CacheError(UserError):
    """The cache cannot be written or locked."""


class DownloadError(UserError):
    """A transfer failed. `status` is the server's HTTP status code, if it sent one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def cache_folder() -> Path:
    return Path(os.environ.get("RECONBENCH_CACHE") or platformdirs.user_cache_dir("reconbench"))


def make_cache_directory(directory: Path) -> None:
    """Create `directory` and its parents; inside the cache, with the permissions of its root."""
    if directory.is_dir():
        return
    is_inside_cache = cache_folder() in directory.parents
    if is_inside_cache:
        make_cache_directory(directory.parent)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _describe_cache_error(directory, error) from None
    if is_inside_cache:
        with contextlib.suppress(OSError):  # some file systems have no permission bits
            shutil.copymode(cache_folder(), directory)


def acquire_cache_lock(path: Path, blocking: bool = True) -> IO[bytes]:
    """Lock `path` exclusively, until the returned file is closed.

    Any user who can read the lock file can lock it. If another process holds the lock and
    `blocking` is false, raise `BlockingIOError`.
    """
    make_cache_directory(path.parent)
    try:
        if not path.exists():
            path.touch()
            with contextlib.suppress(OSError):
                path.chmod(0o666)  # NFS grants an exclusive lock only to a writable descriptor
        file = path.open("r+b" if os.access(path, os.W_OK) else "rb")
    except OSError as error:
        raise _describe_cache_error(path, error) from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            raise
        raise _describe_cache_error(path, error) from None
    return file


@contextlib.contextmanager
def lock_cache_entry(path: Path) -> Iterator[None]:
    """Hold the lock for writing a file or directory. Readers need none, as writes are atomic."""
    with acquire_cache_lock(Path(f"{path}.lock")):
        try:
            yield
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EROFS, *NO_ROOM):
                raise _describe_cache_error(Path(error.filename or path), error) from None
            raise


def _describe_cache_error(path: Path, error: OSError) -> CacheError:
    return CacheError(
        f"cannot write {path} ({error.strerror}); set RECONBENCH_CACHE to a writable directory "
        "with free space and file locks"
    )


def download(url: str, path: Path, progress: Progress) -> None:
    """Download `url` to `path` atomically."""
    with atomic(path) as partial:
        resume_download(
            url, partial, lambda fraction, note: progress(fraction, f"{path.name}, {note}")
        )


def resume_download(
    url: str, partial: Path, progress: Progress, headers: dict[str, str] | None = None
) -> None:
    """Append the rest of `url` to `partial`, reconnecting while each attempt adds bytes."""
    import requests

    with partial.open("ab") as file:
        while True:
            offset = file.tell()
            try:
                return _append_response(url, file, progress, headers or {})
            except requests.RequestException as error:
                if file.tell() > offset:
                    continue
                if isinstance(error, requests.exceptions.ChunkedEncodingError):
                    raise DownloadError(f"{url}: the transfer was cut short") from None
                raise DownloadError(f"{url}: no connection ({type(error).__name__})") from None


def _append_response(
    url: str, file: IO[bytes], progress: Progress, headers: dict[str, str]
) -> None:
    import requests

    if file.tell():  # a range counts encoded bytes
        headers = headers | {"Range": f"bytes={file.tell()}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and file.tell():
            return  # every byte has arrived already
        if not response.ok:
            status = response.status_code
            raise DownloadError(f"{url}: the server answered {status}", status)
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            file.seek(0)
            file.truncate()
        length = int(response.headers.get("Content-Length", 0))
        total_bytes = file.tell() + length
        for block in response.iter_content(2**16):
            file.write(block)
            fraction = min(file.tell() / total_bytes, 1) if length else 0
            progress(fraction, f"{file.tell() / 1e6:.0f} MB")


def has_checksum(path: Path, sha256: str) -> bool:
    """Return whether `path` exists and has the digest `sha256`."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def apt_download(package: str, size: int, folder: Path, progress: Progress) -> Path:
    """Fetch a .deb of about `size` bytes with private package lists, which needs no root."""
    if not shutil.which("apt-get"):
        raise UserError("apt-get is not installed")
    options = ["-qq", "-o", "Acquire::Languages=none", "-o", "Acquire::http::Timeout=30"]
    for option, name in (("Dir::State::Lists", "lists"), ("Dir::Cache", "cache")):
        (folder / name / "partial").mkdir(parents=True)
        options += ["-o", f"{option}={folder.absolute() / name}"]
    log = folder / "apt.log"
    for action in (["update"], ["download", package]):
        with log.open("w") as output:
            command = ["apt-get", *options, *action]
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        while True:
            done = sum(path.stat().st_size for path in folder.glob("*.deb"))
            progress(min(done / size, 1), f"apt-get {action[0]}")
            try:
                process.wait(timeout=0.5)
                break
            except subprocess.TimeoutExpired:
                continue
    # Only the download decides: `update` fails if any unrelated repository does.
    if process.returncode:
        raise UserError(f"apt-get download {package}: {log.read_text(errors='replace').strip()}")
    return next(folder.glob("*.deb"))


def files_in_deb(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The regular files of a Debian package: an `ar` archive around a tar archive."""
    with path.open("rb") as file:
        if file.read(8) != b"!<arch>\n":
            raise BadFileError(path, "not a Debian package")
        while (header := file.read(60)) and not header.startswith(b"data.tar"):
            size = int(header[48:58])
            file.seek(size + size % 2, os.SEEK_CUR)
        with tarfile.open(fileobj=file, mode="r|*", bufsize=2**16) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content
