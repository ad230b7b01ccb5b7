"""How large a user's file may be. Each is checked before the memory is asked for."""

from pathlib import Path

from reconbench.errors import BadFileError, UnreadableFileError

MOST_BYTES = 2 * 10**9
MOST_ELEMENTS = 30 * 10**6  # faces, vertices or points
MOST_CELLS = 512**3
MOST_PIXELS = 150 * 10**6
CUT = "truncated: the header promises more than the file holds"


def check_count(count: int, kind: str, limit: int = MOST_ELEMENTS) -> None:
    if count > limit:
        raise ValueError(f"it declares {count:,} {kind}, and the limit is {limit:,}")


def check_bytes(file: object, size: int) -> None:
    if size > MOST_BYTES:
        raise BadFileError(file, f"larger than the limit of {MOST_BYTES / 1e9:g} GB")


def read_limited(path: Path) -> bytes:
    """Read a whole file. Raise UnreadableFileError for an I/O error, a missing file included."""
    try:
        if path.exists() and not path.is_file():
            raise BadFileError(path, "not a file")
        check_bytes(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
