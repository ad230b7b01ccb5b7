"""The disk cache of compiled kernels."""

import importlib
import re
import sys
import tempfile

import pytest

from helpers import ROOT

SOURCES = {
    "kernel_constants": "SCALE = 2\nOFFSET = 10",
    "kernel_callee": """
from reconbench.geometry.vectors import compiled
@compiled
def add_hundred(value):
    return value + 100
""",
    "kernel_caller": """
import kernel_constants
from kernel_callee import add_hundred
from kernel_constants import SCALE
from reconbench.geometry.vectors import compiled
@compiled
def compute_total(value):
    return add_hundred(value * SCALE) + kernel_constants.OFFSET
""",
}


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """A function that imports the kernel afresh, after replacing `old` by `new` in the sources."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def import_edited(old="", new=""):
        for name, source in SOURCES.items():
            path, edited = tmp_path / f"{name}.py", source.replace(old, new)
            if not path.exists() or path.read_text() != edited:
                path.write_text(edited)
            sys.modules.pop(name, None)
        return importlib.import_module("kernel_caller").compute_total

    return import_edited


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("SCALE = 2", "SCALE = 3", 113), ("OFFSET = 10", "OFFSET = 20", 122), ("100", "200", 212)],
)
def test_kernel_follows_edit_in_another_file(import_kernel, old, new, expected):
    assert import_kernel()(1) == 112
    assert import_kernel(old, new)(1) == expected


def test_unchanged_kernel_is_loaded_from_cache(import_kernel):
    import_kernel()(1)
    kernel = import_kernel()
    assert kernel(1) == 112
    assert sum(kernel.stats.cache_hits.values()) == 1


def test_outdated_cache_files_are_deleted(import_kernel, tmp_path):
    import_kernel()(1)
    import_kernel("@compiled", "SCALE = 5\n@compiled")(1)
    assert len(list(tmp_path.glob("__pycache__/kernel_caller.*.nb?"))) == 2  # index and data


def test_kernel_runs_without_writable_cache_directory(import_kernel, monkeypatch):
    def deny_write(*_, **__):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", deny_write)  # Numba's test of a directory
    assert import_kernel()(1) == 112


def test_every_kernel_uses_the_shared_decorator():
    paths = (ROOT / "pipeline").rglob("*.py")
    pattern = re.compile(r"\b(njit|numba\.(jit|vectorize|guvectorize|cfunc))\b")
    assert [path.name for path in paths if pattern.search(path.read_text())] == ["compilation.py"]
