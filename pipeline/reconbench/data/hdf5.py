"""Opening stored HDF5 files, and reporting why one cannot be read."""

import errno
import os
from pathlib import Path

import h5py

from reconbench.errors import BadFileError, UnreadableFileError

# HDF5 opens a file twice in one process only with equal locking flags. h5py's default comes first,
# so that the user's own `h5py.File(path)` works too. False suits a file system without locks.
LOCKING_MODES = (None, False, True, "best-effort")


def open_hdf5(path: str | Path) -> h5py.File:
    """Open `path` for reading, even if this process has it open already."""
    errors = []
    for locking in LOCKING_MODES:
        try:
            # No chunk cache: reads are random, and one per array would grow with the data set.
            return h5py.File(path, "r", locking=locking, rdcc_nbytes=0)
        except OSError as error:
            errors.append(error)
    raise make_read_error(path, errors[LOCKING_MODES.index(False)])


def make_read_error(path: str | Path, error: OSError) -> BadFileError:
    """Convert h5py's `error`. Only damage, which has no errno, is a reason to delete the file."""
    if error.errno and error.errno != errno.ENOENT:
        return UnreadableFileError(path, os.strerror(error.errno))
    return BadFileError(path, f"missing or damaged ({error}); delete it and run again")
