"""The checksums of the files that a job made, which tell them from damaged and users' files."""

import os
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from reconbench.errors import BadFileError
from reconbench.files import PARTIAL, compute_crc, read_json, write_json

CHECKSUMS = "checksums.json"
COST = "cost.json"
SPEC = "job.json"
LOCK = "job.lock"
TRACEBACK = "traceback.txt"
FOREIGN_FILES = "foreign_files.json"
OUTPUT_LINK = ".output-link"
BOOKKEEPING_FILES = (OUTPUT_LINK, CHECKSUMS, COST, TRACEBACK, SPEC, LOCK)


class FileChecksum(NamedTuple):
    """A file's CRC-32, with the size and modification time at which it was computed."""

    size: int
    mtime_ns: int
    crc: int | None  # None for HDF5, whose chunks have checksums that every read verifies

    def matches(self, path: Path) -> bool:
        """Whether `path` has this content. The file is read only if its `mtime_ns` differs."""
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        if status.st_size != self.size or not path.is_file():
            return False
        return status.st_mtime_ns == self.mtime_ns or compute_checksum(path).crc == self.crc


def compute_checksum(path: Path) -> FileChecksum:
    status = path.stat()
    crc = None if path.suffix == ".h5" else compute_crc(path)
    return FileChecksum(status.st_size, status.st_mtime_ns, crc)


def iterate_files(directory: Path) -> Iterator[str]:
    """Yield the relative paths of all files and links below `directory`, following no link."""
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield from (f"{entry.name}/{name}" for name in iterate_files(Path(entry.path)))
        else:
            yield entry.name


def write_checksums(job_directory: Path, excluded_files: frozenset[str] = frozenset()) -> None:
    """Record a finished job's files, except for `excluded_files`, which it did not make."""
    names = set(iterate_files(job_directory)) - excluded_files - set(BOOKKEEPING_FILES)
    # Hidden files, such as .DS_Store and .nfs0001, come from the operating system.
    names = {name for name in names if not Path(name).name.startswith(".")}
    checksums = {name: compute_checksum(job_directory / name) for name in sorted(names)}
    write_json(job_directory / CHECKSUMS, checksums)


def verify_checksums(job_directory: Path) -> None:
    """Raise BadFileError if a file of this finished job has changed or is missing."""
    for name, checksum in read_checksums(job_directory / CHECKSUMS).items():
        if not checksum.matches(job_directory / name):
            raise BadFileError(
                job_directory / name,
                "missing or damaged: it differs from the file that its job wrote; delete "
                f"{job_directory} and run again",
            )


def is_finished(job_directory: Path) -> bool:
    """Whether the job has run to its end, even if its output was deleted afterwards."""
    return (job_directory / CHECKSUMS).exists() or (job_directory / COST).exists()


def find_foreign_files(job_directory: Path) -> frozenset[str]:
    """Return the files that were added to `job_directory` after its job had finished."""
    if not is_finished(job_directory):
        path = job_directory / FOREIGN_FILES
        return frozenset(read_json(path) if path.exists() else ())
    names = {
        name
        for name in iterate_files(job_directory)
        if name not in BOOKKEEPING_FILES and not name.startswith(PARTIAL)
    }
    if (job_directory / CHECKSUMS).exists():
        return frozenset(names - read_checksums(job_directory / CHECKSUMS).keys())
    # A job with no checksums wrote its cost last, and Snakemake then touched only its output.
    names.discard(Path(read_json(job_directory / SPEC)["output"]).name)
    cost_status = (job_directory / COST).stat()
    # The change time also reveals old files that were moved here, but a copy does not preserve it.
    is_copy = cost_status.st_ctime - cost_status.st_mtime > 1
    get_time = attrgetter("st_mtime_ns" if is_copy else "st_ctime_ns")
    return frozenset(
        name for name in names if get_time((job_directory / name).lstat()) > get_time(cost_status)
    )


def record_foreign_files(job_directory: Path) -> frozenset[str]:
    """Return the foreign files, and store their names, before the job's checksums are deleted."""
    if names := find_foreign_files(job_directory):
        write_json(job_directory / FOREIGN_FILES, sorted(names := names | {FOREIGN_FILES}))
    return names


def delete_files(directory: Path, names: list[str]) -> None:
    """Delete the files `names` in order, and the directories up to `directory` that they empty."""
    for name in names:
        (directory / name).unlink(missing_ok=True)
    parents = {parent for name in names for parent in Path(name).parents}
    for parent in sorted(parents, reverse=True):
        path = directory / parent
        if path.is_dir() and not path.is_symlink() and not any(path.iterdir()):
            path.rmdir()


def read_checksums(path: Path) -> dict[str, FileChecksum]:
    """Return the checksums in `path` by file name, or none if `path` was never written."""
    stored = read_json(path) if path.exists() else {}
    return {name: FileChecksum(*values) for name, values in stored.items()}
