"""Opening a shard beside other handles, and telling I/O errors from damage."""

import errno
import shutil

import h5py
import pytest

from reconbench.data.shards import Shard
from reconbench.errors import UnreadableFileError


@pytest.fixture
def shard_path(store, tmp_path):
    return str(shutil.copy(store.shapes[0].shard, tmp_path))


@pytest.mark.parametrize("locking", [None, False, True, "best-effort"])
def test_shard_opens_while_h5py_has_it_open(shard_path, locking):
    with h5py.File(shard_path, locking=locking):
        assert Shard(shard_path).texts("id")[0] == "cabinet-0"


def test_h5py_opens_a_shard_that_is_in_use(shard_path):
    shard = Shard(shard_path)
    with h5py.File(shard_path) as file:
        assert len(file["id"]) == len(shard.texts("id"))


def test_io_error_is_not_called_damage(shard_path, monkeypatch):
    def deny_access(*arguments, **options):
        raise OSError(errno.EACCES, "unable to open file")

    monkeypatch.setattr(h5py, "File", deny_access)
    with pytest.raises(UnreadableFileError, match=r"shard\.h5: Permission denied$"):
        Shard(shard_path)
