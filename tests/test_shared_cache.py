"""A cache that several users share, or that is read-only."""

import errno
import hashlib
import os
import stat
from pathlib import Path

import pytest

from reconbench.data import furniture
from reconbench.data.downloads import acquire_cache_lock, cache_folder
from reconbench.data.scenes import robot
from reconbench.errors import UserError


def deny_writes(monkeypatch):
    """Make the cache look like another user's. Permission bits would not stop root."""
    open_descriptor, open_path = os.open, Path.open

    def check_path(path, is_write):
        if is_write and cache_folder() in Path(path).parents:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    def open_descriptor_read_only(path, flags, *arguments, **options):
        check_path(path, flags & (os.O_WRONLY | os.O_RDWR))
        return open_descriptor(path, flags, *arguments, **options)

    def open_path_read_only(path, mode="r", *arguments, **options):
        check_path(path, set(mode) & set("wax+"))
        return open_path(path, mode, *arguments, **options)

    monkeypatch.setattr(os, "open", open_descriptor_read_only)
    monkeypatch.setattr(Path, "open", open_path_read_only)
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)


@pytest.fixture
def scene_file(monkeypatch):
    checksums = {"scene/a.png": hashlib.sha256(b"image").hexdigest()}
    monkeypatch.setattr(robot, "_checksums", lambda: checksums)
    monkeypatch.setattr(robot, "download", lambda url, path, _: path.write_bytes(b"image"))
    return robot.folder() / "scene/a.png"


def test_cached_scenes_need_no_write_access(scene_file, monkeypatch):
    robot.fetch(lambda fraction, note: None)
    Path(f"{robot.folder()}.lock").unlink()
    deny_writes(monkeypatch)
    verified = []
    robot.fetch(lambda fraction, note: verified.append(note))
    assert verified == ["scene/a.png"]


def test_cached_furniture_needs_no_write_access(monkeypatch):
    (directory := cache_folder() / "furniture-1.8").mkdir(parents=True)
    for library in furniture.LICENCES:
        (directory / f"{library}.sh3f").touch()
    monkeypatch.setattr(furniture, "_credit", lambda row: row)
    deny_writes(monkeypatch)
    assert len(furniture.fetch(None, lambda fraction, note: None)) == 586


def test_error_for_incomplete_read_only_cache_names_variable(scene_file, monkeypatch):
    deny_writes(monkeypatch)
    with pytest.raises(UserError, match=r"Permission denied.*RECONBENCH_CACHE"):
        robot.fetch(lambda fraction, note: None)


def test_read_only_lock_file_excludes_other_holders(monkeypatch):
    path = cache_folder() / "gpus/0.lock"
    with acquire_cache_lock(path):
        deny_writes(monkeypatch)
        with pytest.raises(BlockingIOError):
            acquire_cache_lock(path, blocking=False)
    with acquire_cache_lock(path, blocking=False), pytest.raises(BlockingIOError):
        acquire_cache_lock(path, blocking=False)


def test_new_directories_inherit_cache_permissions(scene_file):
    cache_folder().mkdir()
    cache_folder().chmod(0o770)
    robot.fetch(lambda fraction, note: None)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in scene_file.parents[:2]]
    assert modes == [0o770, 0o770]
