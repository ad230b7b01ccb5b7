"""Checksums of a data set's files, which are read again only when their size or date changes."""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from reconbench.data.downloads import cache_folder
from reconbench.digests import digest
from reconbench.errors import BadFileError, UnreadableFileError, UserError
from reconbench.files import compute_crc, read_json, write_text

MOST_FILES = 2 * 10**6
PATIENCE = 5  # seconds, after which the user is told what takes so long
WORK_MARKERS, RESULTS_MARKER = ("run.lock", "publish.lock"), ".manifest.json"
_JOB_DIRECTORY = re.compile(r".+-[0-9a-f]{12}")


def checksum(size: int, crc: int) -> str:
    """What a zip knows of its members, so that a data set is the same packed or unpacked."""
    return f"{size:x}-{crc:08x}"


class Checksums:
    """The checksums of files under `root`. As a context manager, it uses the user's cache."""

    def __init__(self, root: Path) -> None:
        self.root, self.started = root, time.monotonic()
        self.path = cache_folder() / "checksums" / f"{digest(str(root.resolve()))}.json"
        self.known: dict[str, list] = {}
        self.changed = False

    def __enter__(self) -> Self:
        with contextlib.suppress(OSError, ValueError, TypeError, UserError):
            self.known = dict(read_json(self.path))
        return self

    def __exit__(self, *_: object) -> None:
        if self.changed:
            # A read-only or full cache costs only the time to read the files again.
            with contextlib.suppress(OSError, UserError):
                write_text(self.path, json.dumps(self.known))

    def of(self, name: str | Path) -> str:
        """`name` starts from the root."""
        path = os.path.join(self.root, name)  # noqa: PTH118, as pathlib would take most of the time
        try:
            status = os.stat(path)  # noqa: PTH116
            stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            return self.remembered(
                str(name), stamp, lambda: checksum(status.st_size, compute_crc(path))
            )
        except OSError as error:
            raise UnreadableFileError(path, error.strerror or str(error)) from None

    def remembered(self, name: str, stamp: object, compute: Callable[[], Any]) -> Any:
        """The value that `compute` gave when `name` last had this stamp."""
        if self.known.get(name, [None])[0] != stamp:
            if time.monotonic() - self.started > PATIENCE:
                print(f"Reading the files in {self.root}, this once", file=sys.stderr)
                self.started = float("inf")
            self.known[name], self.changed = [stamp, compute()], True
        return self.known[name][1]


def verify_checksum(path: object, actual: object, expected: object) -> None:
    """Fail the job if its input `path` is not what its key was computed from."""
    if actual != expected:
        raise UserError(
            f"{path}: changed or missing since this job was planned; run the workflow again"
        )


def files_in(root: Path) -> Iterator[str]:
    """Yield the names of the files under `root`, relative to it and in order.

    Linked directories are followed. Hidden entries and the output of any reconbench run are left
    out, though `root` itself may lie in such output.
    """
    visited, file_count = set[Path](), 0
    pending_prefixes = [""]
    while pending_prefixes:
        prefix, subdirectories = pending_prefixes.pop(), []
        try:
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name)
        except OSError as error:
            raise UnreadableFileError(root / prefix, error.strerror or str(error)) from None
        if prefix and _is_run_output(root / prefix, {entry.name for entry in entries}):
            continue
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                continue
            if not entry.is_dir():
                if (file_count := file_count + 1) > MOST_FILES:
                    raise BadFileError(root, f"holds more than the limit of {MOST_FILES:,} files")
                yield prefix + entry.name
            elif not entry.is_symlink() or _is_new(entry, visited):
                subdirectories.append(f"{prefix}{entry.name}/")
        pending_prefixes += reversed(subdirectories)


def _is_run_output(directory: Path, entry_names: set[str]) -> bool:
    """Recognise work/, results/ or a job's directory by its files, as a class may have its name."""
    if "job.json" in entry_names and _JOB_DIRECTORY.fullmatch(directory.name):
        return True
    if entry_names.issuperset(WORK_MARKERS):
        return True
    if directory.name == "work":
        return not entry_names.isdisjoint(WORK_MARKERS)
    if directory.name == "results":
        sibling = directory.with_name("work")
        return RESULTS_MARKER in entry_names or any((sibling / n).exists() for n in WORK_MARKERS)
    return RESULTS_MARKER in entry_names and (directory / "data/shapes.csv").exists()  # renamed


def _is_new(folder: os.DirEntry, visited: set[Path]) -> bool:
    """A link can lead back to a folder that holds it."""
    real = Path(folder.path).resolve()
    if real in visited or Path(folder.path).parent.resolve().is_relative_to(real):
        return False
    visited.add(real)
    return True
