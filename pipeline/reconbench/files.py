"""Atomic writes, and reading the text that users bring."""

import errno
import fcntl
import json
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reconbench.errors import BadFileError, InvalidJsonError, UserError

MOST_TEXT_BYTES = 2**28
PARTIAL = ".partial-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block finishes."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise UserError(
            f"{path}: there is no room to write it ({os.strerror(error.errno)}); "
            "free some, as `reconbench clean` does, and run again"
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file that reconbench wrote."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidJsonError(path, f"damaged ({error}); delete it and run again") from None


def compute_crc(path: str | Path) -> int:
    """Return the CRC-32 of a file, which is read in blocks."""
    crc = 0
    with open(path, "rb") as file:  # noqa: PTH123
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return crc


def check_file_locks(directory: Path) -> None:
    """Refuse a file system without locks, on which a killed job's lock would never be released."""
    directory.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            cause = f"its file system has no locks ({error.strerror}); use --directory on another"
            raise BadFileError(directory.absolute(), cause) from None


def read_users_text(path: Path) -> str:
    if not path.is_file():
        raise BadFileError(path, "missing")
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise BadFileError(path, f"larger than the limit of {MOST_TEXT_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_users_json(path: Path) -> Any:
    try:
        return json.loads(read_users_text(path))
    except (ValueError, RecursionError) as error:
        raise BadFileError(path, f"not JSON in UTF-8 ({error})") from None
