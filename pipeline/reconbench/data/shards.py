"""The HDF5 shard format. Every array has the shard's shapes along its first axis."""

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from reconbench.data.hdf5 import make_read_error, open_hdf5
from reconbench.data.names import escape_unprintable
from reconbench.errors import BadFileError, check_version

SHARD_VERSION = 1
POINTS_PER_CHUNK = 1024
SPARSE_GROUPS = ("views", "voxels", "fingerprint")  # mostly empty, so worth compressing
OPEN_SHARDS = 128  # macOS allows 256 open files by default


class _PatientFile(io.FileIO):
    """Keeps a failure to write from HDF5, which can crash on one. Its owner raises it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


class ShardWriter:
    def __init__(self, path: Path, recipe: str) -> None:
        self.disk = _PatientFile(path, "w+")
        self.file = h5py.File(self.disk, "w")
        self.file.attrs.update(reconbench_shard=SHARD_VERSION, recipe=recipe)
        self.ids: list[str] = []
        self.warnings: list[str] = []
        self.skipped: list[tuple[str, str]] = []

    def add(
        self, shape: str, arrays: dict[str, np.ndarray], lattice: dict[str, Any], warnings: str
    ) -> None:
        """`lattice` is the truth, whose size differs from shape to shape."""
        row = len(self.ids)
        for name, array in arrays.items():
            if name not in self.file:
                self._create(name, array)
            dataset = self.file[name]
            dataset.resize(row + 1, axis=0)
            dataset[row] = array
        truth = self.file.create_dataset(
            f"truth/{row}", data=lattice["distance"], compression=1, chunks=True
        )
        truth.attrs.update(origin=lattice["origin"], cell=lattice["cell"])
        self.ids.append(shape)
        self.warnings.append(escape_unprintable(warnings))
        if self.disk.failure:
            self._close()

    def skip_shape(self, shape_id: str, cause: str) -> None:
        self.skipped.append((shape_id, escape_unprintable(cause)))

    def close(self) -> None:
        self.file["id"] = np.array(self.ids, h5py.string_dtype())
        self.file["warnings"] = np.array(self.warnings, h5py.string_dtype())
        self.file["skipped"] = np.array(self.skipped, h5py.string_dtype()).reshape(-1, 2)
        self._close()

    def _close(self) -> None:
        with self.disk:
            self.file.close()
        if self.disk.failure:
            raise self.disk.failure

    def _create(self, name: str, array: np.ndarray) -> None:
        """A chunk is what training reads at once: one view, or one run of points."""
        group, chunk = name.partition("/")[0], list(array.shape)
        if group in ("views", "queries") and name != "views/pose":
            chunk[0] = 1
        if group in ("surface", "queries"):
            axis = int(group == "queries")
            chunk[axis] = min(chunk[axis], POINTS_PER_CHUNK)
        self.file.create_dataset(
            name,
            (0, *array.shape),
            array.dtype,
            maxshape=(None, *array.shape),
            chunks=(1, *chunk),
            compression=1 if group in SPARSE_GROUPS else None,
            fletcher32=True,
        )


class Shard:
    def __init__(self, path: str) -> None:
        self.path = path
        self._datasets: dict[str, h5py.Dataset] = {}
        self.file = open_hdf5(path)
        check_version(path, "shard", self.file.attrs.get("reconbench_shard"), SHARD_VERSION)

    def dataset(self, name: str) -> h5py.Dataset:
        if name not in self._datasets:
            if name not in self.file:
                raise BadFileError(self.path, f"the shard has no array named {name}")
            self._datasets[name] = self.file[name]
        return self._datasets[name]

    def read(self, name: str, *index: int | slice) -> np.ndarray:
        try:
            return self.dataset(name)[index]
        except OSError as error:
            raise make_read_error(self.path, error) from None

    def texts(self, name: str) -> np.ndarray:
        try:
            return self.dataset(name).asstr()[()]
        except OSError as error:
            raise make_read_error(self.path, error) from None

    def lattice(self, row: int) -> dict[str, Any]:
        name = f"truth/{row}"
        return {"distance": self.read(name), **self._datasets.pop(name).attrs}


def open_shard(path: str) -> Shard:
    return _open_shard(path, os.getpid())  # a handle must not be shared with a forked worker


@lru_cache(OPEN_SHARDS)
def _open_shard(path: str, process: int) -> Shard:
    return Shard(path)
